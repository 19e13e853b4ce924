"""Work on a whole store holds only a few pieces of it at a time."""

import os
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import vstore
from vstore import matrices
from vstore.engine import generation, numbering
from vstore.formats import batches
from vstore.indexes import scan
from vstore.storage import blocks, lookup, spool
from vstore.storage.merging import Run, merged

PIECE = 4096


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(numbering, "PIECE_ROWS", PIECE)
    monkeypatch.setattr(lookup, "MERGED_KEYS", PIECE)
    monkeypatch.setattr(generation, "_ROWS_PER_STEP", PIECE)
    monkeypatch.setattr(scan, "_MOST_CHUNK_ROWS", 4 * PIECE)
    monkeypatch.setattr(spool, "_HELD_BYTES", 0)
    monkeypatch.setattr(batches, "BATCH_BYTES", 50_000)
    monkeypatch.setattr(matrices, "_BLOCK_BYTES", 20_000)
    monkeypatch.setattr(blocks, "HUGE_PAGE_BYTES", 1 << 16)


def vectors_of(rows):
    return np.random.default_rng(0).random((rows, 4), np.float32)


def peak_of(work, *arguments, **options):
    tracemalloc.start()
    try:
        work(*arguments, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def peaks(folder, rows):
    vectors, options = vectors_of(rows), {"partitions": 64, "memory": 4 << 20, "upkeep": "manual"}
    np.save(folder / "rows.npy", vectors)
    found = {"import": peak_of(vstore.import_file, folder / str(rows), folder / "rows.npy")}
    with vstore.open(folder / str(rows), threads=1) as store:
        found["build"] = peak_of(store.build, "ivf_rabitq", queries=vectors[:20], **options)
        store.upsert(range(0, rows, 50), vectors[::50])
        store.build("ivf_pq", probes=2, **options)
        store.add(-1, vectors[0] + 1)
        found["upkeep"] = peak_of(store.maintain)
        found["compaction"] = peak_of(store.compact)
        assert store.verify().ok
        kept = store.get_many(range(0, rows, 125))
        assert np.array_equal([record.vector for record in kept], vectors[::125])
    return found


def test_memory_does_not_grow_with_the_rows(tmp_path):
    peaks(tmp_path, 30_000)  # Loads the kernels.
    few, many = peaks(tmp_path, 50_000), peaks(tmp_path, 250_000)
    assert {step: peak for step, peak in many.items() if peak - few[step] > 2 * 200_000} == {}


def write_parquet(path, ids, vectors):
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    parquet.write_table(pa.table({"id": ids, "vector": column}), path, row_group_size=3000)
    return path


def test_an_import_in_several_writes_keeps_each_id_with_its_vector(tmp_path):
    ids, vectors = np.random.default_rng(0).permutation(20_000) * 7, vectors_of(20_000)
    vstore.import_file(tmp_path / "store", write_parquet(tmp_path / "a.parquet", ids, vectors))
    with vstore.open(tmp_path / "store") as store:
        assert np.array_equal([record.vector for record in store.get_many(ids)], vectors)


@pytest.mark.parametrize(
    ("id_", "value", "message"),
    [
        (3, 0, "row 9000: the id 3 exists already"),
        (8999, 0, "row 9000: the id 8999 stands in row 8999"),
        (None, 0, "row 9000: expected an id"),
        (9000, np.nan, "row 9000: expected finite"),
    ],
)
def test_a_bad_row_in_a_later_write_is_named_and_undoes_all(tmp_path, id_, value, message):
    ids, vectors = list(range(10_000)), vectors_of(10_000)
    ids[9000], vectors[9000] = id_, value
    with vstore.open(tmp_path / "store", dim=4) as store:
        with pytest.raises(vstore.InvalidInputError, match=message):
            vstore.import_file(store.path, write_parquet(tmp_path / "a.parquet", ids, vectors))
        assert len(store) == 0


def test_a_long_transaction_removes_the_parts_that_it_has_merged(tmp_path):
    with vstore.open(tmp_path, dim=4) as store:
        store.add(range(-2000, 0), vectors_of(2000))
        committed = set(tmp_path.glob("*.lookup"))
        with store.transaction() as txn:
            for start in range(0, 64_000, 2000):
                txn.add(range(start, start + 2000), vectors_of(2000))
            assert committed < set(tmp_path.glob("*.lookup"))
            assert len(list(tmp_path.glob("*.lookup"))) <= 6
        assert store.verify().ok


@pytest.mark.parametrize("distinct", [1, 5, 10**6])
@pytest.mark.parametrize("most", [3, 50, 10_000])
def test_merging_is_a_stable_sort_in_bounded_pieces(distinct, most):
    rng = np.random.default_rng(0)
    keys = [np.sort(rng.integers(distinct, size=size)) for size in (300, 0, 7, 120)]
    values = np.split(np.arange(427), [300, 300, 307])
    pieces = list(merged(list(map(Run, keys, values)), most))
    order = np.concatenate(keys).argsort(kind="stable")
    assert np.array_equal(np.concatenate([piece.values for piece in pieces]), order)
    assert max(len(piece.keys) for piece in pieces) <= most


def test_a_full_disk_under_a_spool_keeps_the_old_index(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, os.strerror(28))

    with vstore.open(tmp_path, dim=4) as store:
        store.add(range(20_000), vectors_of(20_000))
        old, names = store.build("flat"), set(os.listdir(tmp_path))
        with monkeypatch.context() as patch:
            patch.setattr(os, "pwrite", full)
            with pytest.raises(vstore.StorageError, match=r"temporary file.*No space"):
                store.build("ivf_rabitq", memory=1 << 20)
        assert (store.info().indexes, set(os.listdir(tmp_path))) == ({"default": old}, names)
