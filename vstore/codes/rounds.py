"""Lower bounds for every row of the probed lists, taken in rounds from the lowest up.

The limit is then tight before most rows are looked at. A *place* numbers the slots of the probed
lists, in the order of their scan.
"""

from typing import Final, NamedTuple

import numpy as np

from vstore.codes.cutoff import EVERYTHING, collect, cutoff
from vstore.codes.lists import BLOCK
from vstore.codes.shortlist import Shortlist
from vstore.kernels.compiler import routine, single, step
from vstore.kernels.distances import LOOKAHEAD_BYTES, Query, as_score, exact_key
from vstore.kernels.fetching import add_row, fetch, is_cold, no_span
from vstore.kernels.pointers import Floats, Ints, Longs, cast, prefetch
from vstore.kernels.rows import Rows, is_allowed, prefetch_bytes, vector_at
from vstore.kernels.scratch import Scratch, reserve
from vstore.kernels.topk import offer, row_of, score_of
from vstore.vectors import Array

_GROWTH: Final = 4
# The nearest lists come first and hold most low bounds, so a cutoff is read off those alone.
_PLACES_PER_WANTED: Final = 6 * BLOCK


class Scan(NamedTuple):
    lowers: Floats  # by place
    blocks: Ints  # for each block of places, the index's block
    places: Ints  # those of the present round


class Round(NamedTuple):
    taken: int
    ceiling: float
    wanted: int  # by the end of the next round


def blocks_within(starts: Array) -> Array:
    """At n, the blocks of the n longest lists: the room that n probes may need."""
    return np.concatenate([[0], np.cumsum(np.sort(np.diff(starts))[::-1])])


@step
def new_scan(scratch: Scratch, blocks: int) -> Scan:
    lowers = reserve(scratch, np.float32, blocks * BLOCK)
    return Scan(
        lowers, reserve(scratch, np.int32, blocks), reserve(scratch, np.int32, blocks * BLOCK)
    )


@step
def line_up(scan: Scan, starts: Longs, keys: Longs, lists: int) -> int:
    """Notes the blocks of the lists that `keys` names, and returns how many there are."""
    count = 0
    for i in range(lists):
        for block in range(starts[row_of(keys[i])], starts[row_of(keys[i]) + 1]):
            scan.blocks[count] = block
            count += 1
    return count


@step
def slot_at(scan: Scan, place: int) -> int:
    return int(scan.blocks[place // BLOCK] * BLOCK + place % BLOCK)


@step
def before_rounds(wanted: int) -> Round:
    return Round(0, single(-np.inf), wanted)


@step
def goes_on(last: Round, limit: float) -> bool:
    return last.ceiling < min(limit, EVERYTHING)


@routine
def next_round(scan: Scan, places: int, last: Round, limit: float) -> Round:
    searched = min(places, last.wanted * _PLACES_PER_WANTED)
    ceiling = min(cutoff(scan.lowers, searched, last.wanted, cast(scan.places, np.float32)), limit)
    taken = collect(scan.lowers, places, last.ceiling, ceiling, scan.places)
    return Round(taken, max(last.ceiling, ceiling), _GROWTH * last.wanted)


@routine
def keep_allowed(rows: Rows, labels: Ints, scan: Scan, count: int) -> int:
    for i in range(count):
        prefetch(labels + slot_at(scan, scan.places[i]))
    kept = 0
    for i in range(count):
        scan.places[kept] = scan.places[i]
        kept += is_allowed(rows, labels[slot_at(scan, scan.places[i])])
    return kept


@routine
def _fetch_round(rows: Rows, labels: Ints, scan: Scan, count: int) -> None:
    span = no_span()
    for i in range(count):
        span = add_row(rows, span, labels[slot_at(scan, scan.places[i])])
    fetch(rows.filed, span.start, span.stop)


@routine
def rescore_round(
    rows: Rows, labels: Ints, query: Query, scan: Scan, taken: int, into: Shortlist
) -> None:
    """Offers the exact keys of the round's allowed rows, as long as they are in reach."""
    count = keep_allowed(rows, labels, scan, taken)
    if is_cold(rows):
        _fetch_round(rows, labels, scan, count)
    ahead = min(1 + LOOKAHEAD_BYTES // rows.row_bytes, count)
    for i in range(-ahead, count):
        if i + ahead < count and scan.lowers[scan.places[i + ahead]] <= into.limit[0]:
            row = labels[slot_at(scan, scan.places[i + ahead])]
            prefetch_bytes(vector_at(rows, row), rows.row_bytes)
        if i >= 0 and scan.lowers[scan.places[i]] <= into.limit[0]:
            offer(into.best, into.k, exact_key(rows, query, labels[slot_at(scan, scan.places[i])]))
            into.limit[0] = as_score(rows.metric, score_of(into.best[0]))
