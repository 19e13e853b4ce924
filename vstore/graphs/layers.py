"""Builds a layered graph from the top down.

Each layer holds a random share of the one below. Its nodes are numbered by the node above that
is nearest to them, so that neighbours in space are neighbours in memory.
"""

from dataclasses import dataclass
from typing import Final

import numpy as np

from vstore.codes.nodes import FLOAT_BITS, Codes, aim_at_node
from vstore.graphs.beam import node_of
from vstore.graphs.detours import link_by_detours
from vstore.graphs.heritage import Heritage
from vstore.graphs.linking import Layer
from vstore.graphs.reach import mend
from vstore.graphs.shapes import Shape
from vstore.graphs.walk import Graph, new_walker, walk_down
from vstore.kernels.compiler import kernel
from vstore.kernels.pointers import Ints
from vstore.kernels.rows import prefetch_bytes
from vstore.kernels.scratch import aligned_copy, aligned_zeros, close_scratch, open_scratch
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# Up to this many nodes are quicker to score outright than to walk.
_ENTRIES: Final = 32
# While building, a node holds this many times its degree before it is pruned again.
_ROOM: Final = 1.5
_SLICE_BYTES: Final = 2**19


@dataclass(frozen=True)
class Layers:
    # On the codes that were given; a base node's label is the number of its code.
    graph: Graph
    upper_layers: int
    base_nodes: int
    # The number of each node's code.
    members: Array


@kernel
def _find_nearest(
    graph: Graph, steps: int, codes: Codes, members: Ints, count: int, nearest: Ints
) -> None:
    scratch = open_scratch()
    walker = new_walker(scratch, graph, 1)
    for i in range(count):
        prefetch_bytes(codes.data + members[min(i + 1, count - 1)] * codes.size, codes.size)
        aim_at_node(codes, members[i], walker.target)
        walk_down(graph, walker, steps, 1)
        nearest[i] = node_of(walker.beam[0])
    close_scratch(scratch)


class _Builder:
    """Layer l holds the first sizes[l] of the shuffled codes; the last layer holds one."""

    def __init__(self, codes: Codes, rows: Array, shape: Shape, workers: Workers) -> None:
        self.codes, self.shape, self.workers = codes, shape, workers
        self.sizes = [len(codes.data)]
        while self.sizes[-1] > 1:
            self.sizes.append(-(-self.sizes[-1] // shape.thinning))
        self.firsts = np.cumsum([0, *self.sizes]).tolist()
        nodes, room = self.firsts[-1], int(_ROOM * shape.base.degree)
        # A row always draws the same lot, so a graph keeps its upper layers, and with them its
        # measured recall, when it takes in a few more rows.
        lots = np.random.default_rng(shape.seed).random(rows.max() + 1)
        self.shuffled = np.argsort(lots[rows]).astype(np.int32)
        self.members = np.full(nodes, self.shuffled[0], np.int32)
        self.counts = np.zeros(nodes, np.int32)
        edges = aligned_zeros((nodes, room), np.int32)
        edges[:] = np.arange(nodes, dtype=np.int32)[:, None]
        placed = codes._replace(data=aligned_zeros((nodes, codes.size), np.uint8))
        placed.data[-1] = codes.data[self.shuffled[0]]
        top = np.array([nodes - 1], np.int32)
        self.graph = Graph(placed, edges, room, nodes, self.members.copy(), top, 1, shape.thinning)
        # For each layer, the nodes of its members in shuffled order.
        self.nodes = {len(self.sizes) - 1: top}

    def add_layer(self, level: int, heritage: Heritage | None) -> None:
        graph, (low, high, top) = self.graph, self.firsts[level : level + 3]
        members, inherited = self.shuffled[: self.sizes[level]], self.sizes[level + 1]
        above = self._nearest_above(members, level)
        above[:inherited] = self.nodes[level + 1]
        order = np.argsort(above, kind="stable")
        nodes = self.nodes[level] = np.empty(len(members), np.int32)
        nodes[order] = np.arange(low, high)
        self.members[low:high] = graph.below[low:high] = members[order]
        placed = graph.codes.data[low:high]
        np.take(self.codes.data, members[order], axis=0, out=placed, mode="clip")
        # The nodes that are also in the layer above start with the edges they have there.
        graph.below[above[:inherited]] = nodes[:inherited]
        graph.edges[graph.below[high:top]] = graph.below[graph.edges[high:top]]
        self.counts[graph.below[high:top]] = self.counts[high:top]
        rule = self.shape.upper if level else self.shape.base
        layer = Layer(graph, self.counts, rule, low, high, self.workers, "" if level else "linking")
        if heritage:
            settled = heritage.take(members[order]).hand_on(graph, self.counts, self.workers)
            # They may all lie in one new region, where the settled nodes are no help.
            pending = np.flatnonzero(~settled[nodes])
            layer.insert(nodes[pending], graph.below[above[pending]], 0)
        elif level == 0 and self.shape.by_detours:
            starts = graph.below[above[inherited:]]
            link_by_detours(layer, self.shape.probes, nodes[inherited:], starts)
        elif level == 0 and self.shape.probes and self.codes.bits != FLOAT_BITS:
            layer.link_all(self.shape.probes)
        else:
            layer.insert(nodes[inherited:], graph.below[above[inherited:]], inherited)
        for _ in range(0 if level else self.shape.passes - 1):
            layer.relink()

    def _nearest_above(self, members: Array, level: int) -> Array:
        above, steps = np.empty(len(members), np.int32), len(self.sizes) - level - 2

        def find(start: int, stop: int) -> None:
            some = members[start:stop]
            _find_nearest(self.graph, steps, self.codes, some, len(some), above[start:stop])

        self.workers.run(find, len(members), 1 + _SLICE_BYTES // self.codes.size)
        return above

    def finish(self) -> Layers:
        top = min(self.shape.max_level, sum(size > _ENTRIES for size in self.sizes[1:]))
        nodes, degree = self.firsts[top + 1], self.shape.base.degree
        sources = entries = self.nodes[top][:_ENTRIES].copy()
        graph = self.graph._replace(
            edges=aligned_copy(self.graph.edges[:nodes, :degree]),
            degree=degree,
            nodes=nodes,
            below=self.graph.below[:nodes],
            entries=entries,
            entry_count=len(entries),
        )
        for level in reversed(range(top + 1)):
            low, high = self.firsts[level : level + 2]
            mend(graph, top - level, low, high, sources, self.workers)
            sources = graph.below[low:high]
        return Layers(graph, top, self.sizes[0], self.members[:nodes])


def build_layers(
    codes: Codes, rows: Array, shape: Shape, workers: Workers, heritage: Heritage | None
) -> Layers:
    """Links one or more codes of 8 or 32 bits, each standing for a row, by squared distance."""
    builder = _Builder(codes, rows, shape, workers)
    for level in reversed(range(len(builder.sizes) - 1)):
        builder.add_layer(level, None if level else heritage)
    return builder.finish()
