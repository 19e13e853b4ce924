from datetime import datetime

import numpy as np
import pytest

from vstore.errors import InvalidInputError
from vstore.filters import compile_filter


@pytest.mark.parametrize(
    ("where", "place", "cause"),
    [
        ("year > 3", "where", "dict"),
        ({1: 2}, "where", "str keys"),
        ({"$nor": []}, "where", "$nor"),
        ({"a": {"$regex": "x"}}, "where['a']", "$regex"),
        ({"a": {"$gt": 1, "b": 2}}, "where['a']", "'b'"),
        ({"$or": {"a": 1}}, "where['$or']", "a list"),
        ({"$or": [{}, 3]}, "where['$or'][1]", "dict"),
        ({"$and": [{"a": {"$in": "abc"}}]}, "where['$and'][0]['a']['$in']", "a list"),
        ({"a": {"$in": [1, object()]}}, "where['a']['$in'][1]", "object"),
        ({"a": {"$gt": [1]}}, "where['a']['$gt']", "a number"),
        ({"a": {"$gt": None}}, "where['a']['$gt']", "None"),
        ({"a": {"$exists": "no"}}, "where['a']['$exists']", "a bool"),
        ({"a": {"$prefix": 3}}, "where['a']['$prefix']", "a str"),
        ({"a": {"$not": 3}}, "where['a']['$not']", "operators"),
        ({"a": datetime(2024, 1, 1)}, "where['a']", "time zone"),
        ({"a": np.datetime64("2024-01-01", "ns")}, "where['a']", "datetime"),
        ({"a": {1, 2}}, "where['a']", "list or dict"),
    ],
)
def test_a_mistake_is_named_with_its_place(where, place, cause):
    with pytest.raises(InvalidInputError) as refusal:
        compile_filter(where)
    assert str(refusal.value).startswith(f"{place}: ")
    assert cause in str(refusal.value)


def nested(wrap, core, times):
    for _ in range(times):
        core = wrap(core)
    return core


@pytest.mark.parametrize(
    "of_depth",
    [
        lambda depth: nested(lambda inner: {"$and": [inner]}, {"a": 1}, depth - 1),
        lambda depth: nested(lambda inner: {"$not": inner}, {"a": 1}, depth - 1),
        lambda depth: {"a": nested(lambda inner: {"$not": inner}, {"$eq": 1}, depth - 1)},
        lambda depth: {"a": nested(lambda inner: [inner], 1, depth)},
    ],
)
def test_nesting_stops_at_32(of_depth):
    assert not compile_filter(of_depth(32)).matches_all
    for depth in (33, 5000):
        with pytest.raises(InvalidInputError, match="32 deep"):
            compile_filter(of_depth(depth))


def test_later_changes_to_the_argument_have_no_effect():
    tags = ["a"]
    compiled = compile_filter({"tag": {"$in": tags}, "tags": tags})
    tags[0] = "b"
    assert compiled.matches(0, {"tag": "a", "tags": ["a"]})


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ({"a": 1, "b": 2}, {"$and": [{"b": {"$eq": 2.0}}, {"a": np.int8(1)}]}),
        ({"a": {"$in": [1, 2]}}, {"a": {"$in": np.array([2, 1, 2])}}),
    ],
)
def test_spellings_of_one_filter_share_a_key(left, right):
    assert len({compile_filter(left).key, compile_filter(right).key}) == 1


def test_different_filters_have_different_keys():
    conditions = [1, True, "1", b"1", [1], [True], {"x": 1}, {"x": True}, {"$ne": 1}]
    conditions += [{"$gt": 1}, {"$gt": True}, {"$gte": 1}, {"$prefix": "1"}]
    filters = [{field: condition} for field in ("a", "$id", "") for condition in conditions]
    filters += [{junction: [{"a": 1}, {"b": 1}]} for junction in ("$and", "$or")]
    assert len({compile_filter(where).key for where in filters}) == len(filters)


def test_only_a_filter_without_conditions_matches_all():
    assert compile_filter({}).matches_all
    assert compile_filter({"$and": [{}]}).matches_all
    assert not compile_filter({"$or": []}).matches_all
    assert not compile_filter({"a": 1}).matches_all
