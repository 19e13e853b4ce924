"""Searches a built graph: walk on the codes, then re-score the beam's best from stored vectors."""

from typing import NamedTuple

import numpy as np

from vstore.codes.nodes import aim_at_vector
from vstore.codes.projection import Projection, new_projected, project
from vstore.codes.ranking import rescore_ranked
from vstore.graphs.beam import node_of
from vstore.graphs.scouting import scout_and_walk
from vstore.graphs.strays import Strays, offer_strays
from vstore.graphs.walk import Graph, new_walker, walk_down
from vstore.kernels.compiler import kernel, step
from vstore.kernels.distances import Query, exact_key, new_queries, read_query
from vstore.kernels.finish import REFUSED, finish
from vstore.kernels.pointers import Floats, Ints, Longs
from vstore.kernels.rows import Rows, is_allowed
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.topk import ROW_BITS, clear_heap, offer
from vstore.kernels.turns import TURN, give_turn, take_turn


class GraphIndex(NamedTuple):
    graph: Graph
    upper_layers: int
    scouts: bool
    projection: Projection
    strays: Strays
    # Each base node's row; or, where rows share a code, -1 less the first's place in `twins`.
    labels: Ints
    base_nodes: int
    # Runs of rows that share a node. The last row of a run is stored as -1 less its number.
    twins: Ints
    twin_count: int
    covered: int
    turn: Longs = TURN


@step
def _offer_twins(
    rows: Rows, index: GraphIndex, query: Query, place: int, best: Longs, k: int
) -> None:
    for i in range(place, index.twin_count):
        row = max(index.twins[i], ~index.twins[i])
        if is_allowed(rows, row):
            offer(best, k, exact_key(rows, query, row))
        if index.twins[i] < 0:
            break


@step
def _rank_rows(
    rows: Rows, index: GraphIndex, query: Query, beam: Longs, width: int, best: Longs, k: int
) -> int:
    """Turns the beam into the keys of its allowed rows, and returns how many there are."""
    count = 0
    for i in range(width):
        key = beam[i]
        if node_of(key) >= index.base_nodes:
            continue
        row = index.labels[node_of(key)]
        if row < 0:
            _offer_twins(rows, index, query, ~row, best, k)
        elif is_allowed(rows, row):
            beam[count] = key >> ROW_BITS << ROW_BITS | row
            count += 1
    return count


@kernel
def search(
    rows: Rows, index: GraphIndex, queries: Floats, count: int, k: int, width: int, found: Longs
) -> int:
    give_turn(index.turn)
    scratch = open_scratch()
    graph, codes = index.graph, index.graph.codes
    query, walker = new_queries(scratch, rows, 1), new_walker(scratch, graph, width)
    projected = new_projected(scratch, index.projection, 2 * codes.size)
    best, ranked = reserve(scratch, np.int64, k), reserve(scratch, np.int64, width)
    outcome = 0
    for i in range(count):
        if not read_query(queries + i * rows.dim, rows.dim, rows.metric, query):
            outcome = REFUSED
            break
        project(index.projection, query.working, not codes.by_product, projected)
        aim_at_vector(codes, projected, walker.target)
        # Only the entries are sure to lead to every node, as the widest walks need.
        if index.scouts and 2 * width < index.base_nodes:
            scout_and_walk(graph, walker, index.upper_layers, width)
        else:
            walk_down(graph, walker, index.upper_layers, width)
        offer_strays(graph, index.strays, walker, width)
        clear_heap(best, k)
        held = _rank_rows(rows, index, query, walker.beam, width, best, k)
        rescore_ranked(rows, query, walker.beam, held, ranked, best, k)
        outcome |= finish(rows, query, index.covered, best, k, found + 2 * k * i)
    close_scratch(scratch)
    take_turn(index.turn)
    return outcome
