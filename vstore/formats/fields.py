"""Lays metadata out as columns.

A key gets a column if all its values have one shape, and an empty cell there means that the row
lacks the key. Everything else shares one column of JSON objects.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Final

from vstore.formats.batches import Metadata
from vstore.formats.json_values import to_json
from vstore.formats.roles import NESTED, has_role

_MAX_COLUMNS: Final = 256
_EXACT_INTS: Final = range(-(2**63), 2**63)

# A scalar's type; [shape] for a list; {key: shape} for a dict; None where no value was seen.
Shape = Any
MIXED: Final = object()


@dataclass(frozen=True)
class Fields:
    shapes: dict[str, Shape]
    has_nested: bool
    # Whether None is told apart from a missing key.
    exact: bool

    @property
    def names(self) -> list[str]:
        return [*self.shapes, *[NESTED] * self.has_nested]

    def columns(self, rows: Sequence[Metadata]) -> list[list[Any]]:
        """The cells under each of `names`."""
        columns = [[row.get(key) for row in rows] for key in self.shapes]
        return [*columns, list(map(self._nested, rows))] if self.has_nested else columns

    def _nested(self, row: Metadata) -> str | None:
        rest = {
            key: value
            for key, value in row.items()
            if key not in self.shapes or (value is None and self.exact)
        }
        return to_json(rest) if rest else None


def plan_fields(
    rows: Iterable[Metadata], *, exact: bool, fits: Callable[[str, Shape], bool]
) -> Fields:
    """Unless `exact`, ints may share a column with floats. `fits` may deny a key its column."""
    shapes: dict[str, Shape] = {}
    has_nested = False
    for row in rows:
        for key, value in row.items():
            if key not in shapes and len(shapes) == _MAX_COLUMNS:
                has_nested = True
                continue
            has_nested |= value is None and exact
            shape, known = _shape(value, exact), shapes.get(key)
            shapes[key] = shape if shape is known else _merged(known, shape, exact)
    kept = {
        key: shape
        for key, shape in shapes.items()
        if _is_regular(shape) and not has_role(key) and fits(key, shape)
    }
    return Fields(kept, has_nested or len(kept) < len(shapes), exact)


def _shape(value: Any, exact: bool) -> Shape:
    if isinstance(value, dict):
        return {key: _shape(item, exact) for key, item in value.items()} or MIXED
    if isinstance(value, list):
        shape = None
        for item in value:
            shape = _merged(shape, _shape(item, exact), exact)
        return [shape]
    if type(value) is int and value not in _EXACT_INTS:
        return MIXED
    return None if value is None else type(value)


def _merged(first: Shape, second: Shape, exact: bool) -> Shape:
    if first is None or second is None or first == second:
        return second if first is None else first
    if isinstance(first, list) and isinstance(second, list):
        return [_merged(first[0], second[0], exact)]
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        return {key: _merged(first[key], second[key], exact) for key in first}
    return float if not exact and (first, second) in ((int, float), (float, int)) else MIXED


def _is_regular(shape: Shape) -> bool:
    if isinstance(shape, list | dict):
        return all(map(_is_regular, shape.values() if isinstance(shape, dict) else shape))
    return shape is not MIXED
