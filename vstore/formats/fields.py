"""Lays metadata out as columns.

A key gets a column if all its values have one shape, and an empty cell there means that the row
lacks the key. Everything else shares one column of JSON objects.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any, Final

from vstore.formats.batches import Metadata
from vstore.formats.json_values import to_json
from vstore.formats.roles import NESTED, has_role
from vstore.metadata import Packed

_MAX_COLUMNS: Final = 256
_LARGEST_INT: Final = 2**63 - 1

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

    def columns(self, rows: Packed) -> list[list[Any]]:
        """The cells under each of `names`."""
        cells: dict[str, list[Any]] = {key: [None] * len(rows) for key in self.shapes}
        for key, places, values in rows.columns:
            if key in cells and len(values) == len(rows):
                cells[key] = values
            elif key in cells:
                deque(map(cells[key].__setitem__, places.tolist(), values), 0)
        columns = list(cells.values())
        return [*columns, list(map(self._nested, rows))] if self.has_nested else columns

    def _nested(self, row: Metadata) -> str | None:
        rest = {
            key: value
            for key, value in row.items()
            if key not in self.shapes or (value is None and self.exact)
        }
        return to_json(rest) if rest else None


class FieldPlanner:
    """Unless `exact`, ints may share a column with floats. `fits` may deny a key its column."""

    def __init__(self, *, exact: bool, fits: Callable[[str, Shape], bool]) -> None:
        self._exact, self._fits = exact, fits
        self._shapes: dict[str, Shape] = {}
        self._has_nested = False

    def add(self, key: str, shape: Shape, has_none: bool) -> None:
        """Takes in some values under a key."""
        if key not in self._shapes and len(self._shapes) == _MAX_COLUMNS:
            self._has_nested = True
            return
        self._has_nested |= has_none and self._exact
        self._shapes[key] = _merged(self._shapes.get(key), shape, self._exact)

    def plan(self, pages: Iterable[Packed] = ()) -> Fields:
        """For these rows and all that it was given before."""
        shapes, exact = self._shapes, self._exact
        for key, _, values in chain.from_iterable(page.columns for page in pages):
            types = set(map(type, values))
            self.add(key, _shape(values, types, exact), NoneType in types)
        kept = {
            key: shape
            for key, shape in shapes.items()
            if _is_regular(shape) and not has_role(key) and self._fits(key, shape)
        }
        return Fields(kept, self._has_nested or len(kept) < len(shapes), exact)


def _shape(values: list[Any], types: set[type], exact: bool) -> Shape:
    """The shape that all the values share."""

    def shape_of(inner: Iterable[Any]) -> Shape:
        items = list(inner)
        return _shape(items, set(map(type, items)), exact)

    shape = None
    for kind in types - {NoneType}:
        alike: Any = values if len(types) == 1 else [v for v in values if type(v) is kind]
        own: Shape = kind
        if kind is list:
            own = [shape_of(chain.from_iterable(alike))]
        elif kind is dict:
            keys = alike[0].keys()
            is_even = keys and all(map(keys.__eq__, map(dict.keys, alike)))
            # A reader takes a struct's null for a missing key.
            is_even = is_even and not (exact and any(None in value.values() for value in alike))
            own = {key: shape_of(map(itemgetter(key), alike)) for key in keys} if is_even else MIXED
        elif kind is int and max(alike) > _LARGEST_INT:
            own = MIXED
        shape = _merged(shape, own, exact)
    return shape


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
