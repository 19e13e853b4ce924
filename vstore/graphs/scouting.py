"""A first walk by direction, for rows that crowd around hubs.

Where lengths about the mean vary, the short rows are near to everything. A walk by distance sinks
among them, and misses the long rows that resemble its query. A walk by product finds those, and
a walk by distance that starts there still finds the hubs, because every node leads to some.
"""

from typing import Final

import numpy as np

from vstore.codes.nodes import FLOAT_BITS, GROUP, aim_at_node, count_squares
from vstore.graphs.beam import node_of
from vstore.graphs.walk import Graph, Walker, new_walker, walk, walk_down
from vstore.kernels.compiler import kernel, routine
from vstore.kernels.pointers import Longs
from vstore.kernels.scratch import close_scratch, open_scratch

# The first walk has a place for each this many in the second, but no fewer than the least.
_PLACES_PER_SCOUT, _FEWEST_SCOUTS = 16, 8
_TRIALS, _TRIAL_WIDTH = 512, 16
# Scouting is kept if this share more of the nodes find themselves than by one walk as long.
_LEAST_GAIN: Final = 0.03
_PLAIN_WIDTH: Final = _TRIAL_WIDTH + _FEWEST_SCOUTS


@routine
def scout_and_walk(graph: Graph, walker: Walker, steps: int, width: int) -> None:
    scouts = min(max(width // _PLACES_PER_SCOUT, _FEWEST_SCOUTS), width, GROUP)
    count_squares(walker.target, False)
    walk_down(graph, walker, steps, scouts)
    count_squares(walker.target, True)
    for i in range(scouts):
        walker.starts[i] = node_of(walker.beam[i])
    walk(graph, walker, walker.starts, scouts, width)


@kernel
def _gain_by_scouting(graph: Graph, steps: int, nodes: Longs, count: int) -> int:
    scratch = open_scratch()
    walker, gain = new_walker(scratch, graph, _PLAIN_WIDTH), 0
    for i in range(count):
        aim_at_node(graph.codes, nodes[i], walker.target)
        scout_and_walk(graph, walker, steps, _TRIAL_WIDTH)
        gain += node_of(walker.beam[0]) == nodes[i]
        walk_down(graph, walker, steps, _PLAIN_WIDTH)
        gain -= node_of(walker.beam[0]) == nodes[i]
    close_scratch(scratch)
    return gain


def needs_scouting(graph: Graph, upper_layers: int, base_nodes: int) -> bool:
    if graph.codes.by_product or graph.codes.bits == FLOAT_BITS:
        return False
    nodes = np.arange(0, base_nodes, 1 + base_nodes // _TRIALS)
    return bool(
        _gain_by_scouting(graph, upper_layers, nodes, len(nodes)) > _LEAST_GAIN * len(nodes)
    )
