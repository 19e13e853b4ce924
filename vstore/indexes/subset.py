"""Searches a list of rows: by their stored vectors, or first by their codes in a graph index."""

from typing import Final, NamedTuple

import numpy as np

from vstore.codes.nodes import (
    GROUP,
    Codes,
    Target,
    aim_at_vector,
    new_target,
    score_nodes,
)
from vstore.codes.projection import Projection, new_projected, project
from vstore.codes.ranking import rescore_ranked
from vstore.graphs.beam import clear_beam, insert, new_beam, node_of
from vstore.kernels.across import bits, lowest_bit
from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.distances import Query, new_queries, read_query, rescore
from vstore.kernels.finish import REFUSED, SHORT, SHORT_MARK, finish
from vstore.kernels.lanes import load
from vstore.kernels.pointers import Floats, Ints, Longs
from vstore.kernels.rows import Rows, prefetch_bytes
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.topk import NO_KEY, ROW_BITS, clear_heap, make_key, score_of
from vstore.vectors import Array

NO_NODE: Final = -1
_EXACT_BLOCK: Final = 512
_CODED_BLOCK: Final = 32
# Codes are fetched from memory this many places before they are scored.
_LOOKAHEAD: Final = 32


class RowCodes(NamedTuple):
    codes: Codes
    projection: Projection
    labels: Ints
    # The node of each row before `covered`; NO_NODE where it has none of its own.
    nodes: Ints
    covered: int


def nodes_by_row(labels: Array, covered: int) -> Array:
    nodes = np.full(covered, NO_NODE, np.int32)
    own = np.flatnonzero((labels >= 0) & (labels < covered))
    nodes[labels[own]] = own
    return nodes


@kernel
def to_nodes(index: RowCodes, numbers: Ints, size: int, members: Ints) -> int:
    """Writes the rows' nodes and then the rows that have none. Returns how many have one."""
    coded, others = 0, size
    for i in range(size):
        node = index.nodes[numbers[i]] if 0 <= numbers[i] < index.covered else NO_NODE
        if node == NO_NODE:
            others -= 1
            members[others] = numbers[i]
        else:
            members[coded] = node
            coded += 1
    return coded


@routine
def _offer_rows(
    rows: Rows, query: Query, numbers: Ints, size: int, block: Longs, best: Longs, k: int
) -> None:
    for start in range(0, size, _EXACT_BLOCK):
        kept = 0
        for i in range(start, min(start + _EXACT_BLOCK, size)):
            block[kept] = numbers[i]
            kept += 0 <= numbers[i] < rows.all_rows
        rescore(rows, query, block, kept, best, k)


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
        _offer_rows(rows, query, numbers, size, block, best, k)
        outcome |= finish(rows, query, rows.all_rows, best, k, found + 2 * k * n)
    close_scratch(scratch)
    return outcome


@step
def _rank_nodes(
    codes: Codes,
    target: Target,
    nodes: Ints,
    size: int,
    block: Ints,
    scores: Floats,
    ranked: Longs,
    width: int,
) -> None:
    clear_beam(ranked, width)
    for start in range(0, size, _CODED_BLOCK):
        count = min(size - start, _CODED_BLOCK)
        for i in range(count):
            block[i] = nodes[start + i]
            later = nodes[min(start + i + _LOOKAHEAD, size - 1)]
            prefetch_bytes(codes.data + later * codes.size, codes.size)
        score_nodes(codes, target, block, count, scores)
        better = bits(load(scores, _CODED_BLOCK) <= score_of(ranked[width - 1])) & (1 << count) - 1
        while better:
            i = lowest_bit(better)
            better &= better - 1
            insert(ranked, width, make_key(scores[i], block[i] << 1))


@kernel
def search_codes(
    rows: Rows,
    index: RowCodes,
    members: Ints,
    coded: int,
    size: int,
    width: int,
    queries: Floats,
    count: int,
    k: int,
    found: Longs,
) -> int:
    """Ranks the best `width` nodes by their codes, and re-scores as many as may be hits.

    A query is SHORT if that is all of them, for then the codes cannot tell the rows apart.
    """
    scratch = open_scratch()
    codes = index.codes
    query, target = new_queries(scratch, rows, 1), new_target(scratch, codes, _CODED_BLOCK)
    projected = new_projected(scratch, index.projection, 2 * codes.size)
    best, ranked = reserve(scratch, np.int64, k), new_beam(scratch, width)
    spare = reserve(scratch, np.int64, max(width, _EXACT_BLOCK))
    block = reserve(scratch, np.int32, _CODED_BLOCK + GROUP)
    scores = reserve(scratch, np.float32, _CODED_BLOCK + GROUP)
    outcome = 0
    for n in range(count):
        if not read_query(queries + n * rows.dim, rows.dim, rows.metric, query):
            outcome = REFUSED
            break
        project(index.projection, query.working, not codes.by_product, projected)
        aim_at_vector(codes, projected, target)
        _rank_nodes(codes, target, members, coded, block, scores, ranked, width)
        held = 0
        while held < width and ranked[held] != NO_KEY:
            ranked[held] = (
                ranked[held] >> ROW_BITS << ROW_BITS | index.labels[node_of(ranked[held])]
            )
            held += 1
        clear_heap(best, k)
        _offer_rows(rows, query, members + coded, size - coded, spare, best, k)
        spare[width - 1] = NO_KEY
        rescore_ranked(rows, query, ranked, held, spare, best, k)
        outcome |= finish(rows, query, rows.all_rows, best, k, found + 2 * k * n)
        if spare[width - 1] != NO_KEY:
            found[2 * k * n + k] = SHORT_MARK
            outcome |= SHORT
    close_scratch(scratch)
    return outcome
