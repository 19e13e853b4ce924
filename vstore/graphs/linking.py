"""Gives one layer its edges: each node chooses among its candidates, and is then linked back.

Candidates come from a walk (insertion) or from the cells around a node. Either way, a batch
chooses on the graph as it stood before the batch, and each node takes its reverse edges in a
fixed order. So the result is the same for any number of threads.
"""

from dataclasses import dataclass
from typing import Final

import numpy as np

from vstore.codes.nodes import aim_at_node
from vstore.graphs.beam import beam_room
from vstore.graphs.cells import Cells
from vstore.graphs.pruning import Pruner, choose_edges, new_pruner, prune_edges
from vstore.graphs.shapes import Linking
from vstore.graphs.walk import Graph, leads_to, new_walker, walk
from vstore.kernels.compiler import kernel, step
from vstore.kernels.pointers import Ints, Longs
from vstore.kernels.scratch import close_scratch, open_scratch
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# Nodes of one batch cannot find each other, so a batch is small beside what is already linked.
_BATCH_SHARE: Final = 1 / 8
# A hub is near all of a node's candidates, and would stand in for every one. So a node left with
# under one in this many of its edges chooses again, with more slack.
_FEWEST_EDGES_SHARE: Final = 8
_LOOSENING, _MOST_SLACK = 1.2, 2.4
_SLICE_WORK: Final = 2**22
# Reverse edges are added for this many slices' nodes at a time, which keeps Ctrl-C prompt.
_BACK_SLICES: Final = 64
# Threads share out the nodes in runs of two to this power, so that they write to different lines.
_SHARE_BITS: Final = 6


@step
def _choose(graph: Graph, rule: Linking, pruner: Pruner, node: int, beam: Longs) -> int:
    edges = graph.edges + node * graph.degree
    count, slack, codes = 0, rule.slack, graph.codes
    while count <= (rule.degree - 1) // _FEWEST_EDGES_SHARE and slack < _MOST_SLACK:
        count = choose_edges(codes, pruner, node, beam, rule.width, slack, edges, rule.new_edges)
        slack *= _LOOSENING
    for j in range(count, graph.degree):
        edges[j] = node
    return count


@step
def _prune(graph: Graph, rule: Linking, pruner: Pruner, node: int, count: int) -> int:
    edges = graph.edges + node * graph.degree
    return prune_edges(graph.codes, pruner, node, rule.slack, edges, count, rule.degree)


@kernel
def _choose_by_walking(
    walked: Graph, graph: Graph, rule: Linking, counts: Ints, batch: Ints, size: int, starts: Ints
) -> None:
    scratch = open_scratch()
    walker = new_walker(scratch, graph, rule.width)
    pruner = new_pruner(scratch, graph.codes, rule.width)
    for i in range(size):
        aim_at_node(graph.codes, batch[i], walker.target)
        walk(walked, walker, starts + i, 1, rule.width)
        counts[batch[i]] = _choose(graph, rule, pruner, batch[i], walker.beam)
    close_scratch(scratch)


@kernel
def _choose_from_beams(
    graph: Graph, rule: Linking, counts: Ints, batch: Ints, size: int, beams: Longs
) -> None:
    scratch = open_scratch()
    pruner = new_pruner(scratch, graph.codes, rule.width)
    for i in range(size):
        beam = beams + i * beam_room(rule.width)
        counts[batch[i]] = _choose(graph, rule, pruner, batch[i], beam)
    close_scratch(scratch)


@kernel
def _link_back(
    graph: Graph,
    rule: Linking,
    counts: Ints,
    batch: Ints,
    chosen: Ints,
    size: int,
    share: int,
    shares: int,
) -> None:
    """Reverses those of the batch's chosen edges that lead into one share of the nodes."""
    scratch = open_scratch()
    pruner = new_pruner(scratch, graph.codes, graph.degree)
    for i in range(size):
        source = batch[i]
        for j in range(rule.new_edges):
            node = chosen[i * rule.new_edges + j]
            mine = (node >> _SHARE_BITS) & (shares - 1) == share
            if mine and node != source and not leads_to(graph, node, source):
                graph.edges[node * graph.degree + counts[node]] = source
                counts[node] += 1
                if counts[node] == graph.degree:
                    counts[node] = _prune(graph, rule, pruner, node, graph.degree)
    close_scratch(scratch)


