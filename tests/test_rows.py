import os
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

import vstore

ONES = np.ones((2, 3))


@pytest.fixture
def store(tmp_path):
    with vstore.open(tmp_path, dim=3) as store:
        yield store


def nested(depth):
    value = 1
    for _ in range(depth):
        value = {"a": value}
    return value


def repeated_parts():
    value = [0] * 1000
    for _ in range(5):
        value = [value] * 1000
    return {"a": value}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("rows", [5, 2000])
@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda x: x.astype(">f4"),
        lambda x: x.astype(np.uint8),
        lambda x: x.astype(np.float16),
        lambda x: np.repeat(x, 2, axis=1)[::-1, ::2],
        np.ndarray.tolist,
        lambda x: x.astype(object),
    ],
)
def test_any_array_comes_back_as_its_cast(tmp_path, dtype, rows, convert):
    given = convert(np.random.default_rng(0).random((rows, 3)) * 200)
    with vstore.open(tmp_path, dim=3, dtype=dtype) as store:
        store.add(np.arange(rows, dtype=np.uint16), given)
        stored = np.array([record.vector for record in store.scan()])
    np.testing.assert_array_equal(stored, np.array(given).astype(dtype), strict=True)


def test_metadata_of_every_type_comes_back(store):
    moment = datetime(2020, 1, 2, 3, 4, 5, 678, timezone(timedelta(hours=2)))
    plain = {"a": None, "b": True, "c": -(2**63), "d": 0.1, "e": "é", "f": b"\0", "g": [{"h": []}]}
    more = {"when": moment, "numpy": (np.int8(1), np.float32(0.5), np.True_, np.arange(2))}
    store.add("id", [1, 2, 3], {**plain, **more, "deep": nested(31)})
    found = store.get("id").metadata
    assert found == {**plain, "when": moment, "numpy": [1, 0.5, True, [0, 1]], "deep": nested(31)}
    assert found["when"].tzinfo == UTC


