"""A graph as it would be without some of its rows, for using those rows as test queries.

A row's own edges would give its answer away. Merely cutting it out is unfair too: its neighbours
dropped edges for its sake, all across the very place that the query asks about. So each edge
into it passes on to one of its own, which measures close to a graph built without it.
"""

from collections.abc import Mapping
from typing import Final

import numpy as np

from vstore.graphs.walk import Graph, leads_to
from vstore.kernels.compiler import kernel, step
from vstore.kernels.pointers import Bytes
from vstore.kernels.scratch import aligned_copy
from vstore.vectors import Array

_MIXER: Final = 40503
# A graph built by insertion has worse edges than those passed on, so some of its are just cut.
_CUT_EVERY: Final = 3


@step
def _bypass(graph: Graph, hidden: Bytes, source: int, node: int) -> int:
    """Any of the node's edges that the source lacks; preferring near ones would flatter."""
    edges, held = graph.edges + node * graph.degree, 0
    while held < graph.degree and edges[held] != node:
        held += 1
    for j in range(held):
        other = edges[((source * _MIXER >> 4) + j) % held]
        if 0 <= other < graph.nodes and not hidden[other] and not leads_to(graph, source, other):
            return other
    return source


@kernel
def _bypass_all(graph: Graph, hidden: Bytes, inserted: bool) -> None:
    for source in range(graph.nodes):
        for place in range(source * graph.degree, (source + 1) * graph.degree):
            node = graph.edges[place]
            if 0 <= node < graph.nodes and hidden[node] and not hidden[source]:
                cut = inserted and place % _CUT_EVERY == 0
                graph.edges[place] = source if cut else _bypass(graph, hidden, source, node)


def hide_rows(
    graph: Graph, facts: Mapping[str, int], rows: Array, inserted: bool
) -> dict[str, Array]:
    """New `edges` and `entries`."""
    base_nodes, hidden = facts["base_nodes"], np.zeros(graph.nodes, bool)
    hidden[:base_nodes] = np.isin(graph.below[:base_nodes], rows)
    for _ in range(facts["upper_layers"]):
        hidden[base_nodes:] = hidden[graph.below[base_nodes:]]
    edges, shown = aligned_copy(graph.edges), graph.entries[~hidden[graph.entries]]
    _bypass_all(graph._replace(edges=edges), hidden, inserted)
    return {"edges": edges, "entries": shown if len(shown) else graph.entries}
