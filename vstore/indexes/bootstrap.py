"""`bootstrap=`: a graph whose edges are chosen between sketches, and walked like any other."""

from collections.abc import Mapping
from typing import Any, Final

from vstore.codes.sketching import EXTERNAL
from vstore.errors import InvalidInputError
from vstore.graphs.shapes import Shape
from vstore.indexes import graph
from vstore.indexes.data import IndexData
from vstore.indexes.registry import savable
from vstore.kernels.rows import rows_for
from vstore.kernels.workers import Workers
from vstore.sketches.bootstrap import sketch_nodes
from vstore.vectors import Array, Vectors

# With its header, such a sketch fills four cache lines.
_USUAL: Final = {"method": "hadamard", "nbits": 496, "width": 4, "seed": 0}


def _check_external(bits: Array | None, rows: int) -> None:
    if bits is None:
        raise InvalidInputError(
            "this index was bootstrapped from external bits, which are not saved; "
            "call build with the bits of today's rows, or without a bootstrap"
        )
    if len(bits) != rows:
        raise InvalidInputError(
            f"bits must have a row for each of the store's {rows:,} rows, in the order of scan(); "
            f"got {len(bits):,}"
        )


def build_index(
    kind: str,
    parameters: Mapping[str, Any],
    bootstrap: Mapping[str, Any] | None,
    shape: Shape,
    vectors: Vectors,
    rows: Array,
    workers: Workers,
) -> IndexData:
    if bootstrap is None:
        return graph.build_index(kind, parameters, shape, vectors, rows, workers)
    settings = {**_USUAL, **bootstrap}
    if settings["method"] == EXTERNAL:
        _check_external(settings.get("bits"), len(rows))
    sketches = sketch_nodes(rows_for(vectors), rows, settings, workers) if len(rows) else None
    parameters = savable({**parameters, "bootstrap": settings})
    return graph.build_index(kind, parameters, shape, vectors, rows, workers, sketches)
