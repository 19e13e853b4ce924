"""Builds a layered graph from the top down.

Each layer holds a random share of the one below. Its nodes are numbered by the node above that
is nearest to them, so that neighbours in space are neighbours in memory.
"""

from dataclasses import dataclass
from typing import Final

import numpy as np

from vstore.codes.nodes import Codes, aim_at_node
from vstore.graphs.insertion import Layer, Linking
from vstore.graphs.reach import mend
from vstore.graphs.walk import Graph, descend, new_walker
from vstore.kernels.compiler import kernel
from vstore.kernels.pointers import Ints
from vstore.kernels.scratch import aligned_copy, aligned_zeros, close_scratch, open_scratch
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# Up to this many nodes are quicker to score outright than to walk.
ENTRIES: Final = 32
# While building, a node holds this many times its degree before it is pruned again.
_ROOM: Final = 1.5
_SLICE_BYTES: Final = 2**19


@dataclass(frozen=True)
class Layers:
    # Which of the given codes each node stands for.
    members: Array
    edges: Array
    below: Array
    entries: Array
    # The base node from which every other can be reached.
    root: int


@kernel
def _find_starts(
    graph: Graph, codes: Codes, members: Ints, count: int, floor: int, starts: Ints
) -> None:
    scratch = open_scratch()
    walker = new_walker(scratch, graph, 1)
    for i in range(count):
        aim_at_node(codes, members[i], walker.target)
        starts[i] = descend(graph, walker, floor)
    close_scratch(scratch)


class _Builder:
    def __init__(
        self, codes: Codes, shuffled: Array, sizes: list[int], room: int, workers: Workers
    ) -> None:
        """Layer l holds the first sizes[l] of the shuffled codes; the last layer holds one."""
        self.codes, self.shuffled, self.sizes, self.workers = codes, shuffled, sizes, workers
        self.firsts = np.cumsum([0, *sizes]).tolist()
        nodes = self.firsts[-1]
        self.members = np.full(nodes, shuffled[0], np.int32)
        self.counts = np.zeros(nodes, np.int32)
        edges = aligned_zeros((nodes, room), np.int32)
        edges[:] = np.arange(nodes, dtype=np.int32)[:, None]
        data = aligned_zeros((nodes, codes.size), np.uint8)
        data[-1] = codes.data[shuffled[0]]
        below = np.zeros(nodes - sizes[0], np.int32)
        top = np.array([nodes - 1], np.int32)
        self.graph = Graph(codes._replace(data=data), edges, room, nodes, sizes[0], below, top, 1)
        # For each layer, the nodes of its members in shuffled order.
        self.nodes = {len(sizes) - 1: top}

    def add_layer(self, level: int, rule: Linking) -> None:
        graph, (low, high, top) = self.graph, self.firsts[level : level + 3]
        members, inherited = self.shuffled[: self.sizes[level]], self.sizes[level + 1]
        above = self._nearest_above(members, high, top)
        above[:inherited] = self.nodes[level + 1]
        order = np.argsort(above, kind="stable")
        nodes = self.nodes[level] = np.empty(len(members), np.int32)
        nodes[order] = np.arange(low, high)
        self.members[low:high] = members[order]
        np.take(
            self.codes.data, members[order], axis=0, out=graph.codes.data[low:high], mode="clip"
        )
        # The nodes that are also in the layer above start with the edges they have there.
        below = graph.below[high - graph.base_nodes : top - graph.base_nodes]
        below[above[:inherited] - high] = nodes[:inherited]
        graph.edges[below] = below[graph.edges[high:top] - high]
        self.counts[below] = self.counts[high:top]
        layer = Layer(graph, self.counts, rule, low, high, self.workers)
        layer.link(nodes[inherited:], below[above[inherited:] - high], "" if level else "linking")

    def _nearest_above(self, members: Array, low: int, high: int) -> Array:
        above = np.empty(len(members), np.int32)
        # Stepping down from the lowest finished layer, for now, leads to the node's own number,
        # less that layer's size.
        offset = high - low
        self.graph.below[low - self.sizes[0] : high - self.sizes[0]] = np.arange(low, high) - offset

        def find(start: int, stop: int) -> None:
            _find_starts(
                self.graph, self.codes, members[start:stop], stop - start, low, above[start:stop]
            )

        self.workers.run(find, len(members), 1 + _SLICE_BYTES // self.codes.size)
        return above + offset


def build_layers(
    codes: Codes,
    base: Linking,
    upper: Linking,
    thinning: int,
    max_level: int,
    seed: int,
    workers: Workers,
) -> Layers:
    """Each layer has one node in `thinning` of the one below. Those above `max_level` only help build."""
    count = len(codes.data)
    sizes = [count]
    while sizes[-1] > 1:
        sizes.append(-(-sizes[-1] // thinning))
    shuffled = np.random.default_rng(seed).permutation(count).astype(np.int32)
    builder = _Builder(codes, shuffled, sizes, int(_ROOM * base.degree), workers)
    for level in reversed(range(len(sizes) - 1)):
        builder.add_layer(level, upper if level else base)
    top = min(max_level, sum(size > ENTRIES for size in sizes[1:]))
    nodes = builder.firsts[top + 1]
    edges = aligned_copy(builder.graph.edges[:nodes, : base.degree])
    roots = builder.nodes[0][:1]
    mend(builder.graph._replace(edges=edges, degree=base.degree, entries=roots), workers)
    below = builder.graph.below[: nodes - count].copy()
    return Layers(
        builder.members[:nodes], edges, below, builder.nodes[top][:ENTRIES].copy(), int(roots[0])
    )
