"""A graph without some of its rows, for using those rows as test queries.

A row's own edges would give its answer away, so it is cut out. That alone leaves a hole just where
the query lands, since its neighbours dropped edges for its sake. So a node that led to it takes
instead the nearest of the row's neighbours that none of its other edges leads towards.
"""

from typing import Final, NamedTuple

import numpy as np

from vstore.codes.nodes import GROUP, Target, aim_at_node, new_target, score_nodes
from vstore.graphs.search import GraphIndex
from vstore.graphs.walk import Graph, leads_to
from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.pointers import Bytes, Floats, Ints, Longs
from vstore.kernels.rows import prefetch_bytes
from vstore.kernels.scratch import Scratch, aligned_copy, close_scratch, open_scratch, reserve
from vstore.vectors import Array

# An edge with fewer than this many after it was added last, as a reverse edge, and displaced none.
_FEWEST_LATER: Final = 2
# Under a build's, so that the mended graph is sooner too poor than too good.
_SLACK: Final = 1.05
# A graph linked by detours has few edges in new directions, so each one given to it helps more.
_DETOURS_SLACK: Final = 0.96


class _Ends(NamedTuple):
    """Some nodes, with their scores from the node whose edge is being replaced."""

    nodes: Ints
    scores: Floats


@step
def _new_ends(scratch: Scratch, graph: Graph) -> _Ends:
    room = graph.degree + GROUP
    return _Ends(reserve(scratch, np.int32, room), reserve(scratch, np.float32, room))


@routine
def _list_ends(
    graph: Graph, hidden: Bytes, edges: Ints, source: int, is_new: bool, to: Ints
) -> int:
    """The shown ends of `edges`; if `is_new`, only those that `source` has no edge to."""
    count = 0
    for j in range(graph.degree):
        end = edges[j]
        # The bounds keep a damaged edge from becoming a wild address.
        is_shown = 0 <= end < graph.nodes and end != source and not hidden[end]
        if is_shown and not (is_new and leads_to(graph, source, end)):
            prefetch_bytes(graph.codes.data + end * graph.codes.size, graph.codes.size)
            to[count] = end
            count += 1
    return count


@routine
def _score_from(
    graph: Graph, target: Target, node: int, others: Ints, count: int, scores: Floats
) -> None:
    aim_at_node(graph.codes, node, target)
    score_nodes(graph.codes, target, others, count, scores)


@kernel
def _replace_edges(
    graph: Graph, whole: Ints, hidden: Bytes, holes: Longs, count: int, slack: float
) -> None:
    """`holes` are the places where `whole` has an edge to a hidden node, and `graph` has none."""
    scratch = open_scratch()
    target, degree = new_target(scratch, graph.codes, graph.degree), graph.degree
    own, offered = _new_ends(scratch, graph), _new_ends(scratch, graph)
    across = reserve(scratch, np.float32, degree + GROUP)
    for h in range(count):
        source, lost = holes[h] // degree, min(max(whole[holes[h]], 0), graph.nodes - 1)
        later = 0
        for place in range(holes[h] + 1, (source + 1) * degree):
            later += graph.edges[place] != source
        if hidden[source] or later < _FEWEST_LATER:
            continue
        owned = _list_ends(graph, hidden, graph.edges + source * degree, source, False, own.nodes)
        left = _list_ends(graph, hidden, whole + lost * degree, source, True, offered.nodes)
        _score_from(graph, target, source, own.nodes, owned, own.scores)
        score_nodes(graph.codes, target, offered.nodes, left, offered.scores)
        for j in range(owned):
            if not left:
                break
            _score_from(graph, target, own.nodes[j], offered.nodes, left, across)
            kept = 0
            for i in range(left):
                offered.nodes[kept], offered.scores[kept] = offered.nodes[i], offered.scores[i]
                reach = across[i] + (slack - 1) * abs(across[i])
                kept += offered.scores[i] < max(own.scores[j], reach)
            left = kept
        nearest = np.inf
        for i in range(left):
            if offered.scores[i] < nearest:
                nearest, graph.edges[holes[h]] = offered.scores[i], offered.nodes[i]
    close_scratch(scratch)


def _has_only(index: GraphIndex, rows: Array) -> Array:
    """For each base node, whether every row that it stands for is among `rows`."""
    labels, twins = index.labels, index.twins
    has_only = np.isin(labels, rows)
    shared = np.flatnonzero(labels < 0)
    runs = np.cumsum(twins < 0) - (twins < 0)
    others = np.bincount(runs, ~np.isin(np.maximum(twins, ~twins), rows))
    has_only[shared] = others[runs[~labels[shared]]] == 0
    return has_only


def hide_rows(index: GraphIndex, rows: Array, by_detours: bool = False) -> dict[str, Array]:
    """New `edges` and `entries`."""
    graph, base_nodes = index.graph, index.base_nodes
    hidden = np.zeros(graph.nodes, bool)
    hidden[:base_nodes] = _has_only(index, rows)
    for _ in range(index.upper_layers):
        hidden[base_nodes:] = hidden.take(graph.below[base_nodes:], mode="clip")
    edges, shown = aligned_copy(graph.edges), graph.entries[~hidden[graph.entries]]
    holes = np.flatnonzero(hidden.take(edges, mode="clip"))
    edges.flat[holes] = holes // graph.degree
    # Products have no zero for a slack to scale from, so they get none that could flatter.
    slack = _DETOURS_SLACK if by_detours else 1.0 if graph.codes.by_product else _SLACK
    _replace_edges(graph._replace(edges=edges), graph.edges, hidden, holes, len(holes), slack)
    return {"edges": edges, "entries": shown if len(shown) else graph.entries}
