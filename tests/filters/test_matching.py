import enum
import operator
import random
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

from vstore.filters import compile_filter

NAN = float("nan")
NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
ROWS = {
    "one": {"v": 1},
    "one.0": {"v": 1.0},
    "true": {"v": True},
    "big": {"v": 2**53 + 1},
    "nan": {"v": NAN},
    "none": {"v": None},
    "text": {"v": "apple"},
    "bytes": {"v": b"apple"},
    "noon": {"v": NOON},
    "list": {"v": [0, 5, "apricot"]},
    "empty": {"v": []},
    "dict": {"v": {"a": 1, "b": [True]}},
    "dicts": {"v": [{"a": 2}, {"a": [3, 4]}, 7]},
    "dollar": {"v": {"$gt": 0}},
    "missing": {},
}
ALL = set(ROWS)


class Fruit(str, enum.Enum):  # noqa: UP042 - this sort prints its name, not its value
    APPLE = "apple"


def matching(where):
    matches = compile_filter(where).matches
    return {row_id for row_id, metadata in ROWS.items() if matches(row_id, metadata)}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (1, {"one", "one.0"}),
        (1.0, {"one", "one.0"}),
        (True, {"true"}),
        (False, set()),
        (None, {"none"}),
        (NAN, set()),
        (2**53 + 1, {"big"}),
        (float(2**53), set()),
        ("apple", {"text"}),
        (Fruit.APPLE, {"text"}),
        (b"apple", {"bytes"}),
        (NOON.astimezone(timezone(timedelta(hours=9))), {"noon"}),
        (5, {"list"}),
        ([0, 5.0, "apricot"], {"list"}),
        ([False, 5, "apricot"], set()),
        ([], {"empty"}),
        ({"b": [True], "a": 1}, {"dict"}),
        ({"a": 1, "b": [1]}, set()),
        ({"a": 2}, {"dicts"}),
        ({}, set()),
        ({"$eq": {"$gt": 0}}, {"dollar"}),
        ({"$in": [{"$gt": 0}]}, {"dollar"}),
        ({"$ne": 5}, ALL - {"list"}),
        ({"$ne": NAN}, ALL),
        ({"$ne": None}, ALL - {"none"}),
        ({"$in": [True, "apple", 0, NAN]}, {"true", "text", "list"}),
        ({"$in": []}, set()),
        ({"$nin": [1, 7]}, ALL - {"one", "one.0", "dicts"}),
        ({"$nin": []}, ALL),
        ({"$all": [5, 0]}, {"list"}),
        ({"$all": [5, 1]}, set()),
        ({"$all": [1]}, {"one", "one.0"}),
        ({"$all": []}, set()),
        ({"$gt": 1}, {"big", "list", "dicts"}),
        ({"$gte": 1, "$lte": 1}, {"one", "one.0", "list"}),
        ({"$gt": float(2**53)}, {"big"}),
        ({"$lt": 10**400}, {"one", "one.0", "big", "list", "dicts"}),
        ({"$lte": NAN}, set()),
        ({"$gt": False}, {"true"}),
        ({"$lt": "apq"}, {"text"}),
        ({"$gte": b"a"}, {"bytes"}),
        ({"$lt": NOON + timedelta(microseconds=1)}, {"noon"}),
        ({"$lt": NOON}, set()),
        ({"$prefix": "ap"}, {"text", "list"}),
        ({"$prefix": "pp"}, set()),
        ({"$exists": True}, ALL - {"missing"}),
        ({"$exists": False}, {"missing"}),
        ({"$not": {"$gt": 1}}, ALL - {"big", "list", "dicts"}),
        (np.float32(1), {"one", "one.0"}),
        (np.True_, {"true"}),
        (np.array(5), {"list"}),
        ({"$in": np.array([5, 7], np.uint8)}, {"list", "dicts"}),
        ({"$in": np.array(["apple"])}, {"text"}),
        ({"$in": {5, None}}, {"list", "none"}),
        ({"$in": range(6, 9)}, {"dicts"}),
        ({"$all": (0, np.int64(5))}, {"list"}),
    ],
)
def test_conditions_on_a_field(condition, expected):
    assert matching({"v": condition}) == expected


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({}, ALL),
        ({"$and": []}, ALL),
        ({"$or": []}, set()),
        ({"$not": {}}, set()),
        ({"v.a": 1}, {"dict"}),
        ({"v.a": 4}, {"dicts"}),
        ({"v.a": {"$ne": 2}}, ALL - {"dicts"}),
        ({"v.a": {"$exists": True}}, {"dict", "dicts"}),
        ({"v.a.deeper": {"$exists": True}}, set()),
        ({"v.1": 5}, {"list"}),
        ({"v.1.a.0": 3}, {"dicts"}),
        ({"v.3": {"$exists": True}}, set()),
        ({"$id": "nan"}, {"nan"}),
        ({"$id": {"$prefix": "one"}, "v": 1}, {"one", "one.0"}),
        ({"$id": {"$exists": False}}, set()),
        ({"$or": [{"v": None}, {"v": {"$gt": 6}}]}, {"none", "big", "dicts"}),
        ({"$and": [{"v": 1}, {"$not": {"$id": "one"}}]}, {"one.0"}),
    ],
)
def test_paths_ids_and_logic(where, expected):
    assert matching(where) == expected


def random_filter(rng, depth):
    """A filter over two int fields, and the same test written in Python."""
    if depth == 0:
        field, bound = rng.choice("ab"), rng.randrange(4)
        name = rng.choice(["eq", "ne", "gt", "lt"])
        holds = getattr(operator, name)
        return {field: {f"${name}": bound}}, lambda row: holds(row[field], bound)
    if rng.random() < 0.3:
        where, test = random_filter(rng, depth - 1)
        return {"$not": where}, lambda row: not test(row)
    parts = [random_filter(rng, depth - 1) for _ in range(rng.randrange(4))]
    name, join = rng.choice([("$and", all), ("$or", any)])
    return {name: [where for where, _ in parts]}, lambda row: join(test(row) for _, test in parts)


def test_random_logic_agrees_with_python():
    rng = random.Random(0)
    rows = [{"a": a, "b": b} for a in range(4) for b in range(4)]
    for _ in range(300):
        where, test = random_filter(rng, rng.randrange(5))
        matches = compile_filter(where).matches
        assert [matches(0, row) for row in rows] == [test(row) for row in rows], where
