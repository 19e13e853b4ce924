"""A graph without some of its rows, for using those rows as test queries.

A row's own edges would give its answer away. Cutting it out errs on the low side, since its
neighbours dropped edges for its sake; least so for a row that was added after the build.
"""

from collections.abc import Mapping

import numpy as np

from vstore.graphs.walk import Graph
from vstore.kernels.scratch import aligned_copy
from vstore.vectors import Array


def hide_rows(graph: Graph, facts: Mapping[str, int], rows: Array) -> dict[str, Array]:
    """New `edges` and `entries`."""
    base_nodes, hidden = facts["base_nodes"], np.zeros(graph.nodes, bool)
    hidden[:base_nodes] = np.isin(graph.below[:base_nodes], rows)
    for _ in range(facts["upper_layers"]):
        hidden[base_nodes:] = hidden.take(graph.below[base_nodes:], mode="clip")
    edges, shown = aligned_copy(graph.edges), graph.entries[~hidden[graph.entries]]
    sources, places = np.divmod(np.flatnonzero(hidden.take(edges, mode="clip")), graph.degree)
    edges[sources, places] = sources
    return {"edges": edges, "entries": shown if len(shown) else graph.entries}
