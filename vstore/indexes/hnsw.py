"""A layered graph: each layer holds a share of the one below, and a search walks down them."""

from vstore.codes.sizing import plan_codes
from vstore.graphs.insertion import Linking
from vstore.graphs.layers import build_layers
from vstore.indexes.data import IndexData
from vstore.indexes.graph import build_graph, method
from vstore.kernels.rows import rows_for
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

__all__ = ["build", "method"]


def build(
    vectors: Vectors,
    rows: Array,
    workers: Workers,
    max_connections: int = 16,
    ef_construction: int = 64,
    ef_search: int = 40,
    max_level: int = 12,
    seed: int = 0,
) -> IndexData:
    parameters = {
        "max_connections": max_connections,
        "ef_construction": ef_construction,
        "ef_search": ef_search,
        "max_level": max_level,
        "seed": seed,
    }
    if not len(rows):
        return IndexData("hnsw", parameters, {}, {}, 0, len(vectors), 0)
    base = Linking(ef_construction, max_connections, 2 * max_connections, 1.1)
    upper = Linking(ef_construction, max_connections, max_connections, 1.0)
    return build_graph(
        "hnsw",
        parameters,
        vectors,
        rows,
        plan_codes(rows_for(vectors), rows),
        lambda codes: build_layers(codes, base, upper, max_connections, max_level, seed, workers),
        workers,
    )
