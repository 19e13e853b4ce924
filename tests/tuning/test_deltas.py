"""A large index takes newer rows into a small one, which is searched together with it."""

import queue
import shutil

import numpy as np
import pytest

import vstore
from vstore.tuning import care, freshness

DIM, BUILT = 24, 12_000
RNG = np.random.default_rng(0)
POINTS = (RNG.standard_normal((18_200, 10)) @ RNG.standard_normal((10, DIM))).astype("f4")
ROWS, QUERIES = POINTS[:18_000], POINTS[18_000:]
# Few enough for an exact delta, and enough for one of lists.
FEW, MANY = 12_700, 18_000


@pytest.fixture(autouse=True)
def small_indexes_have_deltas(monkeypatch):
    monkeypatch.setattr(freshness, "FEWEST_ROWS_FOR_DELTA", 1000)
    monkeypatch.setattr(freshness, "_DELTA_SHARE", 0.6)


def add(store, start, stop):
    store.add(range(start, stop), ROWS[start:stop], [{"n": n} for n in range(start, stop)])


def grown(path, stop, kind="qgraph", metric="euclidean", **parameters):
    with vstore.open(path, dim=DIM, metric=metric) as store:
        add(store, 0, BUILT)
        store.build(kind, **parameters)
        add(store, BUILT, stop)
    return vstore.open(path)


def recall(hits, allowed, metric="euclidean", k=10):
    """Also checks that the hits are whole, allowed, in order and at their true distances."""
    queries, rows = QUERIES.astype(np.float64), ROWS.astype(np.float64)
    truth = -queries @ rows.T
    if metric == "euclidean":
        truth = np.sqrt(2 * truth + np.square(rows).sum(1) + np.square(queries).sum(1)[:, None])
    ids = np.array([each.ids for each in hits])
    assert ids.shape == (len(QUERIES), min(k, len(allowed)))
    assert np.isin(ids, allowed).all()
    assert all(len(set(each)) == len(each) for each in ids.tolist())
    reached, distances = np.take_along_axis(truth, ids, axis=1), [each.distances for each in hits]
    np.testing.assert_allclose(distances, reached, rtol=1e-4, atol=1e-4)
    assert (np.diff(distances) >= 0).all()
    return (reached <= np.sort(truth[:, allowed])[:, ids.shape[1] - 1, None]).mean()


def index_files(path):
    return {file.name for file in path.glob("*.index")}


@pytest.mark.parametrize(
    ("stop", "kind", "metric", "delta"),
    [
        (FEW, "qgraph", "euclidean", "flat"),
        (MANY, "qgraph", "dot", "ivf_rabitq"),
        (MANY, "ivf_flat", "euclidean", "ivf_rabitq"),
    ],
)
def test_searches_see_the_index_the_delta_and_later_writes(tmp_path, stop, kind, metric, delta):
    with grown(tmp_path, stop - 20, kind, metric) as store:
        index = store.info().indexes["default"]
        assert (index.rows, index.newer_rows) == (stop - 20, 0)
        add(store, stop - 20, stop)
        live = np.arange(stop)
        assert f"for newer rows, {delta} index" in store.search(QUERIES[0]).plan
        assert recall(store.search_many(QUERIES), live, metric) >= 0.95
        assert store.evaluate(QUERIES).plan.startswith(store.search(QUERIES[0]).plan)

        store.delete(live[::10])
        live = live[live % 10 > 0]
        for k in (1, 10, 200):
            assert recall([store.search(q, k) for q in QUERIES], live, metric, k) >= 0.93
        for low, high in ((0, 9000), (BUILT, stop), (BUILT - 3, BUILT + 3), (5000, stop)):
            where, allowed = {"n": {"$gte": low, "$lt": high}}, live[(live >= low) & (live < high)]
            assert recall(store.search_many(QUERIES, where=where), allowed, metric) >= 0.93
            assert recall([store.search(q, where=where) for q in QUERIES], allowed, metric) >= 0.93
        assert len(store.search(QUERIES[0], where={"n": -1})) == 0
        assert sorted(store.search(QUERIES[0], 10**6).ids) == live.tolist()
        assert len(store.search_hybrid(QUERIES[0], "nothing")) == 10


