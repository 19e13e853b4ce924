"""Mends a layer so that every node can be found. Pruning alone does not ensure that."""

from typing import Final

import numpy as np

from vstore.codes.nodes import aim_at_node
from vstore.graphs.beam import node_of
from vstore.graphs.walk import Graph, leads_to, new_walker, walk_down
from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.pointers import Ints
from vstore.kernels.scratch import close_scratch, open_scratch
from vstore.kernels.topk import NO_KEY
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# A walk towards a node ends among its nearest neighbours, so one of this many must lead to it.
_NEAREST: Final = 3
# At most one in this many of a node's edges is given over to such guests.
_GUEST_SHARE: Final = 4
_WIDTH: Final = 128
_UNREACHED: Final = -1
_SLICE: Final = 2**12


@kernel
def _host_strays(graph: Graph, guests: Ints, start: int, stop: int) -> None:
    """Guests take a row's places from the end, where the unused and the longest edges are."""
    for node in range(start, stop):
        edges = graph.edges + node * graph.degree
        host, open_hosts = node, 0
        for j in range(graph.degree):
            other = edges[j]
            if other == node or open_hosts == _NEAREST:
                break
            if leads_to(graph, other, node):
                host = node
                break
            if guests[other] < graph.degree // _GUEST_SHARE:
                host = other if host == node else host
                open_hosts += 1
        if host != node:
            guests[host] += 1
            graph.edges[(host + 1) * graph.degree - guests[host]] = node


@routine
def _spread(graph: Graph, parents: Ints, queue: Ints, node: int, parent: int) -> None:
    """Marks all that a newly reached node leads to. `parents` is a forest of the edges used."""
    parents[node], queue[0] = parent, node
    head, tail = 0, 1
    while head < tail:
        source = queue[head]
        head += 1
        for j in range(graph.degree):
            other = graph.edges[source * graph.degree + j]
            if parents[other] == _UNREACHED:
                parents[other], queue[tail] = source, other
                tail += 1


@step
def _adopt(graph: Graph, parents: Ints, host: int, node: int) -> bool:
    """Points at the node the host's last edge that the forest does not need."""
    edges = graph.edges + host * graph.degree
    for j in range(graph.degree - 1, -1, -1):
        if edges[j] == host or parents[edges[j]] != host:
            edges[j] = node
            return True
    return False


@kernel
def _connect(
    graph: Graph, steps: int, parents: Ints, queue: Ints, nodes: Ints, count: int, adopt: bool
) -> None:
    """Spreads from each unreached node: as a root, or after finding it a host that is reached."""
    scratch = open_scratch()
    walker = new_walker(scratch, graph, _WIDTH)
    for n in range(count):
        node = host = nodes[n]
        if parents[node] != _UNREACHED:
            continue
        if adopt:
            aim_at_node(graph.codes, node, walker.target)
            walk_down(graph, walker, steps, _WIDTH)
            for i in range(_WIDTH):
                other = node_of(walker.beam[i])
                if walker.beam[i] != NO_KEY and _adopt(graph, parents, other, node):
                    host = other
                    break
            if host == node:
                # Every edge of these is in the forest, so following them ends at a leaf.
                host = node_of(walker.beam[0])
                while not _adopt(graph, parents, host, node):
                    host = graph.edges[host * graph.degree]
        _spread(graph, parents, queue, node, host)
    close_scratch(scratch)


def mend(graph: Graph, steps: int, low: int, high: int, sources: Array, workers: Workers) -> None:
    """Leaves a path from the sources to each of the nodes [low, high), `steps` below the top."""
    alone, count = Workers(1, workers.progress), high - low
    guests = np.zeros(high, np.int32)
    alone.run(lambda a, b: _host_strays(graph, guests, low + a, low + b), count, _SLICE)
    parents, queue = np.full(high, _UNREACHED, np.int32), np.empty(count, np.int32)
    _connect(graph, steps, parents, queue, sources, len(sources), False)
    lost = (low + np.flatnonzero(parents[low:] == _UNREACHED)).astype(np.int32)
    shared = graph, steps, parents, queue
    alone.run(lambda a, b: _connect(*shared, lost[a:b], b - a, True), len(lost), _SLICE)
