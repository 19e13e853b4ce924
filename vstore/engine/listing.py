"""Goes through the live rows that match a filter, in write order, a page at a time."""

import math
import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from vstore.engine import bitmaps, gathering
from vstore.engine.selection import select
from vstore.engine.snapshot import Snapshot
from vstore.filters import Filter
from vstore.vectors import Array

_FIRST_PAGE_ROWS = 256
_PAGE_GROWTH = 8
_RANGE_GROWTH = 4
# Testing a range costs this many times as much for each row as listing and sorting does.
_TEST_COST = 8


def next_rows(snapshot: Snapshot, where: Filter | None, start: int, most: int) -> Array:
    """The first `most` matching rows from `start` on, ascending."""
    if where is None:
        return _first_of(_live_between(snapshot), start, snapshot.rows, most, most)
    selection = select(snapshot, where)
    # A few rows of a wide filter are met sooner than all its rows are sorted.
    width = math.ceil(2 * most * snapshot.rows / max(selection.size, 1))
    if width * _TEST_COST < selection.size and "ascending" not in vars(selection):
        return _first_of(selection.between, start, snapshot.rows, most, width)
    rows = selection.ascending
    return rows[rows.searchsorted(np.int32(start)) :][:most]


def _live_between(snapshot: Snapshot) -> Callable[[int, int], Array]:
    return partial(bitmaps.rows_outside, snapshot.deleted())


def _first_of(
    between: Callable[[int, int], Array], start: int, end: int, most: int, width: int
) -> Array:
    """Looks through ever wider ranges, until one holds enough rows."""
    while len(rows := between(start, min(start + width, end))) < most and start + width < end:
        width *= _RANGE_GROWTH
    return rows[:most]


def matching_pages(
    snapshot: Snapshot, where: Filter | None, start: int = 0, limit: int = sys.maxsize
) -> Iterator[Array]:
    """The first pages are short, as a reader may want only a few rows."""
    size, largest = _FIRST_PAGE_ROWS, gathering.page_rows(snapshot)
    # Each is made once, as it may take time in proportion to the store.
    rest = _live_between(snapshot) if where is None else next_rows(snapshot, where, start, limit)
    while limit:
        size = min(size, largest, limit)
        if callable(rest):
            page = _first_of(rest, start, snapshot.rows, size, size)
        else:
            page, rest = rest[:size], rest[size:]
        if not len(page):
            return
        yield page
        start, limit, size = page.item(-1) + 1, limit - len(page), size * _PAGE_GROWTH
