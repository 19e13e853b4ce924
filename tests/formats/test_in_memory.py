"""Tables into writes and out of results, and how results are shown."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import vstore

COLUMNS = {"id": ["007", "b"], "vector": [[1.0, 0.0], [0.0, 2.0]], "year": [2020, 2021]}
ROWS = [("007", [1, 0], {"year": 2020}), ("b", [0, 2], {"year": 2021})]


@pytest.fixture
def store(tmp_path):
    with vstore.open(tmp_path, dim=2) as store:
        yield store


@pytest.mark.parametrize("table", [pa.table, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "write",
    [
        lambda store, table: store.add(table(COLUMNS)),
        lambda store, table: store.upsert(
            table(dict(zip(["a", "b", "year"], COLUMNS.values(), strict=True))),
            id_column="a",
            vector_column="b",
        ),
        lambda store, table: store.upsert(
            table(COLUMNS)["id"], table(COLUMNS)["vector"], table({"year": COLUMNS["year"]})
        ),
    ],
)
def test_tables_go_in(store, rows_in, table, write):
    write(store, table)
    assert rows_in(store.path) == ROWS


def test_a_slice_of_a_frame_keeps_its_ids_and_drops_its_index(store, rows_in):
    frame = pd.DataFrame(COLUMNS, index=[5, 3])
    store.upsert(frame[frame.year > 2021])
    store.upsert(frame[frame.year > 2020])
    store.upsert(pa.table(COLUMNS).slice(0, 1))
    assert rows_in(store.path) == ROWS[::-1]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"vector": [[1, 2]]}, "id_column"),
        ({"id": [1], "name": ["a"]}, "vector_column"),
        ({"id": [1, 2], "vector": [[1, 2], [3]]}, "row 1: expected 2 values"),
        ({"id": [1, "a"], "vector": [[1, 2], [3, 4]]}, "column id"),
        ({"id": [1, 2], "vector": [[1, 2], [3, 4]], "a": [2**70, 1]}, "too large"),
        ({"id": [1], "vector": [[1, 2]], "a": pd.period_range("2020", periods=1)}, "'a'.*period"),
        ({"id": [1.5], "vector": [[1, 2]]}, "1.5"),
    ],
)
def test_a_bad_table_is_refused(store, columns, cause):
    with pytest.raises(vstore.InvalidInputError, match=cause):
        store.add(pd.DataFrame(columns))
    assert len(store) == 0


def test_a_repeated_column_is_refused(store):
    frame = pd.DataFrame([[1, 2]], columns=["a", "a"])
    for table in (frame, pa.table([[1], [2]], ["a", "a"])):
        with pytest.raises(vstore.InvalidInputError, match="column names"):
            store.add([1], [[1, 2]], table)


def test_a_rows_place_in_a_frame_never_replaces_a_stored_row(store, tmp_path_factory):
    store.add([0, 2], np.eye(2))
    frame = pd.DataFrame({"doc": [7, 8, 9, 10], "vector": [[5, 5]] * 4}).iloc[[0, 2, 3]]
    frame.to_parquet(file := tmp_path_factory.mktemp("frame") / "a.parquet")
    with pytest.raises(vstore.InvalidInputError, match="unnamed index"):
        store.upsert(frame)
    with pytest.raises(vstore.InvalidInputError, match="unnamed index"):
        vstore.import_file(store.path, file, replace=True)
    assert [row.vector.tolist() for row in store.scan()] == [[1, 0], [0, 1]]
    store.upsert(frame, id_column="__index_level_0__")
    assert [row.metadata for row in store.scan()] == [{"doc": 7}, {"doc": 9}, {"doc": 10}]


def test_a_frames_dicts_stay_as_they_are(store):
    dicts = [{"x": 1, "n": {"p": None}}, {"x": 2.5, "n": {"q": 1}}, {"x": "a"}]
    lists = [[{"k": 1}], [{"k": 0.5, "m": 2}], np.nan]
    frame = pd.DataFrame({"id": range(3), "vector": [[1, 2]] * 3, "metadata": dicts, "l": lists})
    store.add(frame.set_axis(pd.MultiIndex.from_arrays([[4, 5, 6]] * 2)))
    expected = [{"l": lists[0], **dicts[0]}, {"l": lists[1], **dicts[1]}, dicts[2]]
    assert repr([row.metadata for row in store.scan()]) == repr(expected)
    assert frame["metadata"].tolist() == dicts


def test_a_structs_nulls_give_no_keys(store):
    dicts = [{"a": {"x": 1}}, {"a": {"y": 2.5}, "b": [{"z": 1}, {"w": 2}]}]
    table = pa.table({"m": dicts})
    store.add([1, 2], np.eye(2), table["m"])
    store.add([3, 4], np.eye(2), table)
    assert [row.metadata for row in store.scan()] == [*dicts, {"m": dicts[0]}, {"m": dicts[1]}]


def test_scans_and_hits_come_out(store):
    assert store.scan().to_pandas().columns.tolist() == ["id", "vector"]
    store.add(pa.table(COLUMNS))
    assert pa.table(store.scan()).to_pydict() == COLUMNS
    assert store.scan({"year": 2021}).to_pandas()["id"].tolist() == ["b"]
    hits = store.search([0, 0])
    assert hits.to_polars().to_dict(as_series=False) == COLUMNS | {"distance": [1, 2]}
    assert hits[:1].to_polars(vectors=False).rows() == [("007", 1, 2020)]
    batch = store.search_many([[0, 2], [1, 0]], k=1).to_arrow(vectors=False)
    assert batch.to_pylist() == [
        {"id": "b", "query": 0, "distance": 0, "year": 2021},
        {"id": "007", "query": 1, "distance": 0, "year": 2020},
    ]


@pytest.mark.parametrize("rows", [2, 2000])
def test_a_frames_vectors_are_arrays_of_its_own(store, tmp_path_factory, rows):
    vectors = np.arange(2.0 * rows).reshape(-1, 2)
    store.add(range(rows), vectors, [{"n": row} for row in range(rows)])
    frame = store.scan().to_pandas()
    pd.testing.assert_frame_equal(frame, store.scan().to_arrow().to_pandas())
    frame["vector"][0][0] = -1
    assert store.get(0).vector[0] == 0
    vectors[0, 0] = -1
    frame.to_parquet(path := tmp_path_factory.mktemp("frame") / "a.parquet")
    assert np.array_equal(np.stack(pd.read_parquet(path)["vector"]), vectors)
    store.upsert(frame)
    assert np.array_equal(np.stack(store.scan().to_pandas()["vector"]), vectors)
    hits = store.search_many([[0, 0]]).to_pandas()
    assert hits.columns.tolist() == ["id", "query", "distance", "vector", "n"]


def test_metadata_that_fits_no_column_is_kept_as_json(store):
    store.add([1, 2], np.eye(2), [{"n": 1, "x": 1, "distance": 9}, {"n": 2.5, "x": "a"}])
    assert store.search([1, 0]).to_arrow(vectors=False).drop(["distance"]).to_pylist() == [
        {"id": 1, "n": 1, "metadata": '{"x": 1, "distance": 9}'},
        {"id": 2, "n": 2.5, "metadata": '{"x": "a"}'},
    ]


def test_a_notebook_shows_stored_text_as_text(store):
    store.add("<img>", [1, 0], {"note": "<script>"})
    index = store.build("flat", name="<i>")
    hits_page = store.search([0, 0])._repr_html_()
    assert "<td>&lt;img&gt;</td><td>1</td>" in hits_page
    assert "<script>" not in hits_page
    assert "<td>indexes.&lt;i&gt;.kind</td><td>flat</td>" in store._repr_html_()
    assert str(index).splitlines()[0].split() == ["kind", "flat"]


def test_structs_that_pandas_made_from_arrow_give_what_arrow_gives(store):
    cell = {"tags": ["a"], "parts": [{"n": 1}], "day": date(2020, 1, 2)}
    store.add(pa.table({"id": [1], "vector": [[1.0, 2.0]], "m": [cell]}).to_pandas())

    assert store.get(1).metadata == {"m": cell | {"day": "2020-01-02"}}
