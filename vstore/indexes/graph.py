"""What the graph indexes share: one node for each distinct code, and the arrays that they save."""

from collections.abc import Callable, Mapping

import numpy as np

from vstore.codes.nodes import FLOAT_BITS, Codes, code_size, encode, headers_of
from vstore.codes.projection import projection_of
from vstore.codes.sizing import CodePlan
from vstore.graphs.layers import Layers
from vstore.graphs.search import GraphIndex, search
from vstore.graphs.twins import Twins
from vstore.graphs.walk import Graph
from vstore.indexes.data import IndexData
from vstore.indexes.method import Method
from vstore.kernels.rows import rows_for
from vstore.kernels.scratch import take_aligned
from vstore.kernels.structs import pin
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

# A place in the beam takes about as long as reading this many stored rows.
_PLACE_COST = 12
# Rows at the very mean have no inverse, and are put this near to it, beside the median row.
_NEAREST_TO_MEAN = 1e-6


def _invert(codes: Codes) -> None:
    """Maps each x to x / |x|^2, whose Euclidean graph can be walked by inner product with x."""
    floats = codes.data.view(np.float32)
    in_full = codes.bits == FLOAT_BITS
    squares = np.einsum("ij,ij->i", floats, floats) if in_full else headers_of(codes.data)[:, 0]
    floor = max(_NEAREST_TO_MEAN * np.median(squares), np.finfo(np.float32).tiny ** 0.75)
    shrink = 1 / np.maximum(squares, floor)[:, None]
    if in_full:
        floats *= shrink
    else:
        headers = headers_of(codes.data)
        headers *= shrink
        headers[:, :1] *= shrink


def build_graph(
    kind: str,
    parameters: Mapping[str, int],
    vectors: Vectors,
    numbers: Array,
    plan: CodePlan,
    link: Callable[[Codes], Layers],
    workers: Workers,
) -> IndexData:
    rows, by_product = rows_for(vectors), vectors.metric == "dot"
    projection = projection_of(plan.mean, plan.basis, plan.scales)
    bits = max(plan.bits, 8)
    codes = encode(rows, numbers, projection, code_size(plan.dims, bits), bits, False, workers)
    twins = Twins.among(codes)
    if len(twins.firsts) < len(numbers):
        codes = codes._replace(data=take_aligned(codes.data, twins.firsts))
    if by_product:
        _invert(codes)
    layers = link(codes)
    if bits == plan.bits and not by_product:
        data = take_aligned(codes.data, layers.members)
    else:
        del codes
        node_rows = numbers[twins.firsts[layers.members]]
        size = code_size(plan.dims, plan.bits)
        data = encode(rows, node_rows, projection, size, plan.bits, by_product, workers).data
    labels, runs = twins.labels(numbers)
    arrays = {
        "codes": data,
        "edges": layers.edges,
        "below": layers.below,
        "entries": layers.entries,
        "labels": labels[layers.members[: len(labels)]],
        "twins": runs,
        "mean": plan.mean,
        "basis": plan.basis,
        "scales": plan.scales,
    }
    facts = {"bits": plan.bits, "root": layers.root}
    walked = data.nbytes + layers.edges.nbytes + plan.basis.nbytes
    return IndexData(kind, parameters, facts, arrays, len(numbers), len(vectors), walked)


def method(index: IndexData, vectors: Vectors) -> Method:
    arrays = index.arrays
    nodes, degree = arrays["edges"].shape
    codes = Codes(
        arrays["codes"], arrays["codes"].shape[1], index.facts["bits"], vectors.metric == "dot"
    )
    base_nodes, entries, twins = len(arrays["labels"]), arrays["entries"], arrays["twins"]
    graph = Graph(
        codes, arrays["edges"], degree, nodes, base_nodes, arrays["below"], entries, len(entries)
    )
    projection = projection_of(arrays["mean"], arrays["basis"], arrays["scales"])
    walked = GraphIndex(
        graph, projection, arrays["labels"], twins, len(twins), index.facts["root"], index.covered
    )
    return Method(
        index.kind,
        search,
        pin(walked),
        knob="ef_search",
        default_effort=index.parameters["ef_search"],
        most_effort=base_nodes,
        least_effort=lambda k: k,
        effort_cost=_PLACE_COST,
    )
