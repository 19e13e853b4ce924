"""What the graph indexes share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Final

from vstore.codes.nodes import Codes
from vstore.codes.sizing import plan_codes
from vstore.graphs.building import build_graph, graph_index, settings_of
from vstore.graphs.heritage import Heritage
from vstore.graphs.hiding import hide_rows
from vstore.graphs.search import search
from vstore.graphs.shapes import Shape
from vstore.indexes.data import IndexData
from vstore.indexes.method import Method
from vstore.kernels.rows import rows_for
from vstore.kernels.structs import pin
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

DEFAULT_WIDTH: Final = 40
# A place in the beam takes about as long as reading this many codes in order, and one stored row.
_CODES_PER_PLACE: Final = 96
# Short rows take longer than their bytes say, so it never costs more than this many of them.
_MOST_PLACE_COST: Final = 12
# A new key shifts those behind it, so each this many places add as much again.
_SLOWING_WIDTH: Final = 8192


def build_index(
    kind: str,
    parameters: Mapping[str, Any],
    shape: Shape,
    vectors: Vectors,
    numbers: Array,
    workers: Workers,
    sketches: Codes | None = None,
) -> IndexData:
    if not len(numbers):
        return IndexData(kind, parameters, {}, {}, 0, len(vectors), 0)
    rows = rows_for(vectors)
    plan = plan_codes(rows, numbers, workers, shape.base.degree)
    built = build_graph(rows, numbers, plan, shape, workers, sketches=sketches)
    return _index_data(kind, parameters, *built, numbers, vectors)


def extend(
    index: IndexData, vectors: Vectors, numbers: Array, former: Array, workers: Workers
) -> IndexData:
    """An index of the numbered rows that keeps the projection and the base's edges of another.

    `former` has each row's number in `index`, or one past what that covers.
    """
    heritage = Heritage.of(index.arrays, index.facts["base_nodes"], former, index.covered)
    plan, shape = settings_of(index.arrays, index.facts)
    built = build_graph(rows_for(vectors), numbers, plan, shape, workers, heritage)
    return _index_data(index.kind, index.parameters, *built, numbers, vectors)


def _index_data(
    kind: str,
    parameters: Mapping[str, Any],
    arrays: Mapping[str, Array],
    facts: Mapping[str, Any],
    numbers: Array,
    vectors: Vectors,
) -> IndexData:
    walked = sum(arrays[name].nbytes for name in ("codes", "edges", "basis"))
    return IndexData(kind, parameters, facts, arrays, len(numbers), len(vectors), walked)


def without(index: IndexData, rows: Array) -> IndexData:
    """A copy in which no walk meets these rows."""
    graph = graph_index(index.arrays, index.facts, index.covered)
    hidden = hide_rows(graph, rows, by_detours=index.kind == "cagra")
    return replace(index, arrays={**index.arrays, **hidden})


def method(index: IndexData, vectors: Vectors) -> Method:
    code_share = index.arrays["codes"].shape[1] / (vectors.dim * vectors.filed.itemsize)
    return Method(
        index.kind,
        search,
        pin(graph_index(index.arrays, index.facts, index.covered)),
        knob="ef_search",
        default_effort=index.parameters["ef_search"],
        most_effort=index.facts["base_nodes"],
        least_effort=lambda k: k,
        effort_cost=min(1 + _CODES_PER_PLACE * code_share, _MOST_PLACE_COST),
        slowing_effort=_SLOWING_WIDTH,
    )
