"""Many rows are read at once, wherever they lie, and give what each would alone."""

import random
from datetime import UTC, datetime

import numpy as np
import pytest

import vstore
from vstore.engine import gathering, segments
from vstore.filters import postings
from vstore.formats.vector_text import format_vectors, parse_vector

ROWS, DIM = 1500, 5


@pytest.fixture(autouse=True)
def short_pages(monkeypatch):
    monkeypatch.setattr(gathering, "_PAGE_ROWS", 300)
    monkeypatch.setattr(postings, "_MOVED_POSTINGS", 64)


@pytest.fixture(params=[int, "é-{}".format], ids=["int", "str"])
def churned(request, tmp_path):
    """A store with new, revised and dead rows in its files and in its tail; and its model."""
    name, rng, model = request.param, np.random.default_rng(0), {}

    def upsert(numbers):
        ids, vectors = list(map(name, numbers)), rng.random((len(numbers), DIM), np.float32)
        metadata = [{"n": n, "word": f"w{n % 7}"} if n % 50 else {} for n in numbers]
        store.upsert(ids, vectors, metadata)
        for id, vector, values in zip(ids, vectors, metadata, strict=True):
            model.pop(id, None)
            model[id] = vstore.Record(id, vector, values)

    def update(numbers, **values):
        ids = [id for id in map(name, numbers) if id in model]
        assert store.update(ids, set=values, unset="word") == len(ids)
        for id in ids:
            model[id].metadata.update(values)
            model[id].metadata.pop("word", None)

    def delete(numbers):
        store.delete(list(map(name, numbers)))
        for number in numbers:
            model.pop(name(number), None)

    with vstore.open(tmp_path / "store", dim=DIM) as store:
        upsert(range(ROWS))
        update(range(0, ROWS, 9), at=datetime(1969, 1, 2, 3, 4, 5, 6, UTC))
        delete(range(100, 400, 2))
        upsert(range(ROWS - 100, ROWS + 1100))
        upsert(range(5, 900, 11))
        update(range(5, 1800, 33), n=0.5)
        delete(range(16, 1800, 44))
        yield store, model, name


def test_scans_and_get_many_give_every_row(churned):
    store, model, name = churned
    assert list(store.scan()) == list(model.values())
    assert list(store.scan(limit=700)) == list(model.values())[:700]
    low = [record for record in model.values() if record.metadata.get("n", 900) < 900]
    assert list(store.scan({"n": {"$lt": 900}}, after=low[3].id)) == low[4:]
    ids = list(map(name, random.Random(0).choices(range(2 * ROWS), k=1000)))
    assert store.get_many(ids) == list(map(model.get, ids))


def test_short_pages_of_a_wide_filter_miss_no_row(churned):
    store, model, _ = churned
    for where, passes in [
        ({"n": {"$gte": 300}}, lambda values: values.get("n", 0) >= 300),
        ({"word": {"$ne": "w1"}}, lambda values: values.get("word") != "w1"),
    ]:
        seen = list(store.scan(where, limit=40))
        while page := list(store.scan(where, after=seen[-1].id, limit=40)):
            seen += page
        assert seen == [record for record in model.values() if passes(record.metadata)]


def test_many_hits_have_their_rows_ids(churned):
    store, model, _ = churned
    query, ids = np.zeros(DIM), np.array(list(model), object)
    nearest = ids[np.argsort([np.linalg.norm(r.vector.astype(float)) for r in model.values()])]
    assert store.search_many([query, query], 500).ids.tolist() == [nearest[:500].tolist()] * 2
    hits = store.search(query, 500)
    expected = [(id, model[id].metadata) for id in nearest[:500]]
    assert [(hit.id, hit.metadata) for hit in hits] == expected


def test_a_table_takes_the_rest_of_a_scan_with_the_columns_of_its_last_rows(churned):
    store, model, name = churned
    store.upsert(name(-1), np.ones(DIM), {"late": [1, 2]})
    records = [*model.values(), store.get(name(-1))][3:]
    scan = store.scan()
    for _ in range(3):
        next(scan)
    empty = dict.fromkeys(["n", "word", "at", "late"])
    assert scan.to_arrow().to_pylist() == [
        {"id": r.id, "vector": r.vector.tolist(), **empty, **r.metadata} for r in records
    ]
    assert list(scan) == []


@pytest.mark.parametrize("suffix", ["parquet", "csv", "tsv", "jsonl"])
def test_an_export_of_many_pages_comes_back(churned, tmp_path, suffix):
    store, model, name = churned
    model[name(-1)] = vstore.Record(name(-1), np.ones(DIM), {"late": 1, "word": 2})
    store.upsert(name(-1), np.ones(DIM), {"late": 1, "word": 2})
    done = []
    store.export(tmp_path / f"rows.{suffix}", progress=lambda _, rows, total: done.append(rows))
    assert done == sorted(set(done))
    assert done[-1] == len(model)
    vstore.import_file(tmp_path / "copy", tmp_path / f"rows.{suffix}")
    with vstore.open(tmp_path / "copy") as copy:
        assert list(copy.scan()) == list(model.values())


