"""Links a base layer as CAGRA does, from each node's nearest neighbours and their ranks alone.

An edge has a *detour* where its end is also reached by two edges that both rank before it. A node
keeps the edges with the fewest detours, and then trades up to half of them for reverse edges.
"""

from typing import Final

import numpy as np

from vstore.codes.nodes import FLOAT_BITS, HEADER_BYTES, Codes, aim_at_node, headers_of
from vstore.graphs.beam import beam_room, new_beams, nodes_in
from vstore.graphs.cells import Cells
from vstore.graphs.linking import Layer
from vstore.graphs.walk import Graph, new_walker, walk
from vstore.kernels.compiler import kernel, step
from vstore.kernels.instructions import CODE_OFFSET
from vstore.kernels.pointers import Ints, Longs
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# A node has this many neighbours for each edge that it keeps.
_CHOICE: Final = 2
# A device compares every pair of nodes, which beyond this many takes longer than the cells do.
_MOST_PAIRED: Final = 2**21
_SLICE_PAIRS: Final = 2**24
# Routes that are no detour are counted in this many spare places, so that none waits for the last.
_SPARE: Final = 8


@kernel
def _walk_from_each(graph: Graph, start: int, stop: int, width: int, beams: Longs) -> None:
    scratch = open_scratch()
    walker, own = new_walker(scratch, graph, width), reserve(scratch, np.int32, 1)
    for node in range(start, stop):
        own[0] = node
        aim_at_node(graph.codes, node, walker.target)
        walk(graph, walker, own, 1, width)
        for i in range(width):
            beams[(node - start) * beam_room(width) + i] = walker.beam[i]
    close_scratch(scratch)


def _decoded(codes: Codes) -> Array:
    if codes.bits == FLOAT_BITS:
        return codes.data.view(np.float32)
    values = codes.data[:, :-HEADER_BYTES].astype(np.float32)
    values -= CODE_OFFSET
    values *= headers_of(codes.data)[:, 1:]
    return values


def _neighbours(layer: Layer, probes: int, nodes: Array, starts: Array) -> Array:
    """Each node's nearest, in order. The node itself is among them, and fills the unused places."""
    count, workers = layer.high, layer.workers
    codes = layer.graph.codes._replace(data=layer.graph.codes.data[:count])
    width = min(_CHOICE * layer.rule.degree + 1, count)
    if workers.device and count <= _MOST_PAIRED:
        found: Array = workers.device.neighbours(_decoded(codes), width, workers)
        return found
    nearest = np.empty((count, width), np.int32)

    def take(batch: Array, beams: Array) -> None:
        met = nodes_in(beams[:, :width])
        nearest[batch] = np.where(met < count, met, batch[:, None])

    def walk_from_each(start: int, stop: int) -> None:
        beams = new_beams(stop - start, width)
        _walk_from_each(layer.graph, start, stop, width, beams)
        take(np.arange(start, stop), beams)

    if codes.bits == FLOAT_BITS:
        layer.insert(nodes, starts, count - len(nodes))
        workers.run(walk_from_each, count, 1 + _SLICE_PAIRS // (width * codes.size), layer.phase)
    else:
        Cells.of(codes, workers).search(codes, width, probes, take, workers, layer.phase)
    return nearest


@step
def _count_detours(nearest: Ints, width: int, node: int, ranks: Ints, detours: Ints) -> None:
    """`ranks` has each neighbour's place in the node's list, and 0 for every other node."""
    for place in range(width):
        detours[place] = 0
    for first in range(width - 1):
        middle = nearest[node * width + first]
        for second in range(0 if middle == node else width - 1):
            place = ranks[nearest[middle * width + second]]
            detours[place if place > max(first, second) else width + (second & _SPARE - 1)] += 1


@kernel
def _prune(
    nearest: Ints, width: int, ranks: Ints, start: int, stop: int, kept: Ints, degree: int
) -> None:
    """Writes the edges with the fewest detours first, and among those the nearest."""
    scratch = open_scratch()
    detours = reserve(scratch, np.int32, width + _SPARE)
    # For each number of detours, the place of the next edge that has so many.
    places = reserve(scratch, np.int32, width + 1)
    for node in range(start, stop):
        own = nearest + node * width
        for place in range(width):
            ranks[own[place]] = place if own[place] != node else 0
            places[place + 1] = 0
        _count_detours(nearest, width, node, ranks, detours)
        places[0] = 0
        for place in range(width):
            places[detours[place] + 1] += own[place] != node
        for count in range(width):
            places[count + 1] += places[count]
        for place in range(width):
            ranks[own[place]] = 0
            if own[place] != node and places[detours[place]] < degree:
                kept[node * degree + places[detours[place]]] = own[place]
                places[detours[place]] += 1
    close_scratch(scratch)


@step
def _add_edge(graph: Graph, counts: Ints, node: int, other: int, degree: int) -> None:
    edges, is_new = graph.edges + node * graph.degree, other != node and counts[node] < degree
    for j in range(counts[node] if is_new else 0):
        is_new &= edges[j] != other
    if is_new:
        edges[counts[node]] = other
        counts[node] += 1


@kernel
def _merge(
    graph: Graph, counts: Ints, column: Ints, count: int, degree: int, reverse: bool
) -> None:
    """Adds one edge of every node, or its reverse, where there is room."""
    for node in range(count):
        if reverse:
            _add_edge(graph, counts, column[node], node, degree)
        else:
            _add_edge(graph, counts, node, column[node], degree)


def fewest_detours(nearest: Array, degree: int, workers: Workers) -> Array:
    count, width = nearest.shape
    kept = np.repeat(np.arange(count, dtype=np.int32), degree).reshape(count, degree)

    def prune(start: int, stop: int) -> None:
        _prune(nearest, width, np.zeros(count, np.int32), start, stop, kept, degree)

    workers.run(prune, count, 1 + _SLICE_PAIRS // width**2, "pruning")
    return kept


def link_by_detours(layer: Layer, probes: int, nodes: Array, starts: Array) -> None:
    """Codes of floats find their neighbours by walks, once `nodes` are inserted from `starts`."""
    graph, count, degree = layer.graph, layer.high, layer.rule.degree
    kept = fewest_detours(_neighbours(layer, probes, nodes, starts), degree, layer.workers)
    columns, half = np.ascontiguousarray(kept.T), degree // 2
    graph.edges[:count] = np.arange(count, dtype=np.int32)[:, None]
    graph.edges[:count, :half] = kept[:, :half]
    layer.counts[:count] = (kept[:, :half] != np.arange(count)[:, None]).sum(axis=1)
    passes = [(column, True) for column in columns] + [(column, False) for column in columns[half:]]
    for done, (column, reverse) in enumerate(passes, 1):
        _merge(graph, layer.counts, column, count, degree, reverse)
        layer.workers.report("merging", done, len(passes))
