"""Compaction gives back space, and changes nothing that a reader can see."""

import numpy as np
import pytest

import vstore
from vstore.engine import compaction

DIM = 16
VECTORS = np.random.default_rng(0).random((9000, DIM), np.float32)


@pytest.fixture(params=[int, str])
def make_id(request):
    return request.param


@pytest.fixture
def store(tmp_path, make_id):
    """Has deletions and revisions, both in its files and in its tail."""
    with vstore.open(tmp_path / "store", dim=DIM) as store:
        ids = list(map(make_id, range(6000)))
        store.add(ids, VECTORS[:6000], [{"n": n} if n % 3 else None for n in range(6000)])
        store.build("flat", upkeep="manual")
        store.update(ids[:1500], set={"seen": 1})
        store.delete(ids[1000:4000])
        store.upsert(ids[4000:4005], VECTORS[6000:6005], [{"n": -1}] * 5)
        store.update(ids[998:1000] + ids[4000:4001], set={"seen": 2})
        store.delete(ids[5990:])
        yield store


def test_rows_filters_and_searches_are_as_before_in_less_space(store, make_id):
    def answers():
        hits = store.search(VECTORS[0], 50, where={"seen": {"$gte": 1}})
        return list(store.scan()), store.count({"n": {"$lt": 900}}), hits.ids.tolist()

    before, hits, old = answers(), store.search(VECTORS[5000], 1), store.info()
    with store.snapshot() as view:
        store.compact()
        assert list(view.scan()) == before[0]
    assert answers() == before
    assert (hits[0].id, hits[0].metadata) == (make_id(5000), {"n": 5000})
    info = store.info()
    assert (old.dead_rows, info.dead_rows) == (3015, 0)
    assert info.disk_bytes < 0.6 * old.disk_bytes
    assert info.indexes["default"].rows == len(before[0]) == 2990
    assert store.verify().ok


@pytest.mark.parametrize("rows", [3, 3000])
def test_writes_made_during_a_compaction_are_kept(store, make_id, rows, tmp_path):
    def write(writer, turn):
        fresh = list(map(make_id, range(10_000 * turn, 10_000 * turn + rows)))
        writer.add(fresh, VECTORS[:rows], [{"turn": turn}] * rows)
        writer.update([make_id(turn), make_id(4001), fresh[0]], set={"seen": 10 + turn})
        writer.upsert(make_id(4100 + turn), VECTORS[turn])
        writer.delete([make_id(4500 + turn), fresh[1], make_id(10_000 * turn - 9998)])
        writer.attrs["turn"] = turn

    def write_meanwhile(phase, done, total):
        if phase in ("copying", "saving") and not store._engine.is_in_transaction():
            turns.append(len(turns) + 1)
            if len(turns) < 9:
                write(other, turns[-1])
                write(twin, turns[-1])

    store.backup(tmp_path / "twin")
    with vstore.open(store.path) as other, vstore.open(tmp_path / "twin") as twin:
        turns = []
        store.compact(progress=write_meanwhile)
        assert len(turns) >= 4
        assert list(other.scan()) == list(twin.scan())
        assert dict(store.attrs) == dict(twin.attrs)
        assert store.count({"seen": {"$gt": 10}}) == twin.count({"seen": {"$gt": 10}}) > 0
        ours, theirs = (handle.search(VECTORS[1], 20).ids for handle in (store, twin))
        assert ours.tolist() == theirs.tolist()
    assert store.verify().ok


def test_an_index_dropped_during_a_compaction_stays_dropped(store, tmp_path):
    store.compact(progress=lambda *_: store.info().indexes and store.drop_index())
    assert store.info().indexes == {}
    assert not list((tmp_path / "store").glob("*.index"))


def test_paging_goes_on_after_its_last_id_was_deleted_and_compacted_away(store):
    expected, seen, after = [record.id for record in store.scan()], [], None
    while page := [record.id for record in store.scan(after=after, limit=1200)]:
        seen, after = seen + page, page[-1]
        store.delete(page[1:])
        store.compact()
    assert seen == expected


def test_paging_after_an_id_that_left_long_ago_is_an_error(store, make_id):
    assert compaction.DEPARTED_IDS < 3000
    store.compact()
    with pytest.raises(vstore.InvalidInputError, match="lately deleted"):
        store.scan(after=make_id(1000))


def test_a_store_emptied_and_compacted_takes_rows_again(store, make_id):
    store.delete([record.id for record in store.scan()])
    store.compact()
    assert len(store.search(VECTORS[0])) == 0
    store.add(make_id(1), VECTORS[0])
    assert store.search(VECTORS[1]).ids.tolist() == [make_id(1)]
    assert store.verify().ok


@pytest.mark.parametrize("call", ["compact", "maintain", "build", "repair"])
def test_such_work_is_refused_inside_a_transaction_and_on_a_read_only_handle(store, call):
    with store.transaction(), pytest.raises(vstore.InvalidInputError, match="transaction"):
        getattr(store, call)()
    with vstore.open(store.path, readonly=True) as reader, pytest.raises(vstore.ReadOnlyError):
        getattr(reader, call)()
