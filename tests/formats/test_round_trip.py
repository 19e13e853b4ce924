import csv
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vstore

WHOLE_ROWS = [".jsonl", ".csv", ".tsv", ".parquet", ".hdf5"]
AWKWARD_TEXT = [
    *("007", "12", "1,234", "-5", "=1+1", "+x", "@x", "\t=x", " =x", "'=x", "'", "''12", "'Tis"),
    *(" a ", "\xa0", "true", "NA", "nan", "[1, 2]", "{}", '"', "a\r\nb", "2024-01-02T03:04:05Z"),
    *("id", "ID", "vector", "embedding", "metadata", "Metadata", "_id", "v0", "v1", "0", "$date"),
]
texts = st.sampled_from(AWKWARD_TEXT) | st.text(max_size=4)
times = st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC))
scalars = [texts, st.integers(-(2**63), 2**64 - 1), st.floats(), st.booleans(), st.binary(), times]
values = st.recursive(
    st.one_of(st.none(), *scalars),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
columns = st.dictionaries(texts, st.sampled_from([*scalars, values]), max_size=4)
metadata = columns.flatmap(
    lambda keys: st.lists(st.fixed_dictionaries({}, optional=keys), min_size=3, max_size=3)
)
ids = st.one_of(
    st.lists(kind, min_size=3, max_size=3, unique=True)
    for kind in (texts.filter(lambda id: id and "\0" not in id), st.integers(-(2**63), 2**63 - 1))
)


def exactly(value):
    """Tells 1 from 1.0 and True, and finds NaN equal to itself."""
    if isinstance(value, dict):
        return {key: exactly(item) for key, item in value.items()}
    if isinstance(value, datetime):
        return value
    return list(map(exactly, value)) if isinstance(value, list) else repr(value)


@pytest.mark.parametrize("suffix", WHOLE_ROWS)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(ids, metadata)
def test_ids_and_metadata_come_back_the_same(suffix, ids, metadata):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "rows" + suffix)
        with vstore.open(Path(folder, "a"), dim=3) as store:
            store.add(ids, np.eye(3), metadata)
            assert store.export(file) == 3
        vstore.import_file(Path(folder, "b"), file)
        with vstore.open(Path(folder, "b")) as copy:
            assert [row.id for row in copy.scan()] == ids
            assert [exactly(row.metadata) for row in copy.scan()] == exactly(metadata)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("suffix", [*WHOLE_ROWS, ".npy", ".fvecs", ".fbin"])
def test_vectors_come_back_bit_for_bit(tmp_path, suffix, dtype):
    rng = np.random.default_rng(0)
    vectors = (rng.standard_normal((17_000, 2)) * 10.0 ** rng.integers(-9, 4, 2)).astype(dtype)
    vectors[:2] = [[-0.0, 1e-42], [1, -0.0]]
    with vstore.open(tmp_path / "a", dim=2, dtype=dtype) as store:
        store.add(range(len(vectors)), vectors)
        store.export(tmp_path / f"rows{suffix}")
    vstore.import_file(tmp_path / "b", tmp_path / f"rows{suffix}", dtype=dtype)
    with vstore.open(tmp_path / "b") as copy:
        assert b"".join(row.vector.tobytes() for row in copy.scan()) == vectors.tobytes()


@pytest.mark.parametrize("rows", [0, 1])
@pytest.mark.parametrize("suffix", [".parquet", ".hdf5"])
def test_binary_tables_keep_the_settings(tmp_path, suffix, rows):
    with vstore.open(tmp_path / "a", dim=2, metric="dot", dtype="float16") as store:
        store.add(range(rows), np.ones((rows, 2)))
        store.attrs["model"] = b"m"
        store.export(tmp_path / f"rows{suffix}")
    vstore.import_file(tmp_path / "b", tmp_path / f"rows{suffix}")
    with vstore.open(tmp_path / "b") as copy:
        assert (copy.dim, copy.metric, copy.dtype, len(copy)) == (2, "dot", "float16", rows)
        assert dict(copy.attrs) == {"model": b"m"}


def test_exported_text_is_never_a_formula(tmp_path, load):
    formulas = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1"]
    rows = [(text, [1], {"note": text, text: 1, "low": -np.inf}) for text in formulas]
    with vstore.open(tmp_path / "a", dim=1) as store:
        store.add(*zip(*rows, strict=True))
        store.export(tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        header, *lines = csv.reader(file)
    assert header == ["id", "vector", "note", "low", "metadata"]
    assert [line[0] for line in lines] == [line[2] for line in lines] == ["'" + f for f in formulas]
    assert {(line[3], line[4][0]) for line in lines} == {("-1e999", "{")}
    assert load("a.csv") == rows


def test_a_refused_export_leaves_the_old_file(tmp_path, load):
    with vstore.open(tmp_path / "a", dim=1) as store:
        store.add([0, 1], [[255], [256]])
        assert store.export(tmp_path / "a.bvecs", {"$id": 0}) == 1
        with pytest.raises(vstore.InvalidInputError, match=r"row 1: .*uint8.*256"):
            store.export(tmp_path / "a.bvecs")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "a.bvecs"]
    assert load("a.bvecs") == [(0, [255], {})]


def test_an_export_keeps_the_mode_of_the_file_that_it_replaces(tmp_path):
    def note_drafts(*_):
        modes.extend(draft.stat().st_mode & 0o777 for draft in tmp_path.glob(".vstore-draft-*"))

    modes, file = [], tmp_path / "a.jsonl"
    file.touch(0o400)
    with vstore.open(tmp_path / "store", dim=1) as store:
        store.add(1, [1])
        store.export(file, progress=note_drafts)
    assert (modes, file.stat().st_mode & 0o777) == ([0o600], 0o400)


AT_EXIT = """
import atexit, numpy, vstore
store = vstore.open("store", dim=1024)
store.add(range(5000), numpy.ones((5000, 1024)))
atexit.register(lambda: print(vstore.import_file("copy", "a.parquet").rows))
atexit.register(store.export, "a.parquet")
"""


def test_large_files_are_written_and_read_while_python_exits(tmp_path):
    ended = subprocess.run(
        [sys.executable, "-c", AT_EXIT], cwd=tmp_path, capture_output=True, check=True
    )
    assert (ended.stdout, ended.stderr) == (b"5000\n", b"")
