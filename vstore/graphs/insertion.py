"""Links new nodes into one layer, a batch at a time.

A batch walks the graph as it stood before the batch, and each node then takes its new edges in
a fixed order. So the result is the same for any number of threads.
"""

from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.nodes import aim_at_node
from vstore.graphs.pruning import choose_edges, new_pruner, prune_edges
from vstore.graphs.walk import Graph, new_walker, walk
from vstore.kernels.compiler import kernel
from vstore.kernels.pointers import Ints, prefetch
from vstore.kernels.scratch import close_scratch, open_scratch
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# Nodes of one batch cannot find each other, so a batch is small beside what is already linked.
_BATCH_SHARE: Final = 1 / 8
_SLICE_WORK: Final = 2**22
_SLICES_PER_THREAD: Final = 4
_LOOKAHEAD: Final = 8


class Linking(NamedTuple):
    width: int  # of the beam that finds candidates
    new_edges: int  # the most that a new node chooses
    degree: int  # the most that a node keeps
    slack: float


@kernel
def _link_forward(
    graph: Graph, rule: Linking, counts: Ints, batch: Ints, starts: Ints, size: int
) -> None:
    scratch = open_scratch()
    walker, pruner = (
        new_walker(scratch, graph, rule.width),
        new_pruner(scratch, graph.codes, rule.width),
    )
    for i in range(size):
        node = batch[i]
        aim_at_node(graph.codes, node, walker.target)
        walk(graph, walker, starts + i, 1, rule.width)
        edges = graph.edges + node * graph.degree
        counts[node] = choose_edges(
            graph.codes, pruner, node, walker.beam, rule.width, rule.slack, edges, rule.new_edges
        )
    close_scratch(scratch)


@kernel
def _link_back(
    graph: Graph, rule: Linking, counts: Ints, batch: Ints, size: int, low: int, high: int
) -> None:
    """Adds the reverse of each of the batch's edges that leads to a node in [low, high)."""
    scratch = open_scratch()
    pruner = new_pruner(scratch, graph.codes, graph.degree)
    for i in range(size):
        source = batch[i]
        prefetch(graph.edges + batch[min(i + _LOOKAHEAD, size - 1)] * graph.degree)
        for j in range(counts[source]):
            node = graph.edges[source * graph.degree + j]
            if low <= node < high:
                edges = graph.edges + node * graph.degree
                edges[counts[node]] = source
                counts[node] += 1
                if counts[node] == graph.degree:
                    counts[node] = prune_edges(
                        graph.codes, pruner, node, rule.slack, edges, graph.degree, rule.degree
                    )
    close_scratch(scratch)


@kernel
def _trim(graph: Graph, rule: Linking, counts: Ints, low: int, high: int) -> None:
    scratch = open_scratch()
    pruner = new_pruner(scratch, graph.codes, graph.degree)
    for node in range(low, high):
        if counts[node] > rule.degree:
            edges = graph.edges + node * graph.degree
            counts[node] = prune_edges(
                graph.codes, pruner, node, rule.slack, edges, counts[node], rule.degree
            )
    close_scratch(scratch)


@dataclass(frozen=True)
class Layer:
    """Nodes [low, high) of a graph whose rows have room for more edges than the rule keeps."""

    graph: Graph
    counts: Array
    rule: Linking
    low: int
    high: int
    workers: Workers

    def link(self, nodes: Array, starts: Array, phase: str) -> None:
        """Links the nodes in the order given, each by a walk from its start."""
        linked, done = self.high - self.low - len(nodes), 0
        while done < len(nodes):
            self.workers.report(phase, done, len(nodes))
            size = max(1, int((linked + done) * _BATCH_SHARE))
            # In node order, one walk finds in the cache what the last one read.
            batch = done + np.argsort(nodes[done : done + size])
            self._link_batch(nodes[batch], starts[batch])
            done += len(batch)
        self.workers.run(
            lambda start, stop: _trim(
                self.graph, self.rule, self.counts, self.low + start, self.low + stop
            ),
            self.high - self.low,
            self._slice_size,
        )
        self.workers.report(phase, done, len(nodes))

    @property
    def _slice_size(self) -> int:
        return 1 + _SLICE_WORK // (max(self.rule.width, self.rule.degree) * self.graph.codes.size)

    def _link_batch(self, batch: Array, starts: Array) -> None:
        shared = self.graph, self.rule, self.counts

        def forward(start: int, stop: int) -> None:
            _link_forward(*shared, batch[start:stop], starts[start:stop], stop - start)

        def back(start: int, stop: int) -> None:
            _link_back(*shared, batch, len(batch), self.low + start, self.low + stop)

        self.workers.run(forward, len(batch), self._slice_size)
        slices = min(1 + len(batch) // self._slice_size, self.workers.threads)
        self.workers.run(back, self.high - self.low, -(-(self.high - self.low) // slices))
