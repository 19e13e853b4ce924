"""Looks up fields and values in a table of postings."""

from bisect import bisect_left, bisect_right
from datetime import datetime
from typing import Any, Final

import numpy as np

from vstore.filters.postings import KIND_BITS, Kind, Table
from vstore.filters.terms import EPOCH, INT64_END, MAX_STRING_BYTES, MICROSECOND, float_keys
from vstore.vectors import Array

# The terms from the first number up to the second.
Span = tuple[int, int]

_LARGEST_FLOAT: Final = int(np.finfo(np.float64).max)
# Up to one string in this many is kept as a Python object, which is far quicker to compare.
_SAMPLED_STRINGS: Final = 4
_MOST_SAMPLES: Final = 4096
# An enum's attribute takes long to read.
_BOOL, _INT, _HUGE_INT, _FLOAT = Kind.BOOL, Kind.INT, Kind.HUGE_INT, Kind.FLOAT
_TIME, _TEXT, _BYTES = Kind.TIME, Kind.TEXT, Kind.BYTES


class SortedStrings:
    def __init__(self, data: Array, bounds: Array) -> None:
        self._data, self._bounds = data.data, bounds.data
        self._ranks = range(len(bounds) - 1)
        self._step = max(_SAMPLED_STRINGS, len(bounds) // _MOST_SAMPLES)
        self._samples = list(map(self.at, self._ranks[:: self._step]))

    def at(self, rank: int) -> bytes:
        return self._data[self._bounds[rank] : self._bounds[rank + 1]].tobytes()

    def place(self, string: bytes) -> int:
        """How many strings come before this one."""
        stop = bisect_left(self._samples, string) * self._step
        start, stop = max(stop - self._step + 1, 0), min(stop, len(self._ranks))
        return bisect_left(self._ranks, string, start, stop, key=self.at)

    def span(self, string: bytes) -> Span:
        """The ranks of those equal to it: one, or none at its place."""
        rank = self.place(string)
        return rank, rank + (rank < len(self._ranks) and self.at(rank) == string)


class Field:
    """The terms of one field in one table. An unknown field has none."""

    def __init__(self, fields: "Fields", name: bytes) -> None:
        table = fields.table
        self.docs = table.docs
        self.doc_count = fields.doc_count
        self.term_bounds = table.term_bounds.data
        self.strings = fields.strings
        self.long_lists: dict[tuple[Span, ...], Any] = {}
        self._keys = table.keys.data
        rank, end = fields.names.span(name)
        first, stop = table.groups.searchsorted([rank << KIND_BITS, end << KIND_BITS]).tolist()
        bounds = table.group_bounds[first : stop + 1].tolist()
        self.whole: Span = bounds[0], bounds[-1]
        self.kinds: dict[int, Span] = {
            group - (rank << KIND_BITS): (bounds[i], bounds[i + 1])
            for i, group in enumerate(table.groups[first:stop].tolist())
        }
        # Each document's term, less `whole[0] - 1`; or 0. Only where no document has two.
        self.column: Array | None = None
        for name_rank, start, stop in table.column_places.tolist():
            if rank == name_rank < end:
                dtype = f"u{(stop - start) // self.doc_count}"
                self.column = table.columns[start:stop].view(dtype)
                self.column_address: int = self.column.ctypes.data

    def docs_of(self, span: Span) -> Array:
        return self.docs[self.term_bounds[span[0]] : self.term_bounds[span[1]]]

    def keyed(self, kind: Kind, low: float, high: float) -> Span:
        """The terms of a kind with keys from `low` to `high`. Python compares them exactly."""
        start, stop = self.kinds.get(kind, (0, 0))
        start = bisect_left(self._keys, low, start, stop)
        if low >= high:
            return start, start + (start < stop and self._keys[start] == high)
        return start, bisect_right(self._keys, high, start, stop)

    def ranked(self, kind: Kind, ranks: Span) -> Span:
        return self.keyed(kind, ranks[0], ranks[1] - 1)

    def places(self, value: Any) -> list[tuple[Span, Span]]:
        """For each kind that orders with the value: its terms, and those equal to the value.

        A long string stands for all that share its first MAX_STRING_BYTES.
        """
        kinds, kind = self.kinds, type(value)
        if kind is str or kind is bytes:
            ranked = _TEXT if kind is str else _BYTES
            if ranked not in kinds:
                return []
            first, stop = self.strings.span(encoded(value)[:MAX_STRING_BYTES])
            return [(kinds[ranked], self.keyed(ranked, first, stop - 1))]
        if kind is bool:
            return self._places_in(_BOOL, value, value)
        if kind is datetime:
            time = (value - EPOCH) // MICROSECOND
            return self._places_in(_TIME, time, time)
        if value != value:  # NaN; math.isnan refuses the largest ints.
            return []
        places = self._places_in(_INT, value, value)
        if _HUGE_INT in kinds:
            places += self._places_in(_HUGE_INT, value - INT64_END, value - INT64_END)
        if _FLOAT in kinds:
            places += self._places_in(_FLOAT, *_float_range(value))
        return places

    def _places_in(self, kind: Kind, low: float, high: float) -> list[tuple[Span, Span]]:
        return [(self.kinds[kind], self.keyed(kind, low, high))] if kind in self.kinds else []


def encoded(string: str | bytes) -> bytes:
    """UTF-8 orders as Python's strings do."""
    return string.encode(errors="surrogatepass") if isinstance(string, str) else string


def _float_range(number: float) -> tuple[int, int]:
    """The keys of the least float not below the number, and of the greatest not above it."""
    is_float = isinstance(number, float)
    near = number if is_float else float(min(max(number, -_LARGEST_FLOAT), _LARGEST_FLOAT))
    key: int = float_keys(np.array([near])).item()
    return key + (near < number), key - (near > number)


class Fields:
    def __init__(self, table: Table, doc_count: int) -> None:
        self.table = table
        self.doc_count = doc_count
        self.names = SortedStrings(table.names, table.name_bounds)
        self.strings = SortedStrings(table.strings, table.string_bounds)
