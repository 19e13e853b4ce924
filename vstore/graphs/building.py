"""From rows to the arrays of a graph index, and from those arrays to what a search walks.

codes          (nodes, bytes) uint8       as `codes.nodes` describes
edges          (nodes, degree) int32
below          (nodes,) int32             as `Graph` and `GraphIndex` describe
entries, twins int32
strays, floors                            as `graphs.strays` describes
mean, basis, scales                       as `codes.projection` describes
"""

from collections.abc import Mapping
from dataclasses import astuple
from typing import Any, Final

import numpy as np

from vstore.codes.nodes import FLOAT_BITS, Codes, headers_of
from vstore.codes.projection import projection_of
from vstore.codes.sizing import CodePlan
from vstore.graphs.heritage import Heritage
from vstore.graphs.layers import build_layers
from vstore.graphs.scouting import needs_scouting
from vstore.graphs.search import GraphIndex
from vstore.graphs.shapes import Linking, Shape
from vstore.graphs.strays import Strays, find_strays
from vstore.graphs.twins import Twins
from vstore.graphs.walk import Graph
from vstore.kernels.rows import DOT, Rows
from vstore.kernels.scratch import take_aligned
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# A row at the very mean has no inverse. It is given this share of the median squared length.
_NEAREST_TO_MEAN: Final = 1e-6
_SMALLEST_SQUARE: Final = 1e-28


def _invert(codes: Codes) -> None:
    """Maps each x to x / |x|^2, whose Euclidean graph can be walked by inner product with x."""
    floats = codes.data.view(np.float32)
    in_full = codes.bits == FLOAT_BITS
    squares = np.einsum("ij,ij->i", floats, floats) if in_full else headers_of(codes.data)[:, 0]
    floor = max(_NEAREST_TO_MEAN * np.median(squares), _SMALLEST_SQUARE)
    shrink = 1 / np.maximum(squares, floor)[:, None]
    if in_full:
        floats *= shrink
    else:
        headers = headers_of(codes.data)
        headers *= shrink
        headers[:, :1] *= shrink


def build_graph(
    rows: Rows,
    numbers: Array,
    plan: CodePlan,
    shape: Shape,
    workers: Workers,
    heritage: Heritage | None = None,
    sketches: Codes | None = None,
) -> tuple[dict[str, Array], dict[str, Any]]:
    """The arrays and the constants of a graph over one or more numbered rows.

    `sketches`, one for each row, are linked in place of the plan's codes.
    """
    own = (plan.encode if sketches else plan.encode_finely)(rows, numbers, workers)
    twins, codes = Twins.among(own), sketches or own
    if len(twins.firsts) < len(numbers):
        codes = codes._replace(data=take_aligned(codes.data, twins.firsts))
    if rows.metric == DOT:
        _invert(codes)
    heritage = heritage and heritage.take(twins.firsts)
    layers = build_layers(codes, numbers[twins.firsts], shape, workers, heritage)
    graph, codes = layers.graph, layers.graph.codes
    if sketches:
        codes = own._replace(data=take_aligned(own.data, twins.firsts[layers.members]))
        graph = graph._replace(codes=codes)
    del own
    strays, floors = find_strays(graph, layers.base_nodes, workers)
    if rows.metric == DOT:
        # A product has no nearest row, and the longest rows are hubs of the inverted graph.
        strays, floors = strays[:0], floors[:0]
    if not sketches and (codes.bits != plan.bits or rows.metric == DOT):
        codes = plan.encode(rows, numbers[twins.firsts[layers.members]], workers)
    scouts = needs_scouting(graph._replace(codes=codes), layers.upper_layers, layers.base_nodes)
    labels, runs = twins.labels(numbers)
    graph.below[: layers.base_nodes] = labels[graph.below[: layers.base_nodes]]
    arrays = {
        "codes": codes.data[: graph.nodes],
        "edges": graph.edges,
        "below": graph.below,
        "entries": graph.entries,
        "twins": runs,
        "strays": strays,
        "floors": floors,
        "mean": plan.projection.mean,
        "basis": plan.projection.basis,
        "scales": plan.projection.scales,
    }
    facts = {
        "dims": plan.dims,
        "bits": plan.bits,
        "shape": astuple(shape),
        "by_product": rows.metric == DOT,
        "thinning": shape.thinning,
        "upper_layers": layers.upper_layers,
        "scouts": scouts,
        "base_nodes": layers.base_nodes,
    }
    return arrays, facts


def settings_of(arrays: Mapping[str, Array], facts: Mapping[str, Any]) -> tuple[CodePlan, Shape]:
    """What a graph was built with."""
    projection = projection_of(arrays["mean"], arrays["basis"], arrays["scales"])
    base, upper, *rest = facts["shape"]
    shape = Shape(Linking(*base), Linking(*upper), *rest)
    return CodePlan(projection, facts["dims"], facts["bits"]), shape


def graph_index(arrays: Mapping[str, Array], facts: Mapping[str, int], covered: int) -> GraphIndex:
    data, edges, below, entries = (arrays[name] for name in ("codes", "edges", "below", "entries"))
    codes = Codes(data, data.shape[1], facts["bits"], bool(facts["by_product"]))
    nodes, degree = edges.shape
    return GraphIndex(
        Graph(codes, edges, degree, nodes, below, entries, len(entries), facts["thinning"]),
        facts["upper_layers"],
        bool(facts["scouts"]),
        projection_of(arrays["mean"], arrays["basis"], arrays["scales"]),
        Strays(arrays["strays"], arrays["floors"], len(arrays["strays"])),
        below[: facts["base_nodes"]],
        facts["base_nodes"],
        arrays["twins"],
        len(arrays["twins"]),
        covered,
    )
