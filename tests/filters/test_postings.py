"""Filters on saved postings, checked against the plain evaluator."""

import random
import subprocess
import sys
import warnings
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import vstore
from vstore.engine import draft, parts
from vstore.filters import compile_filter
from vstore.filters.strings import Strings, distinct, distinct_words

LONG = "é" * 64
NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
NUMBERS = [0, -0.0, 1, 1.0, -1, 2.5, -2.5, 2**53, 2**53 + 1, 2.0**53, 2**63 - 1, 2**63, 2.0**63]
NUMBERS += [2**64 - 1, -(2**63), float("inf"), float("-inf"), float("nan")]
TEXTS = ["", "a", "a\0", "ab", "b", "é", "\U0010ffff", LONG[:-1], LONG, LONG + "a", LONG + "b"]
OTHERS = [True, False, b"", b"a", b"\xff", b"a" * 130, NOON, NOON + timedelta(microseconds=1)]
ORDERED = [*NUMBERS, *TEXTS, *OTHERS, datetime(1, 1, 1, tzinfo=UTC)]
KEYS = ["a", "b", "0", "1", "a.b", "$id", "k" * 200]


def random_value(rng, depth=0):
    if depth < 3 and rng.random() < 0.3:
        size = rng.randrange(3)
        if rng.random() < 0.5:
            return [random_value(rng, depth + 1) for _ in range(size)]
        return {key: random_value(rng, depth + 1) for key in rng.sample(KEYS, size)}
    return rng.choice([*ORDERED, None])


def random_metadata(rng):
    """`n` and `s` get columns, and the other fields only lists of documents."""
    fields = {key: random_value(rng) for key in rng.sample(KEYS, rng.randrange(4))}
    if rng.random() < 0.8:
        fields |= {"n": rng.choice(ORDERED), "s": rng.randrange(40)}
    return fields


def values_in(value):
    yield value
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from values_in(item)


def random_filter(rng, stored, depth=0):
    if depth < 2 and rng.random() < 0.4:
        branches = [random_filter(rng, stored, depth + 1) for _ in range(rng.randrange(4))]
        return rng.choice([{"$and": branches}, {"$or": branches}, {"$not": {"$or": branches}}])
    steps = [rng.choice(["a", "b", "0", "1", "k" * 200]) for _ in range(rng.choice([1, 1, 2, 3]))]
    path = rng.choice([".".join(steps), ".".join(steps), "n", "s", "$id"])

    def bound():
        small = rng.randrange(40)
        return rng.choice([*ORDERED, 10**400, -(10**400), "\ud800", *[small, str(small)] * 15])

    def value():
        return rng.choice(stored) if rng.random() < 0.5 else bound()

    conditions = {
        **dict.fromkeys(["$eq", "$ne"], value),
        **dict.fromkeys(["$gt", "$gte", "$lt", "$lte"], bound),
        **dict.fromkeys(["$in", "$nin"], lambda: [value() for _ in range(rng.choice([0, 2, 60]))]),
        "$all": lambda: [value() for _ in range(rng.randrange(3))],
        "$exists": lambda: rng.random() < 0.5,
        "$prefix": lambda: rng.choice([*TEXTS, "1"]),
    }
    return {
        path: {name: conditions[name]() for name in rng.sample([*conditions], rng.randint(1, 2))}
    }


def random_write(rng, store, model, make_id):
    ids = [make_id(n) for n in rng.sample(range(400), rng.choice([1, 3, 40, 150]))]
    call = rng.choice(["upsert", "upsert", "update", "delete"])
    if call == "upsert":
        rows = [random_metadata(rng) for _ in ids]
        store.upsert(ids, [[rng.random(), 0] for _ in ids], rows)
        for id, fields in zip(ids, rows, strict=True):
            model.pop(id, None)
            model[id] = fields
    elif call == "update":
        changes = random_metadata(rng)
        if any(isinstance(model.get(id, {}).get("a"), dict | list) for id in ids):
            changes.pop("a.b", None)  # It would be refused as a path.
        store.update(ids, set=changes)
        model.update({id: model[id] | changes for id in ids if id in model})
    else:
        store.delete(ids[:40])
        for id in ids[:40]:
            model.pop(id, None)


