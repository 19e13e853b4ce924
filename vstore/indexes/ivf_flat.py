"""Inverted lists, searched exactly within the probed lists through a screen of 8-bit residuals."""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from vstore.clustering.lloyd import Clustering
from vstore.codes.centres import Coarse, choose_lists, coarse_of, new_choice
from vstore.codes.fronts import encode_fronts, fronts_of
from vstore.codes.lists import Lists
from vstore.codes.nearest import SCREEN_COST
from vstore.codes.rounds import blocks_within
from vstore.codes.screen import Screen, encode, screen_list, screen_of
from vstore.codes.shortlist import clear_shortlist, new_shortlists, settle
from vstore.indexes.data import IndexData
from vstore.indexes.front_search import FrontLists
from vstore.indexes.front_search import search as search_fronts
from vstore.indexes.front_sizing import choose_axes
from vstore.indexes.inverted import (
    Shape,
    index_data,
    list_method,
    list_parameters,
    make_lists,
    usual_probes,
)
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


def _encode(
    state: Clustering, lists: Lists, rng: np.random.Generator, workers: Workers
) -> dict[str, Array]:
    rows, centres = state.points.rows, state.centroids
    # BLAS sums in another order on more threads, and would start its own beside the workers'.
    with threadpool_limits(1):
        axes = choose_axes(state, usual_probes(len(centres)), rng)
        if axes is not None:
            return encode_fronts(rows, lists, centres, axes, workers)
    return encode(rows, lists, centres, workers)


def build(vectors: Vectors, rows: Array, workers: Workers, **given: int) -> IndexData:
    parameters, arrays = list_parameters(len(rows), _SHAPE, given), {}
    if len(rows):
        state, lists = make_lists(vectors, rows, parameters, workers)
        arrays = _encode(state, lists, np.random.default_rng(parameters["seed"]), workers)
    return index_data("ivf_flat", parameters, {}, arrays, vectors, len(rows))


def method(index: IndexData, vectors: Vectors) -> Method:
    coarse = coarse_of(index.arrays)
    if "axes" in index.arrays:
        fronts = fronts_of(index.arrays)
        pruned = FrontLists(coarse, fronts, blocks_within(fronts.screen.starts), index.covered)
        return list_method(index, search_fronts, pruned, SCREEN_COST)
    lists = FlatLists(coarse, screen_of(index.arrays), index.covered)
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