def test_a_close_leaves_the_index_alone_until_the_delta_is_large(tmp_path):
    grown(tmp_path, BUILT).close()
    built = index_files(tmp_path)
    for start in (BUILT, FEW):
        with vstore.open(tmp_path) as store:
            add(store, start, start + FEW - BUILT)
        assert len(index_files(tmp_path) - built) == len(index_files(tmp_path) & built) == 1
    with vstore.open(tmp_path) as store:
        store.add(range(20_000, 27_000), ROWS[:7000] + 1)
    assert len(index_files(tmp_path) - built) == len(index_files(tmp_path)) == 1


def test_rows_written_while_the_index_is_rewritten_do_not_wait_for_it(tmp_path, monkeypatch):
    unindexed, follow = queue.Queue(), care.follow

    def follow_after_a_write(*arguments):
        monkeypatch.setattr(care, "follow", follow)
        add(store, FEW, MANY)
        entry = follow(*arguments)
        unindexed.put(store.info().indexes["default"].newer_rows)
        return entry

    monkeypatch.setattr(freshness, "_DELTA_SHARE", 0.05)
    monkeypatch.setattr(care, "follow", follow_after_a_write)
    with grown(tmp_path, BUILT) as store:
        add(store, BUILT, FEW)
        assert unindexed.get(timeout=300) == 0
    with vstore.open(tmp_path) as store:
        assert recall(store.search_many(QUERIES), np.arange(MANY)) >= 0.95


def test_making_a_delta_reads_no_older_vector(tmp_path):
    grown(tmp_path, BUILT).close()
    with open(tmp_path / "0.vectors", "r+b") as vectors:
        vectors.write(b"damage")
    with vstore.open(tmp_path) as store:
        add(store, BUILT, FEW)
    assert len(index_files(tmp_path)) == 2


def test_equal_rows_come_in_write_order(tmp_path):
    grown(tmp_path, BUILT, ef_search=30).close()
    with vstore.open(tmp_path) as store:
        store.add(range(-700, 0), ROWS[:700])
    with vstore.open(tmp_path) as store:
        hits = store.search(ROWS[5], 2)
        assert "for newer rows" in hits.plan
        assert hits.ids.tolist() == [5, -695]


@pytest.mark.parametrize("call", ["maintain", "rebuild", "compact", "drop_index"])
def test_a_delta_goes_with_its_index(tmp_path, call):
    with grown(tmp_path, FEW) as store:
        before = index_files(tmp_path)
        store.delete(0)
        getattr(store, call)()
        assert len(before) == 2
        assert not before & index_files(tmp_path)
        assert recall(store.search_many(QUERIES), np.arange(1, FEW)) >= 0.95


@pytest.mark.parametrize("is_missing", [False, True])
def test_a_delta_is_backed_up_verified_and_repaired(tmp_path, is_missing):
    with grown(tmp_path / "store", FEW) as store:
        store.backup(tmp_path / "copy")
    shutil.rmtree(tmp_path / "store")
    assert vstore.verify(tmp_path / "copy").ok
    delta = min((tmp_path / "copy").glob("*.index"), key=lambda file: file.stat().st_size)
    if is_missing:
        delta.unlink()
    else:
        delta.write_bytes(bytes(1000) + delta.read_bytes()[1000:])
    with pytest.warns(RuntimeWarning, match="repair"), vstore.open(tmp_path / "copy") as store:
        assert recall(store.search_many(QUERIES), np.arange(FEW)) >= 0.95
    assert vstore.repair(tmp_path / "copy").rebuilt_indexes == ["default"]
    assert vstore.verify(tmp_path / "copy").ok


@pytest.mark.parametrize("kept", [0, 20])
def test_lists_whose_rows_were_replaced_are_passed_over(tmp_path, monkeypatch, kept):
    with grown(tmp_path, BUILT, "ivf_rabitq", upkeep="manual") as store:
        store.upsert(range(kept, BUILT), ROWS[kept:BUILT])
        # They would have to find thousands of hits for each one that lives.
        monkeypatch.setattr("vstore.indexes.searcher.among_dead", pytest.fail)
        assert recall(store.search_many(QUERIES), np.arange(BUILT)) == 1
