"""The index kinds and their parameters. Importing this loads no compiler."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from types import ModuleType
from typing import Any

from vstore.errors import InvalidInputError
from vstore.indexes.data import IndexData
from vstore.kernels.workers import Workers
from vstore.metrics import MAX_DIM
from vstore.vectors import Array, Vectors


@dataclass(frozen=True)
class Kind:
    """An index kind, implemented by the module of its name in this package."""

    parameters: tuple[str, ...] = ()
    # The parameter that holds a search's default effort; None for an exact kind.
    effort: str | None = None


_LISTS = ("partitions", "probes", "iterations", "seed")
_GRAPH = ("max_connections", "ef_construction", "ef_search")

KINDS = {
    "flat": Kind(),
    "ivf_flat": Kind(_LISTS, "probes"),
    "ivf_pq": Kind((*_LISTS, "subquantizers", "codebook_size", "rerank"), "probes"),
    "ivf_rabitq": Kind((*_LISTS, "bits"), "probes"),
    "nsw": Kind(_GRAPH, "ef_search"),
    "hnsw": Kind((*_GRAPH, "max_level", "seed"), "ef_search"),
    "qgraph": Kind(("degree", "ef_search", "seed"), "ef_search"),
}
# Not a kind itself: it picks one.
AUTO = Kind(("expected_queries", "batch", "max_bytes"))

_MAX_COUNT = 2**31 - 1
_RANGES = {
    "partitions": (1, _MAX_COUNT),
    "probes": (1, _MAX_COUNT),
    "iterations": (1, 1000),
    "seed": (0, 2**63 - 1),
    "subquantizers": (1, MAX_DIM),
    "codebook_size": (2, 256),
    "rerank": (0, _MAX_COUNT),
    "bits": (1, 8),
    "max_connections": (2, 256),
    "degree": (4, 512),
    "ef_construction": (1, 4096),
    "ef_search": (1, _MAX_COUNT),
    "max_level": (0, 64),
    "expected_queries": (0, 2**63 - 1),
    "batch": (1, _MAX_COUNT),
    "max_bytes": (1, 2**63 - 1),
}


def check_parameters(kind: str, dim: int, parameters: Mapping[str, Any]) -> dict[str, int]:
    """The parameters as plain ints, without those left as None."""
    if not isinstance(kind, str) or kind not in ("auto", *KINDS):
        raise InvalidInputError(f"index must be auto or one of {', '.join(KINDS)}; got {kind!r}")
    known = KINDS.get(kind, AUTO).parameters
    ranges = {**_RANGES, "subquantizers": (1, dim)}
    for name, value in parameters.items():
        if name not in known:
            takes = ", ".join(known) or "no parameters"
            raise InvalidInputError(f"{kind} takes {takes}; got the unknown parameter {name!r}")
        low, high = ranges[name]
        whole = isinstance(value, Integral) and not isinstance(value, bool)
        if value is not None and not (whole and low <= value <= high):
            raise InvalidInputError(f"{name} must be an int from {low} to {high}; got {value!r}")
    return {name: int(value) for name, value in parameters.items() if value is not None}


def implementation(kind: str) -> ModuleType:
    return importlib.import_module(f"vstore.indexes.{kind}")


def build_index(
    kind: str, vectors: Vectors, rows: Array, parameters: Mapping[str, int], workers: Workers
) -> IndexData:
    """Indexes the numbered rows (ascending; there may be none) with checked parameters."""
    index: IndexData = implementation(kind).build(vectors, rows, workers, **parameters)
    return index
