"""A graph's beam search with a block for each query.

Each hop expands the best node that is left. The threads look its neighbours up in a table of seen
rows, the teams score the new ones, and every key finds its place in the next beam by counting the
smaller ones. Keys are those of `graphs.beam`, with a row in place of a node.

    shared memory   | the pool, or the table | beam | next beam | pending | fresh | counters |
"""

from typing import Final, NamedTuple

import numpy as np

from vstore.gpu.codes import Codes, Weights, bound_of, offer_rows
from vstore.gpu.language import Ints, Longs, cu, int64, kernel, step
from vstore.gpu.pool import (
    KEYS_OFFSET,
    PER_THREAD,
    Allowed,
    end_round,
    is_allowed,
    make_key,
    offer,
    open_pool,
    pool_bytes,
    row_of,
    smallest_of,
    write_keys,
)
from vstore.graphs.beam import EXPANDED
from vstore.kernels.topk import NO_KEY, ROW_BITS

MOST_WIDTH: Final = 1024
# A walk starts from this many of the seeds.
STARTS: Final = 16
ALONE: Final = -1
_EMPTY: Final = -1
_TABLE_BITS: Final = 12
_MIXER: Final = 0x9E3779B1
_FRESH, _PENDING, _CURSOR, _COUNTERS = range(4)
_LOW_HALF: Final = 2**ROW_BITS - 1


class Graph(NamedTuple):
    # Shaped (rows, degree). Only the first of some twins has edges, or edges to it.
    edges: Ints
    degree: int
    # For each row, the number of its run of twins, or ALONE.
    runs: Ints
    run_count: int
    run_starts: Longs
    twins: Ints


class Layout(NamedTuple):
    """Offsets in shared memory."""

    table_bits: int
    beam: int
    next_beam: int
    pending: int
    fresh: int
    counters: int
    total: int


