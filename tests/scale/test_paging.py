"""Searches of files that are not in memory."""

import os
import resource
from pathlib import Path

import numpy as np
import pytest

import vstore
from vstore.engine import paging
from vstore.storage import cache
from vstore.vectors import IS_COLD

ROWS, DIM = 20_000, 128
RNG = np.random.default_rng(0)
VECTORS = (RNG.standard_normal((ROWS, 8)) @ RNG.standard_normal((8, DIM))).astype(np.float32)
QUERIES = VECTORS[:40] + 0.1
needs_linux = pytest.mark.skipif(not os.path.exists("/proc/self/smaps"), reason="needs Linux")


def make(path, kind="ivf_rabitq", **parameters):
    with vstore.open(path, dim=DIM) as store:
        store.add(range(ROWS), VECTORS)
        store.build(kind, upkeep="manual", **parameters)
    return path


@pytest.fixture
def path(tmp_path):
    return make(tmp_path, probes=8)


def outgrow_memory(monkeypatch):
    monkeypatch.setattr(paging, "LEAST_PAGED_BYTES", 0)
    monkeypatch.setattr(paging, "free_memory", lambda: 0)


def seem_cold(monkeypatch):
    monkeypatch.setattr(paging, "LEAST_PAGED_BYTES", 0)
    monkeypatch.setattr(paging, "INDEX_BYTES_PER_SEARCH", 1 << 20)
    monkeypatch.setattr(cache, "cached_share", lambda data: 0)


def overwrite(file, offset, data):
    with open(file, "r+b") as opened:
        os.pwrite(opened.fileno(), data, offset)


def scattered_files(path):
    """The suffixes of the files that are mapped for random reads."""
    suffixes, mapped = set(), ""
    for line in Path("/proc/self/smaps").read_text().splitlines():
        if line.startswith("VmFlags:") and "rr" in line.split() and str(path) in mapped:
            suffixes.add(Path(mapped).suffix)
        elif ":" not in line.split()[0]:
            mapped = line
    return suffixes - {".mdb"}


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("ivf_rabitq", {}),
        ("ivf_rabitq", {"bits": 1, "probes": 4}),
        ("ivf_pq", {"rerank": 50, "probes": 4}),
        ("flat", {}),
    ],
)
def test_paged_searches_give_the_same_hits(tmp_path, monkeypatch, kind, parameters):
    def answers():
        with vstore.open(tmp_path) as store:
            return [
                (store.search_many(QUERIES, **how).ids, store.search(QUERIES[0], **how).distances)
                for how in ({}, {"exact": True}, {"where": {"$id": {"$lt": 500}}})
            ]

    with vstore.open(make(tmp_path, kind, **parameters)) as store:
        store.upsert(range(1500), VECTORS[:1500] + 0.2)
        store.upsert(3, QUERIES[3])
    expected = answers()
    outgrow_memory(monkeypatch)
    np.testing.assert_equal(answers(), expected)


@pytest.mark.parametrize("enter", [outgrow_memory, seem_cold])
@pytest.mark.parametrize(("column", "size"), [("vectors", 4 * DIM), ("keys", 8)])
def test_a_paged_search_checks_its_hits_and_no_more(path, monkeypatch, enter, column, size):
    overwrite(path / f"0.{column}", 9000 * size, b"\x55")
    enter(monkeypatch)
    with vstore.open(path) as store:
        assert store.search(VECTORS[5], 1).ids == [5]
        for search in (store.search, lambda query, k: store.search_many([query], k)):
            with pytest.raises(vstore.CorruptionError, match=column):
                search(VECTORS[9000], 1)


def test_damaged_labels_give_no_row_twice(path, monkeypatch):
    with vstore.open(path) as store:
        file = store._current().indexes["default"].file
    # The blocks at the array's ends are checked with its neighbours.
    noise = np.random.default_rng(0).choice([0, 1, 2, -7, 2**31 - 1], ROWS - 8192).astype("<i4")
    overwrite(file.path, file.offsets["labels"] + 16384, noise.tobytes())
    outgrow_memory(monkeypatch)
    with vstore.open(path) as store:
        hits = store.search_many(QUERIES)
        assert not store.info().indexes["default"].damaged
    assert [len(set(ids)) for ids in hits.ids.tolist()] == [10] * len(QUERIES)
    true = np.linalg.norm(VECTORS[hits.ids] - QUERIES[:, None], axis=2)
    np.testing.assert_allclose(hits.distances, true, rtol=1e-5)


@needs_linux
def test_cold_files_that_fit_are_paged_only_for_a_while(path, monkeypatch):
    seem_cold(monkeypatch)
    with vstore.open(path) as store:
        store.search(QUERIES[0])
        assert scattered_files(path) >= {".vectors", ".keys", ".index"}
        store.search_many(QUERIES[:3])
        store.search(QUERIES[0])
        assert scattered_files(path) & {".vectors", ".index"} == {".vectors"}
        store.search_many(QUERIES)
        store.search(QUERIES[0])
        assert not scattered_files(path)
        assert not store._current().checks_hits


def test_damage_to_a_cold_index_is_found_once_it_is_read_whole(path, monkeypatch):
    with vstore.open(path) as store:
        file = store._current().indexes["default"].file
    overwrite(file.path, file.offsets["finer"] + 500_000, b"\x55\xaa")
    seem_cold(monkeypatch)
    with vstore.open(path) as store:
        assert store.search_many(QUERIES).plan.startswith("ivf_rabitq")
        with pytest.warns(RuntimeWarning, match="fails its checksum"):
            assert "damaged" in store.search(QUERIES[0]).plan


@needs_linux
def test_cached_files_are_not_paged_and_those_too_large_always_are(path, monkeypatch):
    monkeypatch.setattr(paging, "LEAST_PAGED_BYTES", 0)
    with vstore.open(path) as store:
        store.search(QUERIES[0])
        assert not scattered_files(path)
        outgrow_memory(monkeypatch)
        store.upsert(range(2000), VECTORS[:2000])
        for query in QUERIES:
            store.search(query)
        store.search(QUERIES[0], exact=True)
        assert scattered_files(path) >= {".vectors", ".keys", ".index"}


@needs_linux
def test_a_cold_search_asks_for_its_few_pages_ahead(path, monkeypatch):
    def faults_and_bytes(is_cold):
        for file in (vectors, index):
            cache.evict(file.unchecked, file.path)
        if cache.cached_share(vectors.unchecked):
            pytest.skip("this file system keeps its files in memory")
        snapshot.filed.pager.state[IS_COLD] = is_cold
        before = resource.getrusage(resource.RUSAGE_THREAD)
        store.search(QUERIES[0])
        after = resource.getrusage(resource.RUSAGE_THREAD)
        return after.ru_majflt - before.ru_majflt, 512 * (after.ru_inblock - before.ru_inblock)

    outgrow_memory(monkeypatch)
    with vstore.open(path) as store:
        store.search(QUERIES[0])
        snapshot = store._current()
        vectors, index = snapshot.filed.columns["vectors"], snapshot.indexes["default"].file
        (one_by_one, _), (together, read) = faults_and_bytes(False), faults_and_bytes(True)
    assert together < one_by_one / 2
    assert 0 < read < VECTORS.nbytes / 10
