"""The index kinds and their parameters. Importing this loads no compiler."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from vstore.codes.sketching import (
    EXTERNAL,
    MAX_NBITS,
    MAX_SEED,
    METHODS,
    MODES,
    WIDTHS,
    check_bits,
    check_choice,
    check_whole,
)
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
_GRAPH = ("max_connections", "ef_construction", "ef_search", "bootstrap")
_SKETCH = ("method", "nbits", "width", "seed")

KINDS = {
    "flat": Kind(),
    "ivf_flat": Kind(_LISTS, "probes"),
    "ivf_pq": Kind((*_LISTS, "subquantizers", "codebook_size", "rerank"), "probes"),
    "ivf_rabitq": Kind((*_LISTS, "bits"), "probes"),
    "nsw": Kind(_GRAPH, "ef_search"),
    "hnsw": Kind((*_GRAPH, "max_level", "seed"), "ef_search"),
    "qgraph": Kind(("degree", "ef_search", "seed"), "ef_search"),
    "cagra": Kind(("degree", "ef_search", "seed"), "ef_search"),
    "sketch": Kind((*_SKETCH, "mode", "candidates"), "candidates"),
}
# The kinds that a GPU searches. For any other, it searches exactly.
ON_DEVICE = ("ivf_flat", "ivf_pq", "cagra", "qgraph", "hnsw", "nsw")
# Not a kind itself: it picks one.
AUTO = Kind(("expected_queries", "batch", "max_bytes"))

_MAX_COUNT = 2**31 - 1
_RANGES = {
    "partitions": (1, _MAX_COUNT),
    "probes": (1, _MAX_COUNT),
    "iterations": (1, 1000),
    "seed": (0, MAX_SEED),
    "nbits": (1, MAX_NBITS),
    "candidates": (1, _MAX_COUNT),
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
CHOICES: dict[str, tuple[Any, ...]] = {"method": METHODS, "width": WIDTHS, "mode": MODES}


def check_parameters(kind: str, dim: int, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters as plain values, without those left as None."""
    if not isinstance(kind, str) or kind not in ("auto", *KINDS):
        raise InvalidInputError(f"index must be auto or one of {', '.join(KINDS)}; got {kind!r}")
    return _check_each(kind, KINDS.get(kind, AUTO).parameters, dim, parameters)


def _check_each(
    taker: str, known: tuple[str, ...], dim: int, parameters: Mapping[str, Any]
) -> dict[str, Any]:
    for name in parameters:
        if name not in known:
            takes = ", ".join(known) or "no parameters"
            raise InvalidInputError(f"{taker} takes {takes}; got the unknown parameter {name!r}")
    return {
        name: _check_one(name, value, dim)
        for name, value in parameters.items()
        if value is not None
    }


def _check_one(name: str, value: Any, dim: int) -> Any:
    if name == "bootstrap":
        return _check_bootstrap(value, dim)
    if name in CHOICES:
        return check_choice(value, name, CHOICES[name])
    return check_whole(value, name, *{**_RANGES, "subquantizers": (1, dim)}[name])


def _check_bootstrap(value: Any, dim: int) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InvalidInputError(
            f"bootstrap must be a dict with any of {', '.join(_SKETCH)}; got {value!r}"
        )
    method = value.get("method")
    if method is None or check_choice(method, "method", (*METHODS, EXTERNAL)) != EXTERNAL:
        return _check_each("bootstrap", _SKETCH, dim, value)
    rest = {name: given for name, given in value.items() if name not in ("method", "bits")}
    if _check_each("beside bits, an external bootstrap", ("width",), dim, rest).get("width", 1) > 1:
        raise InvalidInputError(
            f"external bits have no range of values, so width must be 1; got {value['width']}"
        )
    return {"method": EXTERNAL, "width": 1, "bits": check_bits(value.get("bits"))}


def is_external(parameters: Mapping[str, Any]) -> bool:
    return bool(parameters.get("bootstrap", {}).get("method") == EXTERNAL)


def savable(parameters: Mapping[str, Any]) -> Mapping[str, Any]:
    """Without the user's bits, which fit only the rows of one build."""
    if not is_external(parameters):
        return parameters
    return {**parameters, "bootstrap": {"method": EXTERNAL, "width": 1}}


def repeatable(parameters: Mapping[str, Any]) -> Mapping[str, Any]:
    """Saved parameters for a build that must not fail for lack of the user's bits."""
    if not is_external(parameters):
        return parameters
    return {name: value for name, value in parameters.items() if name != "bootstrap"}


def implementation(kind: str) -> ModuleType:
    return importlib.import_module(f"vstore.indexes.{kind}")


def build_index(
    kind: str, vectors: Vectors, rows: Array, parameters: Mapping[str, Any], workers: Workers
) -> IndexData:
    """Indexes the numbered rows (ascending; there may be none) with checked parameters."""
    index: IndexData = implementation(kind).build(vectors, rows, workers, **parameters)
    return index
