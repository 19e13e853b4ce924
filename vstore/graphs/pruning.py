"""Chooses a node's edges: nearest first, leaving out what a chosen edge already leads towards."""

from typing import NamedTuple

import numpy as np

from vstore.codes.nodes import GROUP, Codes, Target, aim_at_node, new_target, score_nodes
from vstore.graphs.beam import clear_beam, insert, new_beam, node_of
from vstore.kernels.compiler import routine, step
from vstore.kernels.pointers import Floats, Ints, Longs
from vstore.kernels.rows import prefetch_bytes
from vstore.kernels.scratch import Scratch, reserve
from vstore.kernels.topk import NO_KEY, make_key, score_of


class Pruner(NamedTuple):
    target: Target
    keys: Longs
    nodes: Ints
    distances: Floats  # from the node whose edges these are
    scores: Floats


@step
def new_pruner(scratch: Scratch, codes: Codes, most: int) -> Pruner:
    return Pruner(
        new_target(scratch, codes, most),
        new_beam(scratch, most),
        reserve(scratch, np.int32, most + GROUP),
        reserve(scratch, np.float32, most),
        reserve(scratch, np.float32, most + GROUP),
    )


@routine
def _score_from(codes: Codes, pruner: Pruner, node: int, others: Ints, count: int) -> None:
    aim_at_node(codes, node, pruner.target)
    score_nodes(codes, pruner.target, others, count, pruner.scores)


@routine
def choose_edges(
    codes: Codes,
    pruner: Pruner,
    node: int,
    beam: Longs,
    width: int,
    slack: float,
    edges: Ints,
    most: int,
) -> int:
    """Writes up to `most` edges from a beam of candidates, and returns how many.

    A candidate is dropped once a chosen node is nearer to it than this one is, by the factor
    `slack` in squared distance.
    """
    nodes, distances, count = pruner.nodes, pruner.distances, 0
    for i in range(width):
        nodes[count], distances[count] = node_of(beam[i]), score_of(beam[i])
        count += beam[i] != NO_KEY and node_of(beam[i]) != node
    chosen = 0
    while count and chosen < most:
        edges[chosen] = nodes[0]
        chosen += 1
        _score_from(codes, pruner, nodes[0], nodes + 1, count - 1)
        kept = 0
        for i in range(1, count):
            nodes[kept], distances[kept] = nodes[i], distances[i]
            kept += slack * pruner.scores[i - 1] > distances[i]
        count = kept
    return chosen


@routine
def prune_edges(
    codes: Codes, pruner: Pruner, node: int, slack: float, edges: Ints, count: int, most: int
) -> int:
    """Chooses again among a node's own edges, and blanks the rest."""
    for i in range(count):
        prefetch_bytes(codes.data + edges[i] * codes.size, codes.size)
        pruner.nodes[i] = edges[i]
    _score_from(codes, pruner, node, pruner.nodes, count)
    clear_beam(pruner.keys, count)
    for i in range(count):
        insert(pruner.keys, count, make_key(pruner.scores[i], 2 * edges[i]))
        edges[i] = node
    return choose_edges(codes, pruner, node, pruner.keys, count, slack, edges, most)