@pytest.mark.parametrize("seed", range(4))
def test_postings_agree_with_the_plain_evaluator(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(draft, "MAX_TAIL_ENTRIES", 30)
    monkeypatch.setattr(parts, "CHUNK_DOCS", 64)
    monkeypatch.setattr(parts, "MAX_PART_BYTES", [10**4, 10**8][seed // 2])
    rng, model, make_id, matched = random.Random(seed), {}, [int, str][seed % 2], 0
    with vstore.open(tmp_path, dim=2) as store, vstore.open(tmp_path, readonly=True) as reader:
        for _ in range(20):
            random_write(rng, store, model, make_id)
            stored = list(values_in([*model.values()]))[1:] or [None]
            for _ in range(50):
                where = random_filter(rng, stored)
                compiled = compile_filter(where)
                if model and {int, str} - {make_id} <= compiled.id_types:
                    with pytest.raises(vstore.InvalidInputError, match="ids are of type"):
                        reader.count(where)
                    continue
                matches = compiled.matches
                expected = [id for id, fields in model.items() if matches(id, fields)]
                assert reader.count(where) == len(expected), where
                assert [record.id for record in reader.scan(where)] == expected, where
                assert sorted(store.search([0, 0], 400, where=where).ids) == sorted(expected)
                matched += 0 < len(expected) < len(model)
    assert matched > 100


def test_strings_sort_as_bytes_do():
    rng = random.Random(0)
    strings = [bytes(rng.choices(b"\0a\xff", k=rng.choice([0, 1, 7, 8]))) for _ in range(3000)]
    strings += [b"p" * rng.randrange(30) + string for string in strings]
    data, bounds, ranks = distinct(Strings.of_bytes(strings))
    found = [bytes(piece) for piece in np.split(data, bounds[1:-1])]
    assert found == sorted(set(strings))
    assert [found[rank] for rank in ranks] == strings


def test_words_that_share_their_start_are_told_apart():
    rng = random.Random(0)
    words = [b"p" * rng.randrange(20) + bytes(rng.choices(b"pq", k=10)) for _ in range(30_000)]
    words = [word[: rng.choice([1, 8, 9, 14, 15, 16, 17, 64])] for word in words]
    data, bounds, ranks = distinct_words(Strings.of_bytes(words))
    found = [bytes(piece) for piece in np.split(data, bounds[1:-1])]
    assert found == sorted(set(words))
    assert [found[rank] for rank in ranks] == words


def fill(path, metadata):
    with vstore.open(path, dim=2) as store:
        store.add(range(len(metadata)), np.zeros((len(metadata), 2)), metadata)


def test_a_new_process_filters_without_decoding_rows_or_loading_the_compiler(tmp_path):
    fill(tmp_path, [{"n": n, "tags": ["x", f"t{n % 7}"]} for n in range(3000)])
    (tmp_path / "0.metadata").write_bytes(bytes((tmp_path / "0.metadata").stat().st_size))
    program = f"""
import sys, vstore
store = vstore.open({str(tmp_path)!r}, readonly=True)
print(store.count({{"n": {{"$lt": 700}}, "tags": "t3"}}), "numba" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"100", b"False"]


@pytest.mark.parametrize("damage", ["flip", "truncate", "remove"])
def test_a_damaged_part_is_made_again_from_the_rows(tmp_path, damage):
    fill(tmp_path, [{"n": n} for n in range(3000)])
    (file,) = tmp_path.glob("*.postings")
    data = file.read_bytes()
    file.write_bytes(data[:100] if damage == "truncate" else bytes([data[0] ^ 1]) + data[1:])
    if damage == "remove":
        file.unlink()
    with vstore.open(tmp_path) as store:
        with pytest.warns(RuntimeWarning, match="No rows are lost"):
            assert store.count({"n": {"$lt": 5}}) == 5
        store.add(range(3000, 6000), np.zeros((3000, 2)), [{"n": 1}] * 3000)
    with vstore.open(tmp_path) as store, warnings.catch_warnings(action="error"):
        assert store.count({"n": {"$lt": 5}}) == 3005


def test_thousands_of_distinct_keys_take_space_in_proportion_to_their_values(tmp_path):
    fill(tmp_path, [{f"key-{n}": n, "mixed": [n, str(n), None][n % 3]} for n in range(5000)])
    assert sum(file.stat().st_size for file in tmp_path.glob("*.postings")) < 100 * 5000
    with vstore.open(tmp_path) as store:
        assert [record.id for record in store.scan({"key-4321": {"$exists": True}})] == [4321]
        assert store.count({"mixed": {"$gte": 0}}) == store.count({"mixed": {"$gte": ""}}) == 1667


def test_many_writes_leave_few_parts(tmp_path):
    with vstore.open(tmp_path, dim=2) as store:
        for start in range(0, 33_000, 1100):
            store.add(range(start, start + 1100), np.zeros((1100, 2)), [{"at": start}] * 1100)
        assert store.count({"at": {"$gte": 11_000}}) == 22_000
    assert len(list(tmp_path.glob("*.postings"))) <= 5


def test_tables_that_wait_in_temporary_files_merge_alike(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "CHUNK_DOCS", 300)
    monkeypatch.setattr(parts, "HELD_CHUNKS", 2)
    metadata = [{"n": n % 7, "text": f"w{n % 5} all"} if n < 2500 else {} for n in range(3000)]
    with vstore.open(tmp_path, dim=1) as store:
        store.add(range(3000), np.zeros((3000, 1)), metadata)
        assert [record.id for record in store.scan({"n": 3})] == list(range(3, 2500, 7))
        assert store.search_text("w2", 3000).ids.tolist() == list(range(2, 2500, 5))
