"""Turns a `where` dict into a tree. `place` spells where in the dict the parser stands."""

from collections.abc import Mapping
from typing import Any, Final

from vstore.filters.operands import check_depth, items_of, key_of, plain_value, refusal
from vstore.filters.tree import (
    ID_PATH,
    NOTHING,
    And,
    Compare,
    Exists,
    Node,
    Not,
    OneOf,
    Or,
    Ordering,
    Path,
    Prefix,
    combine,
)
from vstore.filters.values import ORDERED_TYPES, equality_key

_FIELD_OPERATORS: Final = "$eq $ne $gt $gte $lt $lte $in $nin $all $exists $prefix $not"


def parse_filter(where: object, place: str = "where", depth: int = 1) -> Node:
    if type(where) is not dict and not isinstance(where, Mapping):
        raise refusal(place, "a filter, which is a dict", where)
    check_depth(place, depth)
    clauses = [_clause(key_of(key, place), body, place, depth) for key, body in where.items()]
    return combine(And, clauses)


def _clause(key: str, body: object, parent: str, depth: int) -> Node:
    place = f"{parent}[{key!r}]"
    if key in ("$and", "$or"):
        branches = enumerate(items_of(body, place))
        nodes = [parse_filter(branch, f"{place}[{i}]", depth + 1) for i, branch in branches]
        return combine(And if key == "$and" else Or, nodes)
    if key == "$not":
        return Not(parse_filter(body, place, depth + 1))
    if key.startswith("$") and key != "$id":
        raise refusal(parent, "a field, $id, or one of the operators $and $or $not", key)
    path = path_of(key)
    if _holds_operators(body):
        return _conditions(path, body, place, depth)
    return _equals(path, body, place)


def path_of(key: str) -> Path:
    return ID_PATH if key == "$id" else tuple(key.split("."))


def _holds_operators(body: object) -> bool:
    if type(body) is dict or (type(body) not in ORDERED_TYPES and isinstance(body, Mapping)):
        for key in body:
            if isinstance(key, str) and key.startswith("$"):
                return True
    return False


def _conditions(path: Path, operators: Any, place: str, depth: int) -> Node:
    check_depth(place, depth)
    nodes = [_condition(path, name, operand, place, depth) for name, operand in operators.items()]
    return combine(And, nodes)


def _condition(path: Path, operator: Any, operand: object, parent: str, depth: int) -> Node:
    place = f"{parent}[{operator!r}]"
    match operator:
        case "$eq":
            return _equals(path, operand, place)
        case "$ne":
            return Not(_equals(path, operand, place))
        case "$in":
            return _one_of(path, _plain_values(operand, place))
        case "$nin":
            return Not(_one_of(path, _plain_values(operand, place)))
        case "$all":
            wanted = [_one_of(path, [value]) for value in _plain_values(operand, place)]
            return combine(And, wanted) if wanted else NOTHING
        case "$gt" | "$gte" | "$lt" | "$lte":
            return _compare(path, operator, operand, place)
        case "$exists":
            present = _value_of_type(bool, operand, place)
            return Exists(path) if present else Not(Exists(path))
        case "$prefix":
            return Prefix(path, _value_of_type(str, operand, place))
        case "$not":
            if not _holds_operators(operand):
                raise refusal(place, "a dict of operators, such as {'$eq': 1}", operand)
            return Not(_conditions(path, operand, place, depth + 1))
    raise refusal(parent, f"one of the operators {_FIELD_OPERATORS}", operator)


def _plain_values(operand: object, place: str) -> list[Any]:
    return [plain_value(item, f"{place}[{i}]") for i, item in enumerate(items_of(operand, place))]


def _value_of_type(kind: type, operand: object, place: str) -> Any:
    value = plain_value(operand, place)
    if type(value) is not kind:
        raise refusal(place, f"a {kind.__name__}", operand)
    return value


def _equals(path: Path, operand: object, place: str) -> Node:
    return OneOf(path, frozenset([equality_key(plain_value(operand, place))]))


def _one_of(path: Path, values: list[Any]) -> Node:
    return OneOf(path, frozenset(map(equality_key, values)))


def _compare(path: Path, ordering: Ordering, operand: object, place: str) -> Node:
    bound = plain_value(operand, place)
    if type(bound) not in ORDERED_TYPES:
        raise refusal(place, "a number, str, bytes, bool or datetime", operand)
    return Compare(path, ordering, ORDERED_TYPES[type(bound)], bound)
