"""What `verify`, `repair` and `backup` say and do about each kind of damage."""

import mmap
import os
from contextlib import nullcontext, suppress

import msgpack
import numpy as np
import pytest

import vstore
from vstore.engine import paging, saved_index

DIM = 64
ROWS_PER_BLOCK = 64
VECTORS = np.random.default_rng(0).random((3000, DIM), np.float32)


@pytest.fixture
def path(tmp_path):
    with vstore.open(tmp_path / "store", dim=DIM) as store:
        store.add(range(3000), VECTORS, [{"n": n} for n in range(3000)])
        store.build("flat", upkeep="manual")
        store.add(3000, VECTORS[0], {"note": "first of the tail"})
        store.add(3001, VECTORS[1], {"note": "second of the tail"})
    return tmp_path / "store"


def flip(file, place):
    with open(file, "r+b") as data:
        os.pwrite(data.fileno(), bytes([os.pread(data.fileno(), 1, place)[0] ^ 1]), place)


def flip_row(path, row):
    flip(path / "0.vectors", row * DIM * 4)


def test_a_sound_store_needs_no_repair(path):
    phases = set()
    with vstore.open(path) as store:
        assert store.verify(progress=lambda phase, *_: phases.add(phase)).ok
        assert store.repair() == vstore.Repair([], [], [], 0, None, [])
        assert len(store) == 3002
    assert phases == {"verifying"}


