"""The fastest graph: its base is linked from nearly exact neighbours, under a few thin layers."""

from vstore.graphs.shapes import dense_shape
from vstore.graphs.survey import survey
from vstore.indexes.data import IndexData
from vstore.indexes.graph import DEFAULT_WIDTH, build_index, extend, method, without
from vstore.kernels.rows import rows_for
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

__all__ = ["build", "extend", "method", "without"]


def build(
    vectors: Vectors,
    rows: Array,
    workers: Workers,
    degree: int = 0,
    ef_search: int = DEFAULT_WIDTH,
    seed: int = 0,
    thinning: int = 0,
) -> IndexData:
    """A caller that has surveyed the rows gives both `degree` and `thinning`."""
    if not thinning:
        usual_degree, thinning = survey(rows_for(vectors), rows, workers)
        degree = degree or usual_degree
    parameters = {"degree": degree, "ef_search": ef_search, "seed": seed}
    return build_index(
        "qgraph", parameters, dense_shape(degree, seed, thinning), vectors, rows, workers
    )
