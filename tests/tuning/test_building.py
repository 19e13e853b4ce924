import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import vstore
from vstore.indexes.registry import KINDS

RNG = np.random.default_rng(0)
VECTORS = RNG.standard_normal((4000, 16)).astype(np.float32)
SAMPLE, UNSEEN = RNG.standard_normal((2, 300, 16)).astype(np.float32)
TRUTH = np.array([np.linalg.norm(VECTORS - query, axis=1).argsort()[:10] for query in UNSEEN])


@pytest.fixture
def store(tmp_path):
    with vstore.open(tmp_path, dim=16) as store:
        store.add(range(4000), VECTORS)
        yield store


def recall_of(batch):
    return np.mean([np.isin(*pair).mean() for pair in zip(batch.ids, TRUTH, strict=True)])


def index_files(store):
    return sorted(Path(store.path).glob("*.index"))


@pytest.mark.parametrize("kind", ["auto", *KINDS])
def test_a_reopened_index_gives_the_asked_recall(store, kind):
    built = store.build(kind, recall=0.9)
    with vstore.open(store.path, readonly=True) as reopened:
        assert reopened.info().indexes == {"default": built}
        assert recall_of(reopened.search_many(UNSEEN)) >= 0.9
    assert (built.rows, built.full_vectors_bytes) == (4000, VECTORS.nbytes)
    assert built.disk_bytes == index_files(store)[0].stat().st_size


def test_search_reads_the_curve(store):
    store.build("ivf_flat", partitions=64, queries=SAMPLE)
    low, high = (recall_of(store.search_many(UNSEEN, recall=asked)) for asked in (0.5, 0.97))
    assert 0.5 <= low < 0.8
    assert high >= 0.97
    perfect = store.search_many(UNSEEN, recall=1.0)
    assert recall_of(perfect) == 1
    assert "not measured to reach recall 1" in perfect.plan


def test_a_fixed_effort_is_kept_and_can_be_evaluated(store):
    built = store.build("ivf_flat", name="rough", partitions=64, probes=2)
    assert (built.recall, built.parameters["probes"]) == (None, 2)
    measured = store.evaluate(UNSEEN, using="rough")
    assert measured.recall == pytest.approx(recall_of(store.search_many(UNSEEN, using="rough")))
    assert 0 < measured.p50_ms <= measured.p99_ms
    assert store.evaluate(using="rough").recall == pytest.approx(measured.recall, abs=0.1)
    assert store.evaluate(where={"$id": {"$lt": 3}}).recall == 1


def test_rebuild_repeats_the_request_and_refits_the_rest(store):
    first = store.build("ivf_flat", seed=5, recall=0.8, queries=SAMPLE)
    again = store.rebuild()
    assert (again.parameters, again.recall) == (first.parameters, first.recall)
    store.delete(range(100, 4000))
    smaller = store.rebuild()
    assert smaller.parameters["seed"] == 5
    assert smaller.parameters["partitions"] < first.parameters["partitions"]
    assert len(index_files(store)) == 1


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("rows", [0, 1, 5])
def test_a_tiny_store_builds_and_finds_later_rows(tmp_path, kind, rows):
    store = vstore.open(tmp_path, dim=16)
    store.add(range(rows), VECTORS[:rows])
    assert store.build(kind).rows == rows
    store.add(99, VECTORS[99])
    hits = store.search(VECTORS[99])
    assert (hits[0].id, len(hits)) == (99, rows + 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"index": "annoy"}, "annoy"),
        ({"probes": 3}, "unknown parameter 'probes'"),
        ({"recall": 0}, "recall must"),
        ({"index": "hnsw", "recall": 0.9, "ef_search": 20}, "got both"),
        ({"queries": SAMPLE * np.inf}, "row 0 of queries"),
        ({"name": ""}, "name"),
        ({"progress": "yes"}, "progress"),
    ],
)
def test_a_bad_build_is_explained(store, arguments, message):
    with pytest.raises(vstore.InvalidInputError, match=message):
        store.build(**arguments)


def test_ctrl_c_leaves_the_old_index_and_no_stray_file(store):
    old, files = store.build("flat"), index_files(store)

    def interrupt(phase, done, total):
        if (phase, done) == ("saving", total):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        store.build("flat", progress=interrupt)
    assert (store.info().indexes, index_files(store)) == ({"default": old}, files)


def test_writes_made_during_a_build_count(store):
    def write(phase, done, total):
        if (phase, done) == ("saving", 0):
            pool.submit(store.upsert, range(2000), VECTORS[:2000] + 50).result()

    with ThreadPoolExecutor(1) as pool:
        store.build("flat", progress=write)
    assert store.search(VECTORS[3] + 50, 1).ids == [3]
    assert store.search(VECTORS[3], 100).ids.min() >= 2000


def test_a_dropped_index_still_serves_older_snapshots(store):
    store.build("flat", name="extra")
    with store.snapshot() as view:
        store.drop_index("extra")
        assert view.search(VECTORS[3], 1, using="extra").ids == [3]
    assert (store.info().indexes, index_files(store)) == ({}, [])
    for call in (store.drop_index, store.rebuild):
        with pytest.raises(vstore.InvalidInputError, match="no index named"):
            call("extra")


@pytest.mark.parametrize(
    "damage",
    [
        Path.unlink,
        lambda file: os.truncate(file, 100),
        lambda file: file.write_bytes(b"\xff" * file.stat().st_size),
    ],
)
def test_a_damaged_index_leaves_the_store_exact_until_rebuilt(store, damage):
    store.build("flat")
    store.close()
    damage(index_files(store)[0])
    with warnings.catch_warnings(record=True, action="always") as caught:
        reopened = vstore.open(store.path)
        batch = reopened.search_many(UNSEEN)
    assert ["repair()" in str(warning.message) for warning in caught] == [True]
    assert (recall_of(batch), "damaged" in batch.plan) == (1, True)
    assert reopened.info().indexes["default"].damaged
    assert not reopened.rebuild().damaged


def test_a_build_refuses_damaged_vectors(store):
    with open(Path(store.path, "0.vectors"), "r+b") as file:
        file.write(b"\1\2\3")
    with pytest.raises(vstore.CorruptionError, match=r"0\.vectors"):
        vstore.open(store.path).build("flat")


def test_a_rebuild_does_not_bring_back_an_index_that_was_dropped_meanwhile(tmp_path):
    def drop(phase, done, total):
        if (phase, done) == ("saving", 0):
            other.drop_index()

    with vstore.open(tmp_path, dim=2) as store, vstore.open(tmp_path) as other:
        store.add(range(3), np.eye(3, 2))
        store.build("flat")
        with pytest.raises(vstore.InvalidInputError, match="no index named"):
            store.rebuild(progress=drop)
        assert not store.info().indexes
