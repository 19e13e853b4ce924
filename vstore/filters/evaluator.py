"""The plain evaluator: a tree becomes nested closures that test one decoded row."""

import operator
from collections.abc import Callable, Mapping
from typing import Any, Final, assert_never

from vstore.filters.tree import ID_PATH, And, Compare, Exists, Node, Not, OneOf, Or, Path, Prefix
from vstore.filters.values import equality_key

# Called with a row's id and metadata.
type RowTest = Callable[[Any, Mapping[str, Any]], bool]
type _ValueTest = Callable[[Any], bool]

_ORDERINGS: Final = {
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


def row_test(node: Node) -> RowTest:
    match node:
        case OneOf(path, keys):
            return _field_test(path, lambda value: equality_key(value) in keys)
        case Compare(path, ordering, types, bound):
            holds = _ORDERINGS[ordering]
            return _field_test(path, lambda value: type(value) in types and holds(value, bound))
        case Prefix(path, text):
            return _field_test(path, lambda value: type(value) is str and value.startswith(text))
        case Exists(path):
            return _field_test(path, lambda _value: True)
        case Not(child):
            test = row_test(child)
            return lambda row_id, metadata: not test(row_id, metadata)
        case And(children):
            return _junction_test(children, decisive=False)
        case Or(children):
            return _junction_test(children, decisive=True)
    assert_never(node)


def values_at(path: Path, row_id: Any, metadata: Mapping[str, Any]) -> list[Any]:
    """All that a condition on the path is tried on: whole values, and the elements of lists."""
    values: list[Any] = []

    def note(value: Any) -> bool:
        values.append(value)
        return False

    _field_test(path, note)(row_id, metadata)
    return values


def _junction_test(children: frozenset[Node], decisive: bool) -> RowTest:
    """Answers `decisive` as soon as one child does, and otherwise the opposite."""
    tests = [row_test(child) for child in children]

    def ask_children(row_id: Any, metadata: Mapping[str, Any]) -> bool:
        for test in tests:
            if test(row_id, metadata) is decisive:
                return decisive
        return not decisive

    return ask_children


def _field_test(path: Path, passes: _ValueTest) -> RowTest:
    """Holds if a value at the path passes, whole or by one of its elements."""
    if path == ID_PATH:
        return lambda row_id, _metadata: passes(row_id)

    def whole_or_element(value: Any) -> bool:
        return (type(value) is list and any(map(passes, value))) or passes(value)

    # The test of a value that is reached after this many steps.
    after: dict[int, _ValueTest] = {len(path): whole_or_element}
    for taken in reversed(range(len(path))):
        after[taken] = _descend(path, taken, after)
    from_top = after[0]
    return lambda _row_id, metadata: from_top(metadata)


def list_position(step: str) -> int | None:
    return int(step) if step.isascii() and step.isdigit() and len(step) < 19 else None


def _descend(path: Path, taken: int, after: Mapping[int, _ValueTest]) -> _ValueTest:
    """One step of a path: into a dict, into each dict of a list, or to a list's position."""
    step, rest, is_last = path[taken], after[taken + 1], taken + 1 == len(path)
    position = list_position(step)

    def by_dotted_key(key: str, value: Any) -> bool:
        steps = tuple(key.split("."))
        return path[taken : taken + len(steps)] == steps and after[taken + len(steps)](value)

    def into_dict(value: Any) -> bool:
        if type(value) is not dict:
            return False
        if step in value and rest(value[step]):
            return True
        return not is_last and any(by_dotted_key(k, v) for k, v in value.items() if "." in k)

    def into_dict_or_list(value: Any) -> bool:
        if type(value) is not list:
            return into_dict(value)
        if position is not None and position < len(value) and rest(value[position]):
            return True
        return any(map(into_dict, value))

    return into_dict_or_list