@kernel
def _trim(graph: Graph, rule: Linking, counts: Ints, low: int, high: int) -> None:
    scratch = open_scratch()
    pruner = new_pruner(scratch, graph.codes, graph.degree)
    for node in range(low, high):
        if counts[node] > rule.degree:
            counts[node] = _prune(graph, rule, pruner, node, counts[node])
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
    phase: str

    def insert(self, nodes: Array, starts: Array, linked: int) -> None:
        """Links the nodes in the order given, each by a walk from its start.

        `linked` of the layer's other nodes are spread like these.
        """
        done = 0
        while done < len(nodes):
            self.workers.report(self.phase, done, len(nodes))
            size = max(1, int((linked + done) * _BATCH_SHARE))
            # In node order, one walk finds in the cache what the last one read.
            batch = done + np.argsort(nodes[done : done + size])
            self._insert_batch(self.graph, nodes[batch], starts[batch])
            done += len(batch)
        self._trim()
        self.workers.report(self.phase, done, len(nodes))

    def link_all(self, probes: int) -> None:
        """Links every node of a base layer of 8-bit codes at once."""
        graph, rule, nodes = self.graph, self.rule, np.arange(self.high, dtype=np.int32)
        heirs = np.flatnonzero(self.counts[: self.high]).astype(np.int32)
        inherited = graph.edges[heirs, : rule.new_edges]
        graph.edges[heirs] = heirs[:, None]

        def choose(batch: Array, beams: Array) -> None:
            _choose_from_beams(graph, rule, self.counts, batch, len(batch), beams)

        codes = graph.codes._replace(data=graph.codes.data[: self.high])
        cells = Cells.of(codes, self.workers)
        cells.search(codes, rule.width, probes, choose, self.workers, self.phase)
        self._link_back(nodes, graph.edges[: self.high, : rule.new_edges].copy())
        self._link_back(heirs, inherited)
        self._trim()

    def relink(self) -> None:
        """Has every node choose its edges again, by a walk on the graph as it stood."""
        nodes = np.arange(self.low, self.high, dtype=np.int32)
        before = self.graph._replace(edges=self.graph.edges.copy())
        self.graph.edges[nodes] = nodes[:, None]
        self._insert_batch(before, nodes, nodes)
        self._trim()

    @property
    def _slice_size(self) -> int:
        return 1 + _SLICE_WORK // (max(self.rule.width, self.rule.degree) * self.graph.codes.size)

    def _insert_batch(self, walked: Graph, batch: Array, starts: Array) -> None:
        def choose(start: int, stop: int) -> None:
            some = batch[start:stop], stop - start, starts[start:stop]
            _choose_by_walking(walked, self.graph, self.rule, self.counts, *some)

        self.workers.run(choose, len(batch), self._slice_size)
        self._link_back(batch, self.graph.edges[batch, : self.rule.new_edges])

    def _link_back(self, batch: Array, chosen: Array) -> None:
        threads = min(1 + len(batch) // self._slice_size, self.workers.threads)
        shares, size = 1 << (threads - 1).bit_length(), _BACK_SLICES * self._slice_size
        for start in range(0, len(batch), size):
            self._link_shares_back(batch[start : start + size], chosen[start:], shares)

    def _link_shares_back(self, batch: Array, chosen: Array, shares: int) -> None:
        shared = self.graph, self.rule, self.counts, batch, chosen, len(batch)
        self.workers.run(lambda share, _: _link_back(*shared, share, shares), shares, 1)

    def _trim(self) -> None:
        shared = self.graph, self.rule, self.counts
        self.workers.run(
            lambda start, stop: _trim(*shared, self.low + start, self.low + stop),
            self.high - self.low,
            self._slice_size,
        )
