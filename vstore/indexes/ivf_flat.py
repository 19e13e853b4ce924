"""Inverted lists, searched exactly within the probed lists through a screen of 8-bit residuals."""

from typing import NamedTuple

from vstore.codes.centres import Coarse, choose_lists, coarse_of, new_choice
from vstore.codes.nearest import SCREEN_COST
from vstore.codes.screen import Screen, encode, screen_list, screen_of
from vstore.codes.shortlist import clear_shortlist, new_shortlists, settle
from vstore.indexes.data import IndexData
from vstore.indexes.inverted import Shape, index_data, list_method, list_parameters, make_lists
from vstore.indexes.method import Method
from vstore.kernels.compiler import kernel
from vstore.kernels.distances import new_queries, read_query
from vstore.kernels.finish import REFUSED, finish
from vstore.kernels.pointers import Floats, Longs
from vstore.kernels.rows import Rows
from vstore.kernels.scratch import close_scratch, open_scratch
from vstore.kernels.topk import row_of
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

_SHAPE = Shape(per_root=5, least_rows=128)


class FlatLists(NamedTuple):
    coarse: Coarse
    screen: Screen
    covered: int


def build(vectors: Vectors, rows: Array, workers: Workers, **given: int) -> IndexData:
    parameters, arrays = list_parameters(len(rows), _SHAPE, given), {}
    if len(rows):
        state, lists = make_lists(vectors, rows, parameters, workers)
        arrays = encode(state.points.rows, lists, state.centroids, workers)
    return index_data("ivf_flat", parameters, {}, arrays, vectors, len(rows))


def method(index: IndexData, vectors: Vectors) -> Method:
    lists = FlatLists(coarse_of(index.arrays), screen_of(index.arrays), index.covered)
    return list_method(index, search, lists, SCREEN_COST)


@kernel
def search(
    rows: Rows, index: FlatLists, queries: Floats, count: int, k: int, effort: int, found: Longs
) -> int:
    scratch = open_scratch()
    probes = min(max(effort, 1), index.coarse.lists)
    query, shortlist = new_queries(scratch, rows, 1), new_shortlists(scratch, k, 1)
    choice = new_choice(scratch, rows, index.coarse, probes)
    outcome = 0
    for n in range(count):
        if not read_query(queries + n * rows.dim, rows.dim, rows.metric, query):
            outcome = REFUSED
            break
        clear_shortlist(shortlist)
        for i in range(choose_lists(rows, index.coarse, query.working, probes, choice)):
            screen_list(rows, index.screen, row_of(choice.keys[i]), query, choice.probe, shortlist)
        settle(rows, query, shortlist)
        outcome |= finish(rows, query, index.covered, shortlist.best, k, found + 2 * k * n)
    close_scratch(scratch)
    return outcome