@pytest.mark.parametrize("tests", [0, 10**9], ids=["postings", "row by row"])
def test_filters_match_the_tail_either_way(churned, monkeypatch, tests):
    monkeypatch.setattr(segments, "_TESTS_PER_TABLE", tests)
    monkeypatch.setattr(segments, "_TESTS_PER_ROW", 0)
    store, model, name = churned
    for key, value in ("word", "w3"), ("n", 0.5), ("n", 27):
        expected = [id for id, record in model.items() if record.metadata.get(key) == value]
        assert [record.id for record in store.scan({key: value})] == expected
    assert store.count({"$id": {"$in": [name(5), name(16), name(71)]}}) == 2


@pytest.mark.parametrize("column", ["vectors", "metadata", "metadata-ends", "names", "names-ends"])
def test_damage_stops_a_bulk_read(tmp_path, column):
    ids = [f"row {number:040}" for number in range(5000)]
    with vstore.open(tmp_path, dim=DIM) as store:
        store.add(ids, np.ones((len(ids), DIM)), [{"id": id} for id in ids])
    (file,) = tmp_path.glob(f"*.{column}")
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)
    with vstore.open(tmp_path) as store:
        for read in store.scan().to_arrow, lambda: store.get_many(ids[::-7]):
            with pytest.raises(vstore.CorruptionError, match=column):
                read()


def test_rows_that_differ_from_the_first_keep_their_keys(tmp_path):
    odd_rows = {"b": 2, "a": 1}, {"a": 1}, {"a": 1, "b": 2, "c": 3}, {"a": 1, np.str_("b"): 2}
    for number, odd in enumerate(odd_rows):
        for first in "", "a", "_é", 'a"\n':
            metadata = [{first: 0, "b": 0}] * 1100 + [odd]
            with vstore.open(tmp_path / f"{number}{len(first)}", dim=1) as store:
                store.add(range(1101), np.ones((1101, 1)), metadata)
                assert [record.id for record in store.scan(odd)] == [1100]
                assert store.count({first: 0}) == 1100


def test_the_text_of_a_vector_keeps_every_bit():
    exponents = np.arange(177, dtype=np.uint32)[:, None] << 23
    fractions = np.random.default_rng(0).integers(2**23, size=(177, 500), dtype=np.uint32)
    fractions[:, :3] = 0, 1, 2**23 - 1
    bits = np.concatenate([exponents | fractions, exponents | fractions | 2**31])
    parsed = np.array(list(map(parse_vector, format_vectors(bits.view(np.float32)))), np.float32)
    assert np.array_equal(parsed.view(np.uint32), bits)


def test_extreme_values_survive_a_batch_and_an_update(tmp_path):
    times = [moment.replace(tzinfo=UTC) for moment in (datetime.min, datetime.max)]
    metadata = {"times": times, "ints": [-(2**63), 2**64 - 1], "blob": b"\0", "é\0": -0.0}
    with vstore.open(tmp_path, dim=1) as store:
        store.add(range(50), np.ones((50, 1)), [metadata] * 50)
        store.update(range(40), set={"blob": b"\0"})
        assert [repr(record.metadata) for record in store.scan()] == [repr(metadata)] * 50


def test_lists_of_floats_are_read_as_numpy_reads_them(tmp_path):
    rows = [[0.1, 2, True], [np.float32(0.5), -0.0, 1e15]]
    with vstore.open(tmp_path, dim=3) as store:
        store.add([0, 1], rows)
        assert [r.vector.tobytes() for r in store.scan()] == [np.float32(r).tobytes() for r in rows]
        for bad in [0.1, 0.2], [0.1, None, 0.3], [0.1, "2", 0.3], [0.1, 2j, 0.3], [0.1, 10**400, 0]:
            with pytest.raises(vstore.InvalidInputError):
                store.add([2, 3], [rows[0], bad])
        assert len(store) == 2


@pytest.mark.parametrize("make_id", [int, str])
@pytest.mark.parametrize("compacted", [False, True])
def test_paging_after_a_row_that_moved_is_refused_and_skips_nothing(tmp_path, make_id, compacted):
    with vstore.open(tmp_path, dim=1) as store:
        for _ in range(3):
            store.upsert(list(map(make_id, range(10))), np.zeros((10, 1)))
        last = list(store.scan(limit=3))[-1].id
        store.update(last, set={"seen": True})
        assert len(list(store.scan(after=last))) == 7

        store.upsert(last, [1])
        assert list(store.scan())[-1].id == last
        if compacted:
            store.compact()

        with pytest.raises(vstore.InvalidInputError, match="new vector since it ended a page"):
            store.scan(after=last)
        assert list(store.scan(limit=20))[-1].id == last
        assert list(store.scan(after=last)) == []
