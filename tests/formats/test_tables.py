"""JSON Lines, Parquet and HDF5, as other programs write them."""

import struct
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import vstore
from vstore.formats import read_vectors

VECTORS = [[0.5, 1.0], [2.0, -3.0]]


@pytest.mark.parametrize(
    "text",
    [
        '{"id": "007", "vector": [0.5, 1], "a": {"b": null}}\n',
        '\ufeff\r\n{"a": {"b": null}, "Embedding": [5e-1, 1.0], "ID": "007"}\r\n  \r\n',
        '{"id": "007", "values": [0.5, 1], "metadata": {"a": {"b": null}}}',
        '{"_id": "007", "v0": 0.5, "v1": 1, "a": {"b": null}}',
        '{"id": "007", "minilm": "[0.5 1. ]", "a": {"b": null}}',
    ],
)
def test_json_lines(load, text):
    assert load("a.jsonl", text) == [("007", [0.5, 1], {"a": {"b": None}})]


def test_bare_vectors_are_numbered(load):
    assert load("a.jsonl", "[1]\n[2]\n", first_id=5) == [(5, [1], {}), (6, [2], {})]


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ('{"id": 2, "vector": [1],}', "one JSON object"),
        ('[{"id": 2, "vector": [1]}]', "one JSON object"),
        ('{"id": 2}', "the key 'vector'"),
        ('{"vector": [1]}', "the key 'id'"),
        ('{"id": 2, "vector": [null]}', "a number"),
        ('{"id": "b", "vector": [1]}', "all str or all int"),
    ],
)
def test_a_bad_line_is_named(load, second, cause):
    with pytest.raises(vstore.InvalidInputError, match=f"a.jsonl: line 3: .*{cause}"):
        load("a.jsonl", '{"id": 1, "vector": [1]}\n\n' + second)


@pytest.mark.parametrize(
    "columns",
    [
        {"embedding": VECTORS},
        {"x": pa.array(VECTORS, pa.list_(pa.float32(), 2))},
        {"x": pa.array(VECTORS, pa.large_list(pa.float32()))},
        {"x": pa.FixedShapeTensorArray.from_numpy_ndarray(np.array(VECTORS))},
        {"x": list(map(str, VECTORS))},
        {"dim_1": [1, -3], "dim_0": [0.5, 2]},
    ],
)
def test_parquet_vectors(tmp_path, load, columns):
    parquet.write_table(pa.table({"Id": ["007", "8"], **columns}), tmp_path / "a.parquet")
    assert load("a.parquet") == [("007", VECTORS[0], {}), ("8", VECTORS[1], {})]


def test_parquet_types_become_metadata(tmp_path, load):
    instant = datetime(2024, 1, 2, 3, tzinfo=UTC)
    values = {
        "at": instant,
        "local": datetime(2024, 1, 2, 3),
        "day": date(2024, 1, 2),
        "price": Decimal("1.50"),
        "nested": {"days": [date(2024, 1, 2)]},
    }
    rows = [{"vector": [1], **values}, {"vector": [2], **dict.fromkeys(values)}]
    pl.DataFrame(rows).write_parquet(tmp_path / "a.parquet")
    expected = {
        "at": instant,
        "local": "2024-01-02T03:00:00",
        "day": "2024-01-02",
        "price": 1.5,
        "nested": {"days": ["2024-01-02"]},
    }
    assert load("a.parquet") == [(0, [1], expected), (1, [2], {})]


def test_a_pandas_index_holds_the_ids(tmp_path, load):
    frame = pd.DataFrame({"vector": VECTORS}, pd.RangeIndex(10, 30, 10, name="id"))
    frame.to_parquet(tmp_path / "a.parquet")
    assert load("a.parquet") == [(10, VECTORS[0], {}), (20, VECTORS[1], {})]


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ({"id": -1, "vector": None}, "a vector; got null"),
        ({"id": -1, "vector": [1, 2]}, "1 values; got 2"),
        ({"id": -1, "vector": [None]}, "finite"),
        ({"id": None, "vector": [1]}, "an id"),
        ({"id": 0, "vector": [1]}, "the id 0"),
    ],
)
@pytest.mark.parametrize("metadata", [{}, {"x": 0}])
def test_a_bad_row_of_a_later_batch_is_named(tmp_path, load, last, cause, metadata):
    rows = [{"id": row, "vector": [1.0], **metadata} for row in range(17_000)]
    parquet.write_table(pa.Table.from_pylist([*rows, last]), tmp_path / "a.parquet")
    with pytest.raises(vstore.InvalidInputError, match=f"a.parquet: row 17000.*{cause}"):
        load("a.parquet")


@pytest.mark.parametrize("name", ["a.parquet", "a.hdf5", "a.fbin", "a.jsonl"])
@pytest.mark.parametrize("content", [b"", b"id,vector\n1,[1]\n"])
def test_a_misnamed_file_is_refused(load, name, content):
    with pytest.raises(vstore.InvalidInputError, match=name):
        load(name, content)


def test_fbin(load):
    content = struct.pack("<II4f", 2, 2, *VECTORS[0], *VECTORS[1])
    assert load("a.fbin", content) == [(0, VECTORS[0], {}), (1, VECTORS[1], {})]
    with pytest.raises(vstore.InvalidInputError, match="truncated in row 1"):
        load("a.fbin", content[:-1])


def test_a_file_of_ann_benchmarks(tmp_path, load, rows_in):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file.update(train=VECTORS, test=[[7.0, 8.0]], neighbors=[[0, 1]])
        file.attrs["distance"] = "angular"
    vstore.import_file(tmp_path / "store", tmp_path / "a.hdf5")
    assert rows_in(tmp_path / "store") == [(0, VECTORS[0], {}), (1, VECTORS[1], {})]
    vstore.open(tmp_path / "store", metric="cosine").close()
    assert read_vectors(tmp_path / "a.hdf5", queries=True).tolist() == [[7, 8]]

    with h5py.File(tmp_path / "a.hdf5", "a") as file:
        file.attrs["distance"] = "hamming"
        del file["test"]
    assert read_vectors(tmp_path / "a.hdf5", queries=True).tolist() == VECTORS
    with pytest.raises(vstore.InvalidInputError, match="hamming"):
        load("a.hdf5")
    assert len(load("a.hdf5", metric="euclidean")) == 2


@pytest.mark.parametrize(("name", "package"), [("a.parquet", "pyarrow"), ("a.h5", "h5py")])
def test_a_missing_extra_says_how_to_get_it(load, monkeypatch, name, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(vstore.MissingExtraError, match=f"pip install {package}"):
        load(name, b"")
