"""A graph in which every node has the same number of edges, so that a GPU's threads share a hop."""

from dataclasses import replace

from vstore.graphs.shapes import dense_shape
from vstore.graphs.survey import survey
from vstore.indexes.data import IndexData
from vstore.indexes.graph import DEFAULT_WIDTH, build_index, method, without
from vstore.kernels.rows import rows_for
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

# It has no `extend`: inserting a node would prune its neighbours by another rule.
__all__ = ["build", "method", "without"]


def build(
    vectors: Vectors,
    rows: Array,
    workers: Workers,
    degree: int = 0,
    ef_search: int = DEFAULT_WIDTH,
    seed: int = 0,
) -> IndexData:
    usual_degree, thinning = survey(rows_for(vectors), rows, workers)
    degree = degree or usual_degree
    parameters = {"degree": degree, "ef_search": ef_search, "seed": seed}
    shape = replace(dense_shape(degree, seed, thinning), by_detours=True)
    return build_index("cagra", parameters, shape, vectors, rows, workers)