def layout_for(width: int, degree: int, size: int) -> Layout:
    hop = max(degree, STARTS)
    bits = max(_TABLE_BITS, (2 * (width + hop) - 1).bit_length())
    table = max(KEYS_OFFSET + (4 << bits), pool_bytes(max(size, STARTS)))
    sizes = [table, 8 * width, 8 * width, 8 * hop, 8 * -(-hop // 2), 4 * (_COUNTERS + 1)]
    return Layout(bits, *np.cumsum(sizes).tolist())


@step
def _row_in(key: int) -> int:
    return (key & _LOW_HALF) >> 1


@step
def _is_new(table: Ints, bits: int, row: int) -> bool:
    """Enters the row in a table that is at most half full."""
    place = (row * _MIXER & _LOW_HALF) >> (ROW_BITS - bits)
    held = cu.compare_swap(table, place, _EMPTY, row)
    while held != _EMPTY and held != row:
        place = (place + 1) & ((1 << bits) - 1)
        held = cu.compare_swap(table, place, _EMPTY, row)
    return held == _EMPTY


@step
def _forget(table: Ints, bits: int, beam: Longs, width: int) -> None:
    """Keeps only the beam's rows. Any other that is met again still falls short of the beam."""
    for i in range(cu.thread(), 1 << bits, cu.threads()):
        table[i] = _EMPTY
    cu.barrier()
    for i in range(cu.thread(), width, cu.threads()):
        if beam[i] != NO_KEY:
            _is_new(table, bits, _row_in(beam[i]))
    cu.barrier()


@step
def _count_below(beam: Longs, width: int, key: int) -> int:
    low, high = 0, width
    while low < high:
        middle = (low + high) >> 1
        if beam[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@step
def _merge(
    beam: Longs, width: int, pending: Longs, count: int, into: Longs, counters: Ints
) -> None:
    for i in range(cu.thread(), width + count, cu.threads()):
        key = beam[i] if i < width else pending[i - width]
        place = i if i < width else _count_below(beam, width, key)
        for j in range(count):
            place += 1 if pending[j] < key else 0
        if place < width:
            into[place] = key
            if not key & EXPANDED:
                cu.fetch_min(counters, _CURSOR, place)


@step
def _walk(
    graph: Graph, codes: Codes, queries: Codes, weights: Weights, layout: Layout, width: int
) -> Longs:
    """Starts from the keys in `pending`, and returns the last beam."""
    table, bits = cu.shared(np.int32, KEYS_OFFSET), layout.table_bits
    beam, spare = cu.shared(np.int64, layout.beam), cu.shared(np.int64, layout.next_beam)
    pending, fresh = cu.shared(np.int64, layout.pending), cu.shared(np.int32, layout.fresh)
    counters = cu.shared(np.int32, layout.counters)
    for i in range(cu.thread(), width, cu.threads()):
        beam[i] = NO_KEY
    if cu.thread() == 0:
        counters[_FRESH] = counters[_PENDING] = 0
    _forget(table, bits, beam, width)
    for i in range(cu.thread(), STARTS, cu.threads()):
        if pending[i] != NO_KEY and _is_new(table, bits, row_of(pending[i])):
            fresh[cu.fetch_add(counters, _FRESH, 1)] = row_of(pending[i])
    seen = 0
    # Thread 0 resets each counter between the barriers at which no thread reads or adds to it.
    while True:
        cu.barrier()
        met, limit = int64(counters[_FRESH]), beam[width - 1]
        if cu.thread() == 0:
            counters[_CURSOR] = width
        for i in range(cu.team(), met, cu.teams()):
            row = int64(fresh[i])
            key = make_key(bound_of(codes, queries, weights, row), 2 * row)
            if cu.lane() == 0 and key < limit:
                pending[cu.fetch_add(counters, _PENDING, 1)] = key
        cu.barrier()
        if cu.thread() == 0:
            counters[_FRESH] = 0
        _merge(beam, width, pending, int64(counters[_PENDING]), spare, counters)
        cu.barrier()
        beam, spare, cursor = spare, beam, int64(counters[_CURSOR])
        if cursor == width:
            return beam
        start = _row_in(beam[cursor]) * graph.degree
        if cu.thread() == 0:
            counters[_PENDING] = 0
            beam[cursor] |= EXPANDED  # The others read only the row of this key meanwhile.
        seen += met
        if seen + graph.degree > 1 << (bits - 1):
            _forget(table, bits, beam, width)
            seen = width
        for i in range(cu.thread(), graph.degree, cu.threads()):
            row = int64(graph.edges[start + i])
            if _is_new(table, bits, row):
                fresh[cu.fetch_add(counters, _FRESH, 1)] = row


@kernel
def walk(
    graph: Graph,
    codes: Codes,
    queries: Codes,
    weights: Weights,
    allowed: Allowed,
    seeds: Longs,
    offered: int,
    layout: Layout,
    width: int,
    size: int,
    kept: Longs,
) -> None:
    """Walks from the best of each query's `offered` seeds, and shortlists the beam's rows."""
    best, pending = smallest_of(seeds, offered, STARTS), cu.shared(np.int64, layout.pending)
    for i in range(cu.thread(), STARTS, cu.threads()):
        pending[i] = best.keys[i]
    cu.barrier()
    beam = _walk(graph, codes, queries, weights, layout, width)
    pool, limit, span = open_pool(size), int64(NO_KEY), PER_THREAD * cu.threads()
    for first in range(0, width, span):
        for i in range(first + cu.thread(), min(first + span, width), cu.threads()):
            row = _row_in(beam[i])
            key = beam[i] >> ROW_BITS << ROW_BITS | row
            is_met = beam[i] != NO_KEY and graph.runs[row] == ALONE
            if is_met and key < limit and is_allowed(allowed, row):
                offer(pool, key)
        limit = end_round(pool, limit, False)
    for i in range(width if graph.run_count else 0):
        run = ALONE if beam[i] == NO_KEY else int64(graph.runs[_row_in(beam[i])])
        if run != ALONE:
            start, stop = graph.run_starts[run], graph.run_starts[run + 1]
            limit = offer_rows(
                pool, limit, codes, queries, weights, allowed, graph.twins, start, stop
            )
    end_round(pool, limit, True)
    write_keys(pool, kept)
