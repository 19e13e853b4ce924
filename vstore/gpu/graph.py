"""A graph index on a device. Its upper layers give way to *seeds*, which one product ranks."""

from typing import Final

import numpy as np

from vstore.gpu import rescoring
from vstore.gpu.device import Held, upload
from vstore.gpu.exact import shortlists
from vstore.gpu.pool import Allowed
from vstore.gpu.rescoring import Batch, usual_size
from vstore.gpu.space import Space
from vstore.gpu.walk import ALONE, STARTS, Graph, layout_for, walk
from vstore.indexes.data import IndexData
from vstore.vectors import Array, Vectors

_SLICE_EDGES: Final = 2**22


def _by_row(index: IndexData) -> tuple[Array, Array, Array]:
    """Each base node's first row, the edges between those, and whether any leads to each node."""
    nodes, twins = index.facts["base_nodes"], index.arrays["twins"]
    rows, edges = index.arrays["below"][:nodes].copy(), index.arrays["edges"][:nodes]
    rows[rows < 0] = twins[~rows[rows < 0]]
    by_row, reached = np.zeros((index.covered, edges.shape[1]), np.int32), np.zeros(nodes, bool)
    span = 1 + _SLICE_EDGES // edges.shape[1]
    for start in range(0, nodes, span):
        # The bounds keep a damaged edge from becoming a wild address.
        ends = edges[start : start + span].clip(0, nodes - 1)
        by_row[rows[start : start + span]] = rows[ends]
        reached[ends[ends != np.arange(start, start + len(ends))[:, None]]] = True
    return rows, by_row, reached


def _seeds(index: IndexData, reached: Array) -> Array:
    """The nodes of the layer above the base, and those that no walk has a slope towards.

    A node with no edge to it was hidden for calibration, and must not give its neighbours away.
    """
    nodes, thinning = index.facts["base_nodes"], index.facts["thinning"]
    below = index.arrays["below"][nodes:]
    spread = below[below < nodes]
    if not index.facts["upper_layers"]:
        spread = np.concatenate([index.arrays["entries"], np.arange(0, nodes, thinning)])
    seeds = np.union1d(spread, index.arrays["strays"])
    return seeds[reached[seeds]] if reached[seeds].any() else seeds


class WalkedGraph:
    def __init__(self, space: Space, vectors: Vectors, index: IndexData) -> None:
        device, twins = space.device, index.arrays["twins"]
        rows, edges, reached = _by_row(index)
        run_starts = np.concatenate([[0], np.flatnonzero(twins < 0) + 1])
        runs = np.full(index.covered, ALONE, np.int32)
        runs[twins[run_starts[:-1]]] = np.arange(len(run_starts) - 1)
        self._graph = Graph(
            upload(device, edges),
            edges.shape[1],
            upload(device, runs),
            len(run_starts) - 1,
            upload(device, run_starts),
            upload(device, np.maximum(twins, ~twins)),
        )
        self._space, self._kind = space, index.kind
        space.require_codes(vectors, index.kind)
        seeds = np.sort(rows[_seeds(index, reached)])
        self._seeds = space.encode(*space.gather(vectors, seeds)), len(seeds), upload(device, seeds)

    def search(
        self, vectors: Vectors, allowed: Allowed, queries: Array, k: int, width: int
    ) -> tuple[Array, Array]:
        space, graph = self._space, self._graph
        codes, anyone = space.require_codes(vectors, self._kind), space.allowed(len(vectors))

        def shortlister(batch: Batch, size: int) -> Held:
            seeds = shortlists(space, batch, STARTS, [self._seeds], self._seeds[1], anyone)
            grid, layout = (len(seeds), 1), layout_for(width, graph.degree, size)
            kept = space.device.empty((*grid, size), np.int64)
            scoring = graph, codes, batch.codes, space.weights, allowed
            starting = seeds, seeds.shape[1] * STARTS, layout, width
            space.device.launch(walk, grid, layout.total, *scoring, *starting, size, kept)
            return kept

        return rescoring.search(space, vectors, queries, k, shortlister, usual_size(k))
