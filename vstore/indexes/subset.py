"""Searches a list of rows: by their stored vectors, or first by their codes in a graph index."""

from typing import Final, NamedTuple

import numpy as np

from vstore.codes.nodes import GROUP, Codes, Target, aim_at_vector, new_target, score_nodes
from vstore.codes.projection import Projection, new_projected, project
from vstore.codes.ranking import rescore_ranked
from vstore.kernels.across import bits, lowest_bit
from vstore.kernels.compiler import kernel, step
from vstore.kernels.distances import Query, exact_key, new_queries, read_query, rescore
from vstore.kernels.finish import REFUSED, finish
from vstore.kernels.lanes import load
from vstore.kernels.pointers import Floats, Ints, Longs, prefetch
from vstore.kernels.rows import Rows, prefetch_bytes
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.topk import NO_KEY, clear_heap, make_key, offer, score_of, sort_heap
from vstore.vectors import Array

NO_NODE: Final = -1
_EXACT_BLOCK: Final = 512
# One block's codes are fetched from memory while the block before is scored.
_CODED_BLOCK: Final = 32
_BLOCK_ROOM: Final = _CODED_BLOCK + GROUP


class RowCodes(NamedTuple):
    codes: Codes
    projection: Projection
    # The node of each row before `covered`; NO_NODE where it has none of its own.
    nodes: Ints
    covered: int


def nodes_by_row(labels: Array, covered: int) -> Array:
    nodes = np.full(covered, NO_NODE, np.int32)
    own = np.flatnonzero((labels >= 0) & (labels < covered))
    nodes[labels[own]] = own
    return nodes


@kernel
def search_vectors(
    rows: Rows, numbers: Ints, size: int, queries: Floats, count: int, k: int, found: Longs
) -> int:
    scratch = open_scratch()
    query = new_queries(scratch, rows, 1)
    best, block = reserve(scratch, np.int64, k), reserve(scratch, np.int64, _EXACT_BLOCK)
    outcome = 0
    for n in range(count):
        if not read_query(queries + n * rows.dim, rows.dim, rows.metric, query):
            outcome = REFUSED
            break
        clear_heap(best, k)
        for start in range(0, size, _EXACT_BLOCK):
            kept = 0
            for i in range(start, min(start + _EXACT_BLOCK, size)):
                block[kept] = numbers[i]
                kept += 0 <= numbers[i] < rows.all_rows
            rescore(rows, query, block, kept, best, k)
        outcome |= finish(rows, query, rows.all_rows, best, k, found + 2 * k * n)
    close_scratch(scratch)
    return outcome


@step
def _fetch_block(
    rows: Rows,
    index: RowCodes,
    query: Query,
    numbers: Ints,
    left: int,
    block: Ints,
    best: Longs,
    k: int,
) -> int:
    """Lists nodes, then their rows, in `block`. Rows without a code are scored at once."""
    kept = 0
    for i in range(min(left, _CODED_BLOCK)):
        row = numbers[i]
        prefetch(index.nodes + numbers[min(i + _CODED_BLOCK, left - 1)])
        node = index.nodes[row] if 0 <= row < index.covered else NO_NODE
        if node != NO_NODE:
            prefetch_bytes(index.codes.data + node * index.codes.size, index.codes.size)
            block[kept], block[_BLOCK_ROOM + kept] = node, row
            kept += 1
        elif 0 <= row < rows.all_rows:
            offer(best, k, exact_key(rows, query, row))
    return kept


@step
def _rank_block(
    codes: Codes, target: Target, block: Ints, count: int, scores: Floats, ranked: Longs, width: int
) -> None:
    score_nodes(codes, target, block, count, scores)
    better = bits(load(scores, _CODED_BLOCK) <= score_of(ranked[0])) & (1 << count) - 1
    while better:
        i = lowest_bit(better)
        better &= better - 1
        offer(ranked, width, make_key(scores[i], block[_BLOCK_ROOM + i]))


@kernel
def search_codes(
    rows: Rows,
    index: RowCodes,
    width: int,
    numbers: Ints,
    size: int,
    queries: Floats,
    count: int,
    k: int,
    found: Longs,
) -> int:
    """Ranks the best `width` rows by their codes, and re-scores as many as may be hits."""
    scratch = open_scratch()
    codes = index.codes
    query, target = new_queries(scratch, rows, 1), new_target(scratch, codes, _CODED_BLOCK)
    projected = new_projected(scratch, index.projection, 4 * codes.size)
    best, ranked = reserve(scratch, np.int64, k), reserve(scratch, np.int64, 2 * width)
    fetched = reserve(scratch, np.int32, 2 * _BLOCK_ROOM)
    fetching = reserve(scratch, np.int32, 2 * _BLOCK_ROOM)
    scores = reserve(scratch, np.float32, _BLOCK_ROOM)
    outcome = 0
    for n in range(count):
        if not read_query(queries + n * rows.dim, rows.dim, rows.metric, query):
            outcome = REFUSED
            break
        project(index.projection, query.working, not codes.by_product, projected)
        aim_at_vector(codes, projected, target)
        clear_heap(best, k)
        clear_heap(ranked, width)
        waiting = 0
        for start in range(0, size + _CODED_BLOCK, _CODED_BLOCK):
            left = size - start
            gathered = _fetch_block(rows, index, query, numbers + start, left, fetching, best, k)
            if waiting:
                _rank_block(codes, target, fetched, waiting, scores, ranked, width)
            fetched, fetching, waiting = fetching, fetched, gathered
        sort_heap(ranked, width)
        held = width
        while held and ranked[held - 1] == NO_KEY:
            held -= 1
        rescore_ranked(rows, query, ranked, held, ranked + width, best, k)
        outcome |= finish(rows, query, rows.all_rows, best, k, found + 2 * k * n)
    close_scratch(scratch)
    return outcome