@pytest.mark.parametrize("call", [vstore.verify, vstore.repair])
def test_where_there_is_no_store_nothing_is_made(tmp_path, call):
    with pytest.raises(vstore.StoreNotFoundError):
        call(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_damaged_rows_are_named_and_set_aside_under_open_handles(path):
    block = range(ROWS_PER_BLOCK, 2 * ROWS_PER_BLOCK)
    with vstore.open(path) as store, vstore.open(path, readonly=True) as reader:
        store.delete(block[0])
        store.search(VECTORS[0])
        flip_row(path, block[5])
        (problem,) = reader.verify().problems
        assert "0.vectors" in problem
        done = store.repair()
        assert (done.problems, done.set_aside, done.notes) == ([problem], list(block[1:]), [])
        assert len(reader) == 3002 - len(block)
        assert reader.search(VECTORS[2000], 1).ids.tolist() == [2000]
        assert reader.verify().ok
    with open(done.set_aside_file, "rb") as file:
        id, vector, metadata = next(msgpack.Unpacker(file))
    assert (id, vector, msgpack.unpackb(metadata)) == (65, VECTORS[65].tobytes(), {"n": 65})


@pytest.mark.parametrize("call", ["compact", "rebuild", "backup"])
def test_damage_that_came_after_a_read_is_not_copied(path, call):
    with vstore.open(path) as store:
        store.delete(0)
        list(store.scan())
        flip_row(path, 100)
        with pytest.raises(vstore.CorruptionError):
            getattr(store, call)(*[path.with_name("copy")] * (call == "backup"))
        assert not store.verify().ok
    assert list(path.with_name("copy").glob("*")) == []


@pytest.mark.parametrize("column", ["metadata", "metadata-ends"])
def test_a_write_does_not_depend_on_metadata_that_a_revision_has_replaced(tmp_path, column):
    with vstore.open(tmp_path, dim=DIM) as store:
        store.add(range(3000), VECTORS, [{"text": f"fox number {n}"} for n in range(3000)])
        store.update([5, 2999], set={"seen": True})
    flip(tmp_path / f"0.{column}", 100)
    with vstore.open(tmp_path) as store:
        store.add(range(3000, 4100), VECTORS[:1100])
        assert store.update(5, set={"day": 1}) == 1
        assert store.get(5).metadata == {"text": "fox number 5", "seen": True, "day": 1}
        store.add(range(4100, 5200), VECTORS[:1100])
        assert store.count({"seen": True}) == 2
        assert [store.search_text(n).ids.tolist() for n in ("5", "2999")] == [[5], [2999]]


def test_a_write_that_meets_damage_names_the_remedy(path):
    flip_row(path, 2999)
    with vstore.open(path) as store:
        with pytest.raises(vstore.CorruptionError, match=r"0\.vectors.*changed nothing.*repair"):
            store.add(range(4000, 6000), VECTORS[:2000])
        assert len(store) == 3002
        store.repair()
        store.add(range(4000, 6000), VECTORS[:2000])


@pytest.mark.parametrize("is_large", [False, True])
def test_a_search_reports_no_distance_from_damaged_bytes(path, monkeypatch, is_large):
    flip_row(path, 100)
    if is_large:
        monkeypatch.setattr(saved_index, "CHECKED_WHOLE_BYTES", 0)
        monkeypatch.setattr(paging, "CHECKED_PER_SEARCH", 0)
    with vstore.open(path) as store:
        for search in (store.search, lambda query, k: store.search_many([query], k)):
            with pytest.raises(vstore.CorruptionError, match=r"0\.vectors"):
                search(VECTORS[100], 1)
        if is_large:
            assert store.search(VECTORS[1], 2).ids.tolist() == [1, 3001]


@pytest.mark.parametrize("damaged", ["vectors", "index", None])
def test_searches_come_to_check_all_of_a_large_file(path, monkeypatch, damaged):
    monkeypatch.setattr(saved_index, "CHECKED_WHOLE_BYTES", 0)
    monkeypatch.setattr(paging, "CHECKED_PER_SEARCH", 1 << 15)
    if damaged == "vectors":
        flip_row(path, 2000)
    elif damaged == "index":
        data = bytearray((file := next(path.glob("*.index"))).read_bytes())
        data[len(data) // 2] ^= 1
        file.write_bytes(data)
    noticing = {
        "vectors": pytest.raises(vstore.CorruptionError, match=r"0\.vectors"),
        "index": pytest.warns(RuntimeWarning, match="repair"),
        None: nullcontext(),
    }
    with vstore.open(path) as store:
        assert store.search(VECTORS[1], 1).plan.startswith("flat")
        with noticing[damaged]:
            plans = [store.search(VECTORS[1], 1).plan for _ in range(50)]
        if damaged != "vectors":
            assert ("is damaged" in plans[-1]) == (damaged == "index")
            assert not store._current().checks_hits


@pytest.mark.parametrize("pattern", ["*.index", "*.lookup", "*.postings", "0.keys.sums", "vstore"])
def test_a_lost_file_that_holds_nothing_of_its_own_costs_no_row(path, pattern):
    next(path.glob(pattern)).unlink()
    done = vstore.repair(path)
    assert (len(done.problems), done.set_aside_file, done.notes) == (1, None, [])
    with vstore.open(path) as store:
        assert store.verify().ok
        assert store.count({"n": {"$gte": 0}}) + 2 == len(store) == 3002
        assert store.search(VECTORS[9], 1).plan.startswith("flat")


def test_a_truncated_column_keeps_the_rows_before_the_cut(path):
    os.truncate(path / "0.vectors", 10 * ROWS_PER_BLOCK * DIM * 4 + 1)
    with pytest.raises(vstore.CorruptionError, match="truncated"):
        vstore.open(path)
    assert vstore.repair(path).set_aside == list(range(640, 3000))
    with vstore.open(path) as store:
        assert [record.id for record in store.scan()] == [*range(640), 3000, 3001]


def test_a_damaged_record_of_deletions_brings_back_no_replaced_row(path):
    with vstore.open(path) as store:
        store.upsert(range(2000), VECTORS[1000:])
    (path / "0.deleted").unlink()
    (note,) = vstore.repair(path).notes
    assert "2,000 deletions" in note
    with vstore.open(path) as store:
        assert len(store) == 3002
        assert store.get(0).vector.tolist() == VECTORS[1000].tolist()


def test_a_lost_lmdb_is_made_again_up_to_the_last_large_write(path):
    (path / "data.mdb").unlink()
    (note,) = vstore.repair(path).notes
    assert "undone" in note
    with vstore.open(path) as store:
        assert (len(store), store.verify().ok) == (3000, True)


@pytest.mark.parametrize("is_cut_short", [False, True])
@pytest.mark.parametrize("undone", ["add", "delete"])
def test_no_index_remembers_the_writes_that_a_repair_undoes(tmp_path, undone, is_cut_short):
    def interrupt(phase, *_):
        if is_cut_short and phase == "saving":
            raise KeyboardInterrupt

    with vstore.open(tmp_path, dim=DIM) as store:
        store.add(range(2900), VECTORS[:2900])
        store.add(range(-50, 0), VECTORS[:50] + 1) if undone == "add" else store.delete(range(50))
        store.build("ivf_flat", probes=2, upkeep="manual")
    (tmp_path / "data.mdb").unlink()
    with suppress(KeyboardInterrupt):
        assert vstore.repair(tmp_path, progress=interrupt).rebuilt_indexes == ["default"]
    with vstore.open(tmp_path) as store:
        assert store.info().indexes["default"].rows == (0 if is_cut_short else 2900)
        store.add(range(2900, 3000), VECTORS[2900:])
        assert store.search_many(VECTORS, 1).ids.ravel().tolist() == list(range(3000))
        store.maintain()
        assert store.search(VECTORS[0]).plan == "ivf_flat index, probes=2"


@pytest.mark.parametrize("lost", ["0.vectors", "*.index"])
def test_an_index_past_its_limits_does_not_stop_a_repair(tmp_path, lost):
    with vstore.open(tmp_path, dim=DIM) as store:
        store.add(range(100), VECTORS[:100])
        store.build("ivf_flat", memory=2**20, upkeep="manual")
        store.build("flat", name="other", upkeep="manual")
        store.add(range(100, 9000), np.tile(VECTORS, (3, 1))[100:])
    for file in tmp_path.glob(lost):
        os.truncate(file, file.stat().st_size - 1)
    done = vstore.repair(tmp_path)
    assert done.rebuilt_indexes == ["other"]
    assert "'default' is dropped" in done.notes[0]
    with vstore.open(tmp_path) as store:
        assert (list(store.info().indexes), store.verify().ok) == (["other"], True)
        assert len(store) == 9000 - len(done.set_aside) > 8900


def test_a_damaged_tail_keeps_the_writes_before_it_and_stops_other_handles(path):
    with vstore.open(path) as store, vstore.open(path) as other:
        flip(path / "data.mdb", (path / "data.mdb").read_bytes().index(b"second of the tail"))
        assert len(store.repair().notes) == 1
        assert (3000 in store, 3001 in store) == (True, False)
        store.add(3001, VECTORS[1])
        with pytest.raises(vstore.CorruptionError):
            len(other)
        with pytest.raises(vstore.StorageError, match="open it again"):
            other.delete(1)


def test_a_backup_is_the_store_as_it_was_when_the_call_began(path):
    def write_meanwhile(*_):
        store.delete(range(len(store) - 1500, len(store)))
        store.compact()

    with vstore.open(path) as store, vstore.open(path, readonly=True) as reader:
        before = list(store.scan())
        reader.backup(path.with_name("copy"), progress=write_meanwhile)
        assert len(store) < 1000
    with vstore.open(path.with_name("copy")) as copy:
        assert (list(copy.scan()), copy.verify().ok) == (before, True)
        assert copy.search(VECTORS[0]).plan.startswith("flat")
        copy.add(5000, VECTORS[0])


def test_a_backup_overwrites_nothing(path):
    other = path.with_name("other")
    other.mkdir()
    (other / "notes.txt").write_text("mine")
    with vstore.open(path) as store:
        store.backup(path.with_name("copy"))
        for target in (path, path / "inside", other, other / "notes.txt", path.with_name("copy")):
            with pytest.raises(vstore.InvalidInputError):
                store.backup(target)
    assert [file.read_text() for file in other.iterdir()] == ["mine"]


def test_writers_leave_alone_the_files_of_work_in_progress(path):
    def write_and_verify(phase, done, total):
        if phase == "saving" and done:
            other.upsert(range(5000, 7000), VECTORS[:2000])
            assert other.verify().ok

    with vstore.open(path) as store, vstore.open(path) as other:
        store.delete(0)
        store.rebuild(progress=write_and_verify)
        store.compact(progress=write_and_verify)
        assert (len(store), store.verify().ok) == (5001, True)


def test_repair_renews_a_damaged_spare_manifest(path):
    flip(path / "manifest.spare", 30)
    vstore.repair(path)
    (path / "data.mdb").unlink()
    vstore.repair(path)
    assert len(vstore.open(path)) == 3000


@pytest.mark.parametrize("header", [0, 1])
def test_a_damaged_header_of_lmdb_costs_one_write_at_most(path, header):
    flip(path / "data.mdb", header * mmap.PAGESIZE + 20)
    assert vstore.repair(path).notes
    assert 3000 in vstore.open(path)


def test_a_backup_is_as_private_as_its_store_and_may_have_any_name(path):
    path.chmod(0o700)
    vstore.open(path).backup(copy := path.with_name(os.fsdecode(b"\xff")))
    assert (copy.stat().st_mode & 0o777, len(vstore.open(copy))) == (0o700, 3002)
    assert vstore.verify(copy).ok
