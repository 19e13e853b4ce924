"""Many rows at once take paths that work by column. They give what a few rows give."""

import csv
import io
import json
import random
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

import vstore
from vstore.formats.csv_lines import read_cells
from vstore.formats.scalars import read_scalars
from vstore.metadata import MAX_METADATA_BYTES, Packed, encode_metadata

ROWS = 3000
EDGES = [
    sign * 2**bits + by for sign in (1, -1) for bits in (5, 7, 8, 15, 16, 31, 32) for by in (-1, 0)
]
FLAT = {
    "int": [0, -1, 2**63 - 1, -(2**63), *EDGES],
    "float": [0.0, -0.5, 1e300, float("inf")],
    "bool": [True, False],
    "text": ["", "é" * 15, "a" * 31, "b" * 32, "c" * 256],
    "bytes": [b"", b"\xc1\xff", bytes(300)],
    "a key of more than thirty-one bytes, ending in 1": [1, 2],
    "a key of more than thirty-one bytes, ending in 2": ["x"],
}


def flat_rows(present=1.0, extra=()):
    rng = random.Random(0)
    choices = {key: [*values, *extra] for key, values in FLAT.items()}
    return [
        {key: rng.choice(values) for key, values in choices.items() if rng.random() < present}
        for _ in range(ROWS)
    ]


def as_table(path, rows, ids=range(ROWS)):
    with vstore.open(path, dim=1) as store:
        store.add(ids, np.arange(ROWS)[:, None], rows)
        return store.scan().to_arrow()


@pytest.mark.parametrize(("present", "extra"), [(1, ()), (0.98, ()), (0.98, [None])])
def test_flat_metadata_becomes_columns(tmp_path, present, extra):
    rows = flat_rows(present, extra)
    rows[5], rows[6] = {}, dict(reversed(rows[6].items()))
    rows[-1] |= {"text": "d" * 70_000, "last": None}
    assert read_scalars(Packed.of([encode_metadata(row, "") for row in rows]))
    ids = [f"é{number}" for number in range(ROWS)]
    table = as_table(tmp_path, rows, ids)
    table.validate(full=True)
    keys = list(dict.fromkeys(key for row in rows for key in row))
    expected = {key: [row.get(key) for row in rows] for key in keys}
    assert table.drop_columns("vector").equals(pa.table({"id": ids, **expected}))


@pytest.mark.parametrize(
    ("usual", "odd", "has_column"),
    [
        (1, 0.5, True),
        (0.5, 1, True),
        (1, 2**64 - 1, False),
        (1, "1", False),
        (1, True, False),
        (1, [1], False),
        (None, datetime(2024, 1, 2, tzinfo=UTC), True),
    ],
)
def test_one_odd_value_among_many_is_kept(tmp_path, usual, odd, has_column):
    values = [usual] * (ROWS - 1) + [odd]
    table = as_table(tmp_path, [{"a": value} for value in values])
    if has_column:
        assert table["a"].to_pylist() == values
    else:
        assert table["metadata"].to_pylist() == [json.dumps({"a": value}) for value in values]


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
@pytest.mark.parametrize(
    "last", [{}, {"int": 0.5}, {"new": 1}, {"text": None}, {"new": {"a": None}}]
)
def test_many_rows_come_back_from_a_file(tmp_path, load, suffix, last):
    rows = flat_rows(0.98)
    rows[-1] |= last
    with vstore.open(tmp_path / "store", dim=1) as store:
        store.add(range(ROWS), np.arange(ROWS)[:, None], rows)
        store.export(tmp_path / f"a.{suffix}")
    found = load(f"a.{suffix}")
    assert found == [(number, [number], row) for number, row in enumerate(rows)]
    assert [type(row.get("int")) for *_, row in found] == [type(row.get("int")) for row in rows]


@pytest.mark.parametrize("more", [[], ['a "quoted" key'], [f"k{n}" for n in range(20)]])
def test_flat_columns_become_metadata(tmp_path, rows_in, more):
    rows = [row | dict.fromkeys(more[: n % 23], n) for n, row in enumerate(flat_rows(0.5))]
    rows[5] = {}
    columns = {key: [row.get(key) for row in rows] for key in [*FLAT, *more]}
    with vstore.open(tmp_path, dim=1) as store:
        store.add(range(ROWS), np.ones((ROWS, 1)), pa.table(columns))
        assert store.count({"bool": True}) == columns["bool"].count(True)
        assert store.scan().to_arrow().select(list(columns)).to_pydict() == columns
    assert repr([row for *_, row in rows_in(tmp_path)]) == repr(rows)


def test_a_row_of_a_table_may_be_too_large(tmp_path):
    table = pa.table({"text": [""] * 300 + ["a" * MAX_METADATA_BYTES]})
    refused = pytest.raises(vstore.InvalidInputError, match="row 300: metadata may take")
    with vstore.open(tmp_path, dim=1) as store, refused:
        store.add(range(301), np.ones((301, 1)), table)


@pytest.mark.parametrize("group_rows", [7, 100, 300, 1000])
def test_row_groups_read_on_threads_keep_their_order(tmp_path, load, group_rows):
    vectors = np.random.default_rng(0).random((700, 2048), np.float32)
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), 2048)
    table = pa.table({"id": np.arange(700)[::-1], "vector": column})
    parquet.write_table(table, tmp_path / "a.parquet", group_rows, use_dictionary=False)
    assert load("a.parquet") == [(699 - n, row.tolist(), {}) for n, row in enumerate(vectors)]


@pytest.mark.parametrize(
    ("late", "first", "last"),
    [("7", 1, 7), ("0.5", 1.0, 0.5), ("n/a", 1, None), ("", 1, None), ("007", "1", "007")],
)
def test_a_late_cell_decides_its_columns_type(load, late, first, last):
    lines = [f'{number},"[0.5,1]",1' for number in range(20_000)]
    found = load("a.csv", "\n".join(["id,vector,a", *lines, f'-1,"[0.5,1]",{late}']))
    assert repr([found[0][2]["a"], found[-1][2].get("a")]) == repr([first, last])


@pytest.mark.parametrize("bad", ["[0.5]", '[0.5,"x"]', "[0.5,null]", "[0.5,1e99]"])
@pytest.mark.parametrize("line", [2, 9000])
def test_a_late_bad_vector_is_named_by_its_line(load, bad, line):
    with pytest.raises(vstore.InvalidInputError, match=f"line {line}: "):
        load("a.jsonl", "[0.5,1]\n" * (line - 1) + bad)


@settings(max_examples=1000, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(['"', '"[', ',"[1,2]"', '""', ",", " ", "\n", "\r", "a"])))
def test_cells_are_those_of_the_csv_module(pieces):
    def file():
        return io.StringIO("".join(pieces), newline="")

    try:
        rows = list(csv.reader(file(), skipinitialspace=True, strict=True))
    except csv.Error:
        with pytest.raises(vstore.InvalidInputError, match="badly quoted"):
            list(read_cells(file(), ","))
    else:
        filled = [row for row in rows if "".join(row).strip()]
        assert [cells for _, cells in read_cells(file(), ",")] == filled
