"""QGKMeans's assignment: a walk on a graph of the centroids, from each point's last label."""

import functools
import math
from typing import Final, NamedTuple

import numpy as np

from vstore.clustering.points import (
    UNLABELLED,
    Assign,
    Assigner,
    Labelling,
    Points,
    consider,
    distinct,
    start_point,
)
from vstore.codes.centres import middle
from vstore.codes.lists import PADDING
from vstore.codes.nodes import aim_at_vector
from vstore.codes.projection import new_projected, project, projection_onto
from vstore.codes.sizing import CodePlan, plan_codes
from vstore.graphs.beam import node_of
from vstore.graphs.building import build_graph, graph_index
from vstore.graphs.search import GraphIndex
from vstore.graphs.shapes import Shape
from vstore.graphs.walk import new_walker, walk, walk_down
from vstore.kernels.compiler import kernel, step
from vstore.kernels.pointers import Doubles, Floats, Ints
from vstore.kernels.rows import rows_for
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.structs import pin
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

# Codes are fitted to this many points, or to one for each centroid if that is more.
_SAMPLE: Final = 2048
# This share of the beam, its best, is measured against the float centroids.
_MEASURED_SHARE: Final = 1 / 4
_NO_NODE: Final = -1


class _CentroidGraph(NamedTuple):
    searched: GraphIndex
    nodes: Ints  # of each centroid
    width: int


@step
def _consider_node(
    task: Labelling, position: int, point: Floats, index: GraphIndex, node: int, least: Doubles
) -> None:
    number = index.labels[node]
    if number >= 0:
        if number != task.labels[position]:
            consider(task, position, point, number, least)
        return
    for place in range(~number, index.twin_count):
        consider(task, position, point, max(index.twins[place], ~index.twins[place]), least)
        if index.twins[place] < 0:
            break


@kernel
def _assign(centroids: _CentroidGraph, task: Labelling, start: int, stop: int) -> None:
    scratch = open_scratch()
    index, graph, width = centroids.searched, centroids.searched.graph, centroids.width
    walker = new_walker(scratch, graph, width)
    projected = new_projected(scratch, index.projection, 2 * graph.codes.size)
    point = reserve(scratch, np.float32, task.rows.padded_dim)
    least = reserve(scratch, np.float64, 1)
    for position in range(start, stop):
        start_point(task, position, point, least)
        project(index.projection, point, True, projected)
        aim_at_vector(graph.codes, projected, walker.target)
        last = task.labels[position]
        if last == UNLABELLED or centroids.nodes[last] == _NO_NODE:
            walk_down(graph, walker, index.upper_layers, width)
        else:
            walk(graph, walker, centroids.nodes + last, 1, width)
        for i in range(math.ceil(width * _MEASURED_SHARE)):
            if node_of(walker.beam[i]) < index.base_nodes:
                _consider_node(task, position, point, index, node_of(walker.beam[i]), least)
        if task.labels[position] == UNLABELLED:
            consider(task, position, point, 0, least)
    close_scratch(scratch)


def centroid_codes(
    points: Points, k: int, bits: int, rng: np.random.Generator, workers: Workers
) -> CodePlan:
    """With no `bits`, the smallest codes that are measured to rank the points' neighbours well."""
    sample = points.at(points.draw(max(k, _SAMPLE), rng))
    if not bits:
        return plan_codes(sample.rows, sample.numbers, Workers(workers.threads))
    mean = middle(sample.matrix())
    return CodePlan(projection_onto(mean[0], mean[:0]), points.rows.dim, bits)


def walking_assigner(plan: CodePlan, shape: Shape, width: int, workers: Workers) -> Assigner:
    def prepare(centroids: Array) -> Assign:
        rows, slots = rows_for(Vectors.of(centroids, "euclidean")), distinct(centroids).labels
        numbers = np.flatnonzero(slots != PADDING)
        index = graph_index(*build_graph(rows, numbers, plan, shape, Workers(workers.threads)), 0)
        nodes, alone = np.full(len(centroids), _NO_NODE, np.int32), index.labels >= 0
        nodes[index.labels[alone]] = np.flatnonzero(alone)
        return functools.partial(_assign.unchecked, pin(_CentroidGraph(index, nodes, width)))

    return prepare
