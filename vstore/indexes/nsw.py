"""A small-world graph of one layer. A search starts from a few fixed nodes."""

from collections.abc import Mapping
from typing import Any

from vstore.graphs.shapes import inserted_shape
from vstore.indexes.bootstrap import build_index
from vstore.indexes.data import IndexData
from vstore.indexes.graph import DEFAULT_WIDTH, extend, method, without
from vstore.indexes.hnsw import CONNECTIONS, CONSTRUCTION_WIDTH
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

__all__ = ["build", "extend", "method", "without"]


def build(
    vectors: Vectors,
    rows: Array,
    workers: Workers,
    max_connections: int = CONNECTIONS,
    ef_construction: int = CONSTRUCTION_WIDTH,
    ef_search: int = DEFAULT_WIDTH,
    bootstrap: Mapping[str, Any] | None = None,
) -> IndexData:
    parameters = {
        "max_connections": max_connections,
        "ef_construction": ef_construction,
        "ef_search": ef_search,
    }
    shape = inserted_shape(max_connections, ef_construction, max_level=0, seed=0)
    return build_index("nsw", parameters, bootstrap, shape, vectors, rows, workers)
