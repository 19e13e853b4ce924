"""A layered graph built by insertion. A search walks down from its thinnest layer."""

from collections.abc import Mapping
from typing import Any

from vstore.graphs.shapes import inserted_shape
from vstore.indexes.bootstrap import build_index
from vstore.indexes.data import IndexData
from vstore.indexes.graph import DEFAULT_WIDTH, extend, method, without
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

__all__ = ["CONNECTIONS", "CONSTRUCTION_WIDTH", "build", "extend", "method", "without"]

CONNECTIONS = 16
CONSTRUCTION_WIDTH = 128


def build(
    vectors: Vectors,
    rows: Array,
    workers: Workers,
    max_connections: int = CONNECTIONS,
    ef_construction: int = CONSTRUCTION_WIDTH,
    ef_search: int = DEFAULT_WIDTH,
    max_level: int = 12,
    seed: int = 0,
    bootstrap: Mapping[str, Any] | None = None,
) -> IndexData:
    parameters = {
        "max_connections": max_connections,
        "ef_construction": ef_construction,
        "ef_search": ef_search,
        "max_level": max_level,
        "seed": seed,
    }
    shape = inserted_shape(max_connections, ef_construction, max_level, seed)
    return build_index("hnsw", parameters, bootstrap, shape, vectors, rows, workers)
