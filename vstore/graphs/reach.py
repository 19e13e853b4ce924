"""Mends the base layer so that every node can be found. Pruning alone does not ensure that."""

from typing import Final

import numpy as np

from vstore.codes.nodes import aim_at_node
from vstore.graphs.beam import node_of
from vstore.graphs.walk import Graph, new_walker, walk
from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.pointers import Ints
from vstore.kernels.scratch import close_scratch, open_scratch
from vstore.kernels.topk import NO_KEY
from vstore.kernels.workers import Workers

# A walk towards a node ends among its nearest neighbours, so one of this many must lead to it.
_NEAREST: Final = 3
# At most this share of a node's edges is given over to such guests.
_GUEST_SHARE: Final = 4
_WIDTH: Final = 32
_UNREACHED: Final = -1
_SLICE: Final = 2**12


@step
def _leads_to(graph: Graph, source: int, node: int) -> bool:
    found = False
    for j in range(graph.degree):
        found |= graph.edges[source * graph.degree + j] == node
    return found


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
            if _leads_to(graph, other, node):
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
    """Marks all that a newly reached node leads to. `parents` is a tree of the edges used."""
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
    """Points at the node the host's last edge that the tree does not need."""
    edges = graph.edges + host * graph.degree
    for j in range(graph.degree - 1, -1, -1):
        if edges[j] == host or parents[edges[j]] != host:
            edges[j] = node
            return True
    return False


@kernel
def _connect(graph: Graph, parents: Ints, queue: Ints, start: int, stop: int) -> None:
    scratch = open_scratch()
    walker = new_walker(scratch, graph, _WIDTH)
    if start == 0:
        _spread(graph, parents, queue, graph.entries[0], graph.entries[0])
    for node in range(start, stop):
        if parents[node] != _UNREACHED:
            continue
        aim_at_node(graph.codes, node, walker.target)
        walk(graph, walker, graph.entries, 1, _WIDTH)
        host = _UNREACHED
        for i in range(_WIDTH):
            if walker.beam[i] != NO_KEY and _adopt(graph, parents, node_of(walker.beam[i]), node):
                host = node_of(walker.beam[i])
                break
        if host == _UNREACHED:
            # Every edge of these is in the tree, so following them ends at a leaf.
            host = node_of(walker.beam[0])
            while not _adopt(graph, parents, host, node):
                host = graph.edges[host * graph.degree]
        _spread(graph, parents, queue, node, host)
    close_scratch(scratch)


def mend(base: Graph, workers: Workers) -> None:
    """Afterwards there is a path from the first entry to every node."""
    alone = Workers(1, workers.progress)
    guests = np.zeros(base.base_nodes, np.int32)
    alone.run(lambda start, stop: _host_strays(base, guests, start, stop), len(guests), _SLICE)
    parents, queue = np.full_like(guests, _UNREACHED), np.empty_like(guests)
    alone.run(lambda start, stop: _connect(base, parents, queue, start, stop), len(guests), _SLICE)
