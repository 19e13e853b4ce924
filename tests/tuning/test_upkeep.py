"""After one build, an index follows the writes."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vstore
from vstore.indexes import registry
from vstore.tuning import upkeep

DIM = 70
GRAPHS = ["nsw", "hnsw", "qgraph"]


def clusters(rows, numbers, seed=0):
    """Rows around the numbered centres, in cluster order."""
    rng = np.random.default_rng(seed)
    centres = 2 * np.random.default_rng(0).standard_normal((100, DIM))
    points = centres[np.sort(rng.choice(numbers, rows))] + rng.standard_normal((rows, DIM))
    return (points / np.sqrt(np.arange(1, DIM + 1))).astype(np.float32)


def recall(store, queries):
    records = list(store.scan())
    ids, vectors = np.array([r.id for r in records]), np.array([r.vector for r in records])
    scores = -queries @ vectors.T
    if store.metric == "euclidean":
        scores += np.square(vectors).sum(axis=1) / 2
    elif store.metric == "cosine":
        scores /= np.linalg.norm(vectors, axis=1)
    truth = ids[np.argsort(scores, axis=1)[:, :10]]
    found = store.search_many(queries, 10).ids
    return (found[:, :, None] == truth[:, None, :]).any(axis=2).mean()


def index_of(store):
    return store.info().indexes["default"]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def builds(monkeypatch):
    """The number of rows in each full build."""
    sizes, build = [], registry.build_index

    def counted(kind, vectors, rows, *rest):
        sizes.append(len(rows))
        return build(kind, vectors, rows, *rest)

    monkeypatch.setattr(registry, "build_index", counted)
    return sizes


@pytest.fixture
def store(tmp_path):
    with vstore.open(tmp_path, dim=DIM) as store:
        store.add(range(6000), clusters(6000, range(40)))
        yield store


@pytest.mark.parametrize("kind", ["auto", *registry.KINDS])
def test_an_index_built_on_no_rows_follows_growth_and_replacement(tmp_path, kind):
    vectors, queries = clusters(6000, range(40)), clusters(200, range(40), seed=1)
    with vstore.open(tmp_path, dim=DIM) as store:
        store.build(kind, recall=0.9)
        for start in range(0, 6000, 1000):
            store.add(range(start, start + 1000), vectors[start : start + 1000])
    with vstore.open(tmp_path) as store:
        assert index_of(store).rows == 6000
        assert recall(store, queries) >= 0.9
        store.upsert(range(6000), clusters(6000, range(40, 80)))
    with vstore.open(tmp_path) as store:
        assert (index_of(store).rows, index_of(store).newer_rows) == (6000, 0)
        assert store.info().dead_rows == 0
        assert recall(store, clusters(200, range(40, 80), seed=1)) >= 0.9


@pytest.mark.parametrize("kind", GRAPHS)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_a_graph_takes_in_new_regions_and_drops_dead_ones(tmp_path, builds, kind, metric):
    old, new = clusters(6000, range(40)), clusters(600, range(40, 44))
    old[3000:3010] = new[:3] = old[3000]
    with vstore.open(tmp_path, dim=DIM, metric=metric) as store:
        store.add(range(6000), old)
        store.build(kind, ef_search=64, upkeep="manual")
        store.add(range(6000, 6600), new)
        store.delete([*range(300), *range(301, 6000, 20), 3000])
        store.compact()
        assert builds == [6000]
        assert (index_of(store).rows, index_of(store).newer_rows) == (len(store), 0)
        assert store.search(new[0]).plan.startswith(kind)
        for numbers in range(4), range(40), range(40, 44):
            assert recall(store, clusters(100, numbers, seed=1)) >= 0.93
        if metric != "dot":
            assert store.search(new[0], 11).ids.tolist() == [*range(3002, 3010), 6000, 6001, 6002]


def test_a_graph_is_trained_again_by_the_time_its_rows_have_doubled(store, builds):
    store.build("qgraph", ef_search=32, upkeep="manual")
    for start in range(6000, 13_000, 1000):
        store.add(range(start, start + 1000), clusters(1000, range(40), start))
        store.maintain()
    assert builds == [6000, 13_000]


def test_rows_that_the_codes_do_not_suit_bring_on_a_build(tmp_path, builds):
    rng = np.random.default_rng(0)
    axes = rng.standard_normal((2, 8, 400))
    axes[0, :, 200:] = axes[1, :, :200] = 0
    old, new, queries = (
        (rng.standard_normal((rows, 8)) @ axes[n]).astype(np.float32)
        for rows, n in ((8000, 0), (1900, 1), (200, 1))
    )
    with vstore.open(tmp_path, dim=400) as store:
        store.add(range(8000), old)
        store.build("qgraph", upkeep="manual")
        store.add(range(8000, 9900), new)
        store.maintain()
        # Each build takes in a tenth of its rows only after calibrating on them.
        assert builds == [7200, 8910]
        assert recall(store, queries) >= 0.9


def test_upkeep_needs_no_call_and_its_thread_ends(store):
    store.build("qgraph")
    store.add(range(6000, 6600), clusters(600, range(40), seed=2))
    wait_until(lambda: index_of(store).rows == 6600)
    assert "newer" not in store.search(np.ones(DIM)).plan
    store.delete(range(3000))
    wait_until(lambda: store.info().dead_rows == 0)
    wait_until(lambda: store._upkeep._thread is None)


def test_manual_upkeep_waits_for_maintain(store):
    store.build("ivf_flat", upkeep="manual")
    store.upsert(range(3000), clusters(3000, range(40), seed=2))
    store.close()
    with vstore.open(store.path) as store:
        index = index_of(store)
        assert (index.upkeep, index.newer_rows, index.deleted_rows) == ("manual", 3000, 3000)
        store.maintain()
        index = index_of(store)
        assert (index.upkeep, index.newer_rows, index.deleted_rows) == ("manual", 0, 0)
        assert store.info().dead_rows == 0
        with pytest.raises(vstore.InvalidInputError, match="upkeep must be"):
            store.build(upkeep="never")


@pytest.mark.parametrize("change", ["rows", "one large row", "metadata"])
def test_a_store_without_an_index_is_compacted_too(store, change):
    fresh = store.info().disk_bytes
    for turn in range(10):
        if change == "rows":
            store.upsert(range(6000), clusters(6000, range(40), turn))
        elif change == "metadata":
            store.update(range(6000), set={"turn": turn})
        else:
            store.upsert(0, np.ones(DIM), {"blob": bytes(2**20 + 1) if turn < 9 else None})
    store.close()
    with vstore.open(store.path) as store:
        assert store.info().disk_bytes < 1.5 * fresh


def test_a_failure_in_upkeep_leaves_the_write_and_is_reported(store, monkeypatch, caplog):
    def fail(*_):
        raise MemoryError

    store.build("flat")
    with monkeypatch.context() as patch:
        patch.setattr(registry, "build_index", fail)
        store.add(range(6000, 8000), clusters(2000, range(40), seed=2))
        wait_until(lambda: store.info().upkeep_failure == "MemoryError")
        wait_until(lambda: store._upkeep._thread is None)
        store.add(8000, np.ones(DIM))
        assert store.search(np.ones(DIM), 1).ids.tolist() == [8000]
        with pytest.raises(MemoryError):
            store.maintain()
    assert "failed: MemoryError" in caplog.text
    store.maintain()
    assert (index_of(store).rows, store.info().upkeep_failure) == (8001, None)


def test_a_handle_that_waits_for_no_other_writer_waits_for_its_own_upkeep(store):
    def write_meanwhile(phase, done, total):
        if impatient._engine.is_in_transaction() and not writes:
            writes.append(pool.submit(impatient.add, -1, np.ones(DIM)))
            time.sleep(0.05)

    writes = []
    with vstore.open(store.path, timeout=0) as impatient, ThreadPoolExecutor(1) as pool:
        impatient.delete(0)
        impatient.compact(progress=write_meanwhile)
        writes[0].result()
    assert -1 in store


@pytest.fixture
def endless_round(store, monkeypatch):
    """Leaves the background thread inside a round that only abandoning can end."""
    entered, do_round = threading.Event(), upkeep.do_round

    def endless(engine, find_due, workers):
        monkeypatch.setattr(upkeep, "do_round", do_round)
        entered.set()
        while True:
            workers.report("working", 0, 1)
            time.sleep(0.001)

    store.build("flat")
    monkeypatch.setattr(upkeep, "do_round", endless)
    store.add(range(6000, 8000), clusters(2000, range(40), seed=2))
    assert entered.wait(60)


@pytest.mark.usefixtures("endless_round")
def test_neither_a_write_nor_a_build_waits_for_a_round(store):
    store.add(8000, np.ones(DIM))
    assert store.build("flat").rows == 8001


@pytest.mark.usefixtures("endless_round")
def test_a_fork_interrupts_a_round_and_the_parent_resumes_it(store):
    if (child := os.fork()) == 0:
        try:
            store.add(8000, np.ones(DIM))
            store.close()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    wait_until(lambda: index_of(store).rows >= 8000)


@pytest.mark.usefixtures("endless_round")
def test_ctrl_c_does_not_wait_for_a_round(store):
    with pytest.raises(KeyboardInterrupt), store:
        raise KeyboardInterrupt
    with vstore.open(store.path) as reopened:
        assert index_of(reopened).newer_rows == 2000


def test_a_program_that_never_closes_its_store_finishes_upkeep_as_it_ends(store):
    script = "import sys, vstore; store = vstore.open(sys.argv[1]); store.delete(range(3000))"
    ended = subprocess.run(
        [sys.executable, "-c", script, store.path], capture_output=True, check=True
    )
    assert (ended.stderr, len(store), store.info().dead_rows) == (b"", 3000, 0)


def test_a_batch_beside_many_newer_rows_is_one_exact_scan(tmp_path):
    vectors, queries = clusters(4000, range(100)), clusters(100, range(100), seed=1)
    with vstore.open(tmp_path, dim=DIM) as store:
        store.add(range(2000), vectors[::2])
        store.build("qgraph", upkeep="manual")
        store.add(range(2000, 4000), vectors[1::2])
        assert store.search_many(queries[:5]).plan.startswith("qgraph")
        assert store.search_many(queries).plan.startswith("exact scan")
        assert recall(store, queries) == 1
