"""The fastest graph: its base is linked from nearly exact neighbours, under a few thin layers."""

from vstore.graphs.shapes import dense_shape
from vstore.indexes.data import IndexData
from vstore.indexes.graph import DEFAULT_WIDTH, build_index, method, without
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

__all__ = ["build", "method", "without"]


def build(
    vectors: Vectors,
    rows: Array,
    workers: Workers,
    degree: int = 32,
    ef_search: int = DEFAULT_WIDTH,
    seed: int = 0,
) -> IndexData:
    parameters = {"degree": degree, "ef_search": ef_search, "seed": seed}
    return build_index("qgraph", parameters, dense_shape(degree, seed), vectors, rows, workers)
