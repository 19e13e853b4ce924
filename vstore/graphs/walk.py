"""Beam search over a graph of coded nodes: the one walk behind every build and search.

All layers share one numbering, the base layer first. A node's unused edges point to itself.
"""

from typing import Final, NamedTuple

import numpy as np

from vstore.codes.nodes import GROUP, Codes, Target, new_target, score_nodes
from vstore.graphs.beam import EXPANDED, clear_beam, first_unexpanded, insert, new_beam, node_of
from vstore.kernels.across import bits, lowest_bit
from vstore.kernels.compiler import routine, step
from vstore.kernels.cpu import CACHE_LINE
from vstore.kernels.lanes import Lanes, load, load_each, load_first, reinterpret, splat, store
from vstore.kernels.pointers import Bytes, Floats, Ints, Longs, cast, prefetch
from vstore.kernels.rows import prefetch_bytes
from vstore.kernels.scratch import Scratch, reserve
from vstore.kernels.topk import ROW_BITS, score_order

# Places in the table of seen nodes for each place in the beam, and the table's limits.
_SEEN_PER_PLACE: Final = 64
_FEWEST_SEEN, _MOST_SEEN = 256, 2**20


class Graph(NamedTuple):
    codes: Codes
    edges: Ints
    degree: int
    nodes: int
    # What each node stands for: the same row's node in the layer below, or in the base its label.
    below: Ints
    # Where walks start, all in the top layer.
    entries: Ints
    entry_count: int
    # Each layer has one node for about this many in the layer below.
    thinning: int


class Walker(NamedTuple):
    target: Target
    beam: Longs
    starts: Ints
    # Lossy: a node that it forgets is scored again, and the beam then ignores it.
    seen: Ints
    fresh: Ints  # two lists of nodes, each `room` long
    room: int
    scores: Floats
    orders: Ints


@step
def _edges_from(nodes: Ints, left: int) -> Lanes:
    return load(nodes, GROUP) if left >= GROUP else load_first(nodes, GROUP, left)


@step
def _first_lanes(left: int) -> int:
    return (1 << min(left, GROUP)) - 1


@step
def leads_to(graph: Graph, source: int, node: int) -> bool:
    edges, found = graph.edges + source * graph.degree, 0
    for at in range(0, graph.degree, GROUP):
        left = graph.degree - at
        found |= bits(_edges_from(edges + at, left) == node) & _first_lanes(left)
    return found != 0


@step
def _prefetch_lines(start: Bytes, size: int) -> None:
    """Needs no loop for the one or two lines that most codes and rows of edges take."""
    prefetch(start)
    prefetch(start + (size - 1))
    if size > 2 * CACHE_LINE:
        prefetch_bytes(start + CACHE_LINE, size - 2 * CACHE_LINE)


@step
def _prefetch_node(graph: Graph, node: int) -> None:
    """What expanding it, and then leaving its layer, will read."""
    _prefetch_lines(cast(graph.edges + node * graph.degree, np.uint8), 4 * graph.degree)
    prefetch(graph.below + node)


@step
def _seen_size(width: int) -> int:
    size = _FEWEST_SEEN
    while size < min(width * _SEEN_PER_PLACE, _MOST_SEEN):
        size *= 2
    return size


@step
def _upper_width(graph: Graph, width: int) -> int:
    """Growing with the width lets more effort leave a cluster that has no edges out."""
    return 1 + width // graph.thinning


@step
def new_walker(scratch: Scratch, graph: Graph, width: int) -> Walker:
    room = max(graph.degree, graph.entry_count, _upper_width(graph, width), GROUP) + GROUP
    return Walker(
        new_target(scratch, graph.codes, room),
        new_beam(scratch, width),
        reserve(scratch, np.int32, room),
        reserve(scratch, np.int32, _seen_size(width)),
        reserve(scratch, np.int32, 2 * room),
        room,
        reserve(scratch, np.float32, room),
        reserve(scratch, np.int32, GROUP),
    )


@step
def _gather_unseen(
    graph: Graph, nodes: Ints, count: int, seen: Ints, mask: int, fresh: Ints
) -> int:
    """Lists the nodes that are new to this walk, and starts fetching their codes."""
    kept, first = 0, 0
    while first < count:
        some = _edges_from(nodes + first, count - first)
        # The bound keeps a damaged edge from becoming a wild address.
        sound = bits(reinterpret(some, np.uint32) < graph.nodes) & _first_lanes(count - first)
        unseen = sound & ~bits(load_each(seen, some & mask) == some)
        while unseen:
            node = nodes[first + lowest_bit(unseen)]
            unseen &= unseen - 1
            _prefetch_lines(graph.codes.data + node * graph.codes.size, graph.codes.size)
            seen[node & mask] = fresh[kept] = node
            kept += 1
        first += GROUP
    return kept


@step
def _score_into_beam(graph: Graph, walker: Walker, width: int, nodes: Ints, count: int) -> int:
    """Returns a place in the beam no later than that of any node it added."""
    beam, earliest, first = walker.beam, width, 0
    score_nodes(graph.codes, walker.target, nodes, count, walker.scores)
    while first < count:
        orders = score_order(load(walker.scores + first, GROUP))
        better = bits(orders <= beam[width - 1] >> ROW_BITS) & _first_lanes(count - first)
        store(walker.orders, orders)
        while better:
            lane = lowest_bit(better)
            better &= better - 1
            node = nodes[first + lane]
            key = walker.orders[lane] << ROW_BITS | 2 * node
            # The lanes before it may have raised the bar.
            if key < beam[width - 1]:
                _prefetch_node(graph, node)
                earliest = min(earliest, insert(beam, width, key))
        first += GROUP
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
        if cursor < width and (waiting == 0 or width > 1):
            node = node_of(beam[cursor])
            beam[cursor] |= EXPANDED
            edges = graph.edges + node * graph.degree
            gathered = _gather_unseen(graph, edges, graph.degree, seen, mask, fetching)
        cursor = min(cursor, _score_into_beam(graph, walker, width, fetched, waiting))
        cursor = first_unexpanded(beam, width, cursor)
        fetched, fetching, waiting = fetching, fetched, gathered


@routine
def offer_nodes(graph: Graph, walker: Walker, nodes: Ints, count: int, width: int) -> None:
    """Adds up to a GROUP of nodes to a finished walk's beam, where they belong."""
    kept = _gather_unseen(graph, nodes, count, walker.seen, _seen_size(width) - 1, walker.fresh)
    _score_into_beam(graph, walker, width, walker.fresh, kept)


@step
def walk_down(graph: Graph, walker: Walker, steps: int, width: int) -> None:
    """Walks from the entries down to the layer `steps` below the top, and through that one."""
    starts, count = graph.entries, graph.entry_count
    for left in range(steps, -1, -1):
        layer_width = min(_upper_width(graph, width), width) if left else width
        walk(graph, walker, starts, count, layer_width)
        starts, count = walker.starts, 0
        for i in range(layer_width if left else 0):
            if node_of(walker.beam[i]) < graph.nodes:
                starts[count] = graph.below[node_of(walker.beam[i])]
                _prefetch_node(graph, starts[count])
                count += 1
