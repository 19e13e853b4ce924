"""The nodes farthest from all others, which a walk has no slope to follow towards.

A query at such a node finds nothing nearer than that node's own nearest neighbour. So only a
search whose best find is that far has to score it, and few do.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.nodes import GROUP, aim_at_node, new_target, score_nodes
from vstore.graphs.walk import Graph, Walker, offer_nodes
from vstore.kernels.compiler import kernel, step
from vstore.kernels.pointers import Floats, Ints
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.topk import score_of
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# Allows for the error of a search's coarser codes.
_MARGIN: Final = 0.85
_SLICE: Final = 2**13


class Strays(NamedTuple):
    nodes: Ints
    # Ascending: the best score from which on each node is offered.
    floors: Floats
    size: int


@kernel
def _score_nearest_edges(graph: Graph, nearest: Floats, start: int, stop: int) -> None:
    scratch = open_scratch()
    target = new_target(scratch, graph.codes, graph.degree)
    others = reserve(scratch, np.int32, graph.degree + GROUP)
    scores = reserve(scratch, np.float32, graph.degree + GROUP)
    for node in range(start, stop):
        count = 0
        for j in range(graph.degree):
            others[count] = graph.edges[node * graph.degree + j]
            count += others[count] != node
        aim_at_node(graph.codes, node, target)
        score_nodes(graph.codes, target, others, count, scores)
        nearest[node] = np.inf
        for j in range(count):
            nearest[node] = min(nearest[node], scores[j])
    close_scratch(scratch)


def find_strays(graph: Graph, base_nodes: int, workers: Workers) -> tuple[Array, Array]:
    nearest = np.empty(base_nodes, np.float32)
    workers.run(lambda a, b: _score_nearest_edges(graph, nearest, a, b), base_nodes, _SLICE)
    count = min(base_nodes, 2 * math.isqrt(base_nodes))
    nodes = np.argpartition(nearest, -count)[-count:]
    nodes = nodes[np.argsort(nearest[nodes], kind="stable")]
    return nodes.astype(np.int32), nearest[nodes] * np.float32(_MARGIN)


@step
def offer_strays(graph: Graph, strays: Strays, walker: Walker, width: int) -> None:
    best, first = score_of(walker.beam[0]), 0
    while first < strays.size and strays.floors[first] <= best:
        offer_nodes(graph, walker, strays.nodes + first, min(GROUP, strays.size - first), width)
        first += GROUP
