"""The base layer of an earlier graph, handed on to a new one so that few nodes need linking."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Final

import numpy as np

from vstore.graphs.walk import Graph
from vstore.kernels.compiler import kernel
from vstore.kernels.pointers import Bytes, Ints
from vstore.kernels.workers import Workers
from vstore.vectors import Array

NO_NODE: Final = -1
# A node is linked again once it has lost more than one in this many of its edges.
_LOSS_SHARE: Final = 3
_SLICE: Final = 2**15


@kernel
def _copy_edges(
    graph: Graph,
    counts: Ints,
    settled: Bytes,
    earlier_edges: Ints,
    earlier_degree: int,
    earlier_nodes: Ints,
    heirs: Ints,
    start: int,
    stop: int,
) -> None:
    for node in range(start, stop):
        earlier = earlier_nodes[node]
        if earlier == NO_NODE:
            continue
        edges, kept, lost = graph.edges + node * graph.degree, 0, 0
        for j in range(earlier_degree):
            other = earlier_edges[earlier * earlier_degree + j]
            if heirs[other] == NO_NODE:
                lost += 1
            elif other != earlier:
                edges[kept] = heirs[other]
                kept += 1
        if kept:
            for j in range(kept, graph.degree):
                edges[j] = node
            counts[node] = kept
            settled[node] = lost * _LOSS_SHARE <= kept + lost


@dataclass(frozen=True)
class Heritage:
    # Of the earlier base layer.
    edges: Array
    # For each of the new graph's codes, its earlier node or NO_NODE.
    nodes: Array

    @classmethod
    def of(
        cls, arrays: Mapping[str, Array], base_nodes: int, former: Array, covered: int
    ) -> "Heritage":
        """`former` has each new row's number in the earlier graph, which ends at `covered`."""
        labels, runs = arrays["below"][:base_nodes], arrays["twins"]
        by_row = np.full(covered + 1, NO_NODE, np.int32)
        alone, shared = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)
        by_row[labels[alone]] = alone
        by_run = shared[np.argsort(~labels[shared])]
        by_row[np.maximum(runs, ~runs)] = by_run[np.cumsum(runs < 0) - (runs < 0)]
        return cls(arrays["edges"][:base_nodes], by_row[np.minimum(former, covered)])

    def take(self, codes: Array) -> "Heritage":
        return replace(self, nodes=self.nodes[codes])

    def hand_on(self, graph: Graph, counts: Array, workers: Workers) -> Array:
        """Takes the codes for base nodes. Returns, for each, whether it now has edges enough."""
        heirs = np.full(len(self.edges), NO_NODE, np.int32)
        known = np.flatnonzero(self.nodes != NO_NODE)
        heirs[self.nodes[known]] = known
        settled = np.zeros(len(self.nodes), bool)
        shared = graph, counts, settled, self.edges, self.edges.shape[1], self.nodes, heirs
        workers.run(lambda start, stop: _copy_edges(*shared, start, stop), len(settled), _SLICE)
        return settled
