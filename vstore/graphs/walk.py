"""Beam search over a graph of coded nodes: the one walk behind every build and search.

All layers share one numbering, the base layer first. A node's unused edges point to itself.
"""

import os
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.nodes import GROUP, Codes, Target, new_target, score_nodes
from vstore.graphs.beam import EXPANDED, clear_beam, first_unexpanded, insert, new_beam, node_of
from vstore.kernels.across import bits, interleave, lowest_bit
from vstore.kernels.compiler import routine, step
from vstore.kernels.lanes import load, reinterpret, splat, store
from vstore.kernels.pointers import Floats, Ints, Longs, cast
from vstore.kernels.rows import prefetch_bytes
from vstore.kernels.scratch import Scratch, reserve
from vstore.kernels.topk import ROW_BITS, score_order

# Places in the table of seen nodes for each place in the beam, and the table's limits.
_SEEN_PER_PLACE: Final = 64
_FEWEST_SEEN, _MOST_SEEN = 256, 2**20
LAG = int(os.environ.get("LAG", 1))


class Graph(NamedTuple):
    codes: Codes
    edges: Ints
    degree: int
    nodes: int
    base_nodes: int
    # For each node above the base, the same row's node in the layer below.
    below: Ints
    # Where walks start, all in the top layer.
    entries: Ints
    entry_count: int


class Walker(NamedTuple):
    target: Target
    beam: Longs
    # Lossy: a node that it forgets is scored again, and the beam then ignores it.
    seen: Ints
    fresh: Ints  # two lists of nodes, each `room` long
    room: int
    scores: Floats
    keys: Longs


@step
def _seen_size(width: int) -> int:
    size = _FEWEST_SEEN
    while size < min(width * _SEEN_PER_PLACE, _MOST_SEEN):
        size *= 2
    return size


@step
def new_walker(scratch: Scratch, graph: Graph, width: int) -> Walker:
    room = (max(graph.degree, graph.entry_count) + GROUP) & -GROUP
    return Walker(
        new_target(scratch, graph.codes, max(room, width)),
        new_beam(scratch, width),
        reserve(scratch, np.int32, _seen_size(width)),
        reserve(scratch, np.int32, 2 * room),
        room,
        reserve(scratch, np.float32, room),
        reserve(scratch, np.int64, GROUP),
    )


@step
def _gather_unseen(
    graph: Graph, nodes: Ints, count: int, seen: Ints, mask: int, fresh: Ints
) -> int:
    kept, last = 0, np.uint32(graph.nodes - 1)
    for i in range(count):
        # The bound keeps a damaged edge from becoming a wild address.
        node = np.int32(min(np.uint32(nodes[i]), last))
        fresh[kept] = node
        kept += seen[node & mask] != node
        seen[node & mask] = node
    for i in range(kept):
        prefetch_bytes(graph.codes.data + fresh[i] * graph.codes.size, graph.codes.size)
    return kept


@step
def _score_into_beam(graph: Graph, walker: Walker, width: int, nodes: Ints, count: int) -> int:
    """Returns a place in the beam no later than that of any node it added."""
    beam, earliest = walker.beam, width
    score_nodes(graph.codes, walker.target, nodes, count, walker.scores)
    for i in range(0, count, GROUP):
        orders = score_order(load(walker.scores + i, GROUP))
        better = bits(orders <= beam[width - 1] >> ROW_BITS) & (1 << min(count - i, GROUP)) - 1
        store(walker.keys, reinterpret(interleave(load(nodes + i, GROUP) << 1, orders), np.int64))
        while better:
            key = walker.keys[lowest_bit(better)]
            better &= better - 1
            prefetch_bytes(
                cast(graph.edges + node_of(key) * graph.degree, np.uint8), 4 * graph.degree
            )
            earliest = min(earliest, insert(beam, width, key))
    return earliest


@routine
def walk(graph: Graph, walker: Walker, starts: Ints, start_count: int, width: int) -> None:
    """Fills the beam with the `width` best nodes that it can reach from the starts."""
    beam, seen, mask = walker.beam, walker.seen, _seen_size(width) - 1
    for at in range(0, mask, GROUP):
        store(seen + at, splat(-1, np.int32, GROUP))
    fetched, fetching = walker.fresh, walker.fresh + walker.room
    waiting = _gather_unseen(graph, starts, start_count, seen, mask, fetched)
    clear_beam(beam, width)
    cursor = width
    while waiting or cursor < width:
        # The next node's neighbours are fetched from memory while the last one's are scored.
        gathered = 0
        if cursor < width and (waiting == 0 or (LAG and width > 1)):
            edges = graph.edges + node_of(beam[cursor]) * graph.degree
            beam[cursor] |= EXPANDED
            gathered = _gather_unseen(graph, edges, graph.degree, seen, mask, fetching)
        cursor = min(cursor, _score_into_beam(graph, walker, width, fetched, waiting))
        cursor = first_unexpanded(beam, width, cursor)
        fetched, fetching, waiting = fetching, fetched, gathered


@step
def descend(graph: Graph, walker: Walker, floor: int) -> int:
    """Walks greedily down from the entries, through the layers of nodes numbered `floor` and up.

    Returns the node that it arrives at in the layer under those.
    """
    walk(graph, walker, graph.entries, graph.entry_count, 1)
    node = node_of(walker.beam[0])
    while floor <= node < graph.nodes:
        # Each step down lowers the number, even in a damaged file.
        node = min(graph.below[node - graph.base_nodes], node - 1)
        if node >= floor:
            walker.fresh[walker.room] = node
            walk(graph, walker, walker.fresh + walker.room, 1, 1)
            node = min(node_of(walker.beam[0]), graph.nodes - 1)
    return node