@pytest.mark.parametrize(
    ("ids", "vectors", "metadata", "message"),
    [
        ([1, 1], ONES, None, "row 1: the id 1 stands in row 0"),
        ([1, 0], ONES, None, "row 1: the id 0 exists"),
        ([1, "a"], ONES, None, "row 1: ids must be all"),
        (["a", "b"], ONES, None, "of type int"),
        ([1, True], ONES, None, "row 1: .* got bool"),
        ([1, 2.0], ONES, None, "row 1: .* got float"),
        (np.array([1, 2**63], np.uint64), ONES, None, "row 1: .* 64 signed bits"),
        (["a", ""], ONES, None, "row 1: .* 1 to 4096 bytes"),
        (["a", "é" * 2049], ONES, None, "row 1: .* got 4098"),
        (["a", "\ud800"], ONES, None, "row 1: .* Unicode"),
        (range(2**40), ONES, None, "at most 2147483647 rows"),
        ([1, 2, 3], ONES, None, "each of 3 ids; got 2"),
        ([1, 2], np.ones((2, 4)), None, r"got \(2, 4\)"),
        ([1, 2], [[1, 2, 3], [1, 2]], None, "row 1 .* got 2"),
        ([1, 2], [[1, 2, 3], [1, np.nan, 3]], None, "row 1 .* nan in column 1"),
        ([1, 2], [[1, 2, 3], [1, 2, -1e16]], None, "row 1 .* magnitude"),
        ([1, 2], [[1, 2, 3], [1, 2, None]], None, "real numbers"),
        ([1, 2], ONES * 1j, None, "real numbers"),
        ([1, 2], ONES.astype(str), None, "real numbers"),
        ([1, 2], ONES, {"a": 1}, "each of 2 ids; got 1"),
        ([1, 2], ONES, [{}, "text"], "row 1: metadata must be a dict"),
        ([1, 2], ONES, [{}, {"a": [{1: 2}]}], "row 1: .* str keys"),
        ([1, 2], ONES, [{}, {"a": {1}}], "row 1: .* got set"),
        ([1, 2], ONES, [{}, {"a": 2**64}], "row 1: .* 64 bits"),
        ([1, 2], ONES, [{}, {"a": datetime(2020, 1, 1)}], "row 1: .* aware"),
        ([1, 2], ONES, [{}, nested(33)], "row 1: .* nested"),
        ([1, 2], ONES, [{}, {"a": bytes(16 << 20)}], "row 1: .* bytes at most"),
        ([1, 2], ONES, [{}, repeated_parts()], "row 1: .* bytes at most"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_write_is_explained_and_changes_nothing(store, ids, vectors, metadata, message):
    store.add(0, [1, 2, 3])
    with pytest.raises(vstore.InvalidInputError, match=message):
        store.add(ids, vectors, metadata)
    assert [record.id for record in store.scan()] == [0]


@pytest.mark.parametrize(
    ("layout", "bad", "message"),
    [
        ({"dtype": "float16"}, 70_000, "65504"),
        ({"metric": "cosine"}, 0, "zero vector"),
        ({"metric": "cosine", "dtype": "float16"}, 1e-9, "zero vector"),
    ],
)
def test_a_bad_last_row_of_a_large_write_leaves_no_trace(tmp_path, layout, bad, message):
    vectors = np.ones((20_000, 256), np.float32)
    vectors[-1] = bad
    with vstore.open(tmp_path, dim=256, **layout) as store:
        names = os.listdir(tmp_path)
        with pytest.raises(vstore.InvalidInputError, match=f"row 19999 .*{message}"):
            store.add(range(20_000), vectors)
        assert sorted(os.listdir(tmp_path)) == sorted(names)
        store.add("the kind of id is still open", vectors[0])


def test_the_other_kind_of_id_is_an_error_in_reads(store):
    store.add("a", [1, 2, 3])
    for call in (store.get, store.delete, store.__contains__, lambda id: store.get_many([id] * 20)):
        with pytest.raises(vstore.InvalidInputError, match="of type str"):
            call(1)


def test_empty_batches_do_nothing(store):
    store.add([], [])
    store.upsert(np.array([]), np.empty((0, 3)), [])
    assert (store.delete([]), store.update([], set={"a": 1}), store.get_many([])) == (0, 0, [])
    assert len(store) == 0


@pytest.mark.parametrize("where", [None, {}])
def test_nothing_touches_every_row_by_accident(store, where):
    for call in (store.delete, lambda where: store.update(where=where, set={"a": 1})):
        with pytest.raises(vstore.InvalidInputError, match="needs ids or a filter"):
            call(where=where)


def test_update_changes_only_what_is_named(store):
    store.add([1, 2], ONES, [{"a": 1, "b": 1}, {"a": 2, "b": 2}])
    assert store.update([9, 1], vectors=[[9, 9, 9], [4, 5, 6]], unset="b") == 1
    assert store.update([1, 2], where={"a": 2}, set={"c": 3}) == 1
    assert list(store.scan()) == [
        vstore.Record(2, ONES[0], {"a": 2, "b": 2, "c": 3}),
        vstore.Record(1, np.array([4, 5, 6]), {"a": 1}),
    ]


def test_nothing_is_shared_with_the_caller(store):
    ids, vectors, metadata = np.array([1]), np.ones((1, 3), np.float32), {"a": [1]}
    store.add(ids, vectors, metadata)
    ids[0] = vectors[0] = metadata["a"][0] = store.get(1).vector[0] = 7
    assert store.get(1) == vstore.Record(1, ONES[0], {"a": [1]})


def test_pages_go_on_after_their_last_row_is_deleted(store):
    store.add(range(10), np.ones((10, 3)), [{"odd": n % 2} for n in range(10)])
    assert [record.id for record in store.scan({"odd": 1}, limit=2)] == [1, 3]
    store.delete(3)
    assert [record.id for record in store.scan({"odd": 1}, after=3, limit=2)] == [5, 7]
    with pytest.raises(vstore.InvalidInputError, match="after"):
        store.scan(after=99)


def test_a_scan_streams_one_fixed_state(store):
    store.add(range(5000), np.ones((5000, 3)))
    records = store.scan()
    store.delete(range(5000))
    assert [record.id for record in records] == list(range(5000))


def test_a_refused_call_leaves_its_transaction_usable(store):
    bad = np.ones((3000, 3))
    bad[-1] = np.inf
    with store.transaction() as txn:
        txn.add(-1, [1, 2, 3])
        with pytest.raises(vstore.InvalidInputError, match="row 2999"):
            txn.add(range(3000), bad)
        with pytest.raises(vstore.InvalidInputError, match="inside a transaction"):
            store.add(5, [1, 2, 3])
        txn.add(range(2999), bad[:-1])
        assert (7 in txn, 7 in store) == (True, False)
    assert [record.id for record in store.scan()] == list(range(-1, 2999))


def test_bad_metadata_far_into_a_write_is_named_and_changes_nothing(store):
    before, metadata = list(store.scan()), [{"n": n} for n in range(10_000)]
    metadata[9000] = {"n": {1}}
    with pytest.raises(vstore.InvalidInputError, match=r"row 9000: metadata .* got set"):
        store.upsert(range(10_000), np.ones((10_000, 3)), metadata)
    assert list(store.scan()) == before
    metadata[9000] = None
    store.upsert(range(10_000), np.ones((10_000, 3)), metadata)
    assert [record.metadata for record in store.scan()] == [each or {} for each in metadata]


def test_a_set_of_ids_is_not_paired_with_vectors(store):
    store.add(dict.fromkeys("ab").keys(), ONES)
    for write in (store.add, store.upsert, lambda ids, rows: store.update(ids, vectors=rows)):
        with pytest.raises(vstore.InvalidInputError, match="got a set"):
            write({"a", "b"}, ONES)
    assert (store.update({"a", "b"}, set={"n": 1}), store.delete({"a", "b"})) == (2, 2)


@pytest.mark.parametrize(
    ("ids", "test"),
    [([1, 2], {"$ne": "1"}), ([1, 2], {"$prefix": "1"}), (["1", "2"], {"$not": {"$gt": 1}})],
)
def test_a_filter_on_the_other_kind_of_id_is_refused(store, ids, test):
    store.add(ids, ONES)
    for named in (None, ids):
        with pytest.raises(vstore.InvalidInputError, match="ids are of type"):
            store.delete(named, where={"$or": [{"$id": test}, {"n": 1}]})
    assert len(store) == 2


def test_an_update_refuses_a_path_into_a_nested_value(store):
    rows = [{"a.b": 0}, {"a": {"b": 1}}]
    store.add([1, 2], ONES, rows)
    for edit in ({"set": {"a.b": 2}}, {"unset": "a.b"}):
        with pytest.raises(vstore.InvalidInputError, match="top-level"):
            store.update([1, 2], **edit)
    assert [record.metadata for record in store.scan()] == rows


def test_a_filter_takes_its_values_from_a_series_or_a_dict(store):
    pandas = pytest.importorskip("pandas")
    store.add([1, 2], ONES, [{"a": "x"}, {"a": "y"}])
    table = pandas.DataFrame({"a": ["x", "x", "z"]}, index=[5, 6, 7])
    for values in (table["a"], table["a"].unique(), {"y": "x"}.values()):
        assert [record.id for record in store.scan({"a": {"$in": values}})] == [1]
    with pytest.raises(vstore.InvalidInputError, match="expected a list"):
        store.count({"a": {"$in": table}})


def test_masked_values_are_refused(store):
    store.add(1, np.ma.masked_values([1.0, 2.0, 3.0], -999.0))
    with pytest.raises(vstore.InvalidInputError, match="masked"):
        store.add(2, np.ma.masked_values([1.0, -999.0, 3.0], -999.0))


def test_an_export_replaces_only_a_plain_file(store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    os.mkfifo(folder / "pipe.jsonl")
    (folder / "loop.jsonl").symlink_to("loop.jsonl")
    for name, cause in (("pipe.jsonl", "a pipe"), ("loop.jsonl", "symbolic links")):
        with pytest.raises(vstore.StorageError, match=cause):
            store.export(folder / name)
    assert (folder / "pipe.jsonl").is_fifo()
