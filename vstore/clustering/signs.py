"""RaBitQKMeans's assignment: points are coded once, at one bit, and each centroid scans them."""

import functools
from typing import Final, NamedTuple

import numpy as np

from vstore.clustering.exact import assign_exactly
from vstore.clustering.points import Assign, Assigner, Labelling, Points, consider, start_point
from vstore.codes.centres import middle
from vstore.codes.estimates import block_scores
from vstore.codes.lists import BLOCK, Lists
from vstore.codes.product import Table, empty_tables, nth_table, packed_products, tabulate
from vstore.codes.rabitq import sign_coding
from vstore.codes.residuals import Residuals, encode_residuals, residuals_of, turn
from vstore.codes.scalar import inner_product
from vstore.kernels.compiler import kernel
from vstore.kernels.lanes import load, minimum, select, splat, store
from vstore.kernels.pointers import Floats
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.structs import pin
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# Fewer signs than this say too little about a point, and a full product is as fast.
_FEWEST_DIMS: Final = 64
_CENTRE_SAMPLE: Final = 4096
# The codes of this many points stay in the nearest cache while every centroid scans them.
_GROUP: Final = 4 * BLOCK


class _Queries(NamedTuple):
    coded: Residuals
    tables: Table
    squares: Floats  # of each centroid's distance from the origin
    k: int


@kernel
def _tabulate(queries: _Queries, centroids: Floats, dim: int) -> None:
    scratch, coded = open_scratch(), queries.coded
    turned = reserve(scratch, np.float32, coded.rotation.dim)
    spare = reserve(scratch, np.float32, coded.rotation.dim)
    for number in range(queries.k):
        turn(coded, centroids + number * dim, coded.origin, dim, turned, spare)
        tabulate(coded.product, turned, nth_table(queries.tables, coded.product, number))
        queries.squares[number] = inner_product(turned, turned, coded.rotation.dim)
    close_scratch(scratch)


@kernel
def _assign(queries: _Queries, task: Labelling, start: int, stop: int) -> None:
    """`start` is the first point of a block."""
    scratch, coded = open_scratch(), queries.coded
    bests, winners = reserve(scratch, np.float32, _GROUP), reserve(scratch, np.int32, _GROUP)
    point = reserve(scratch, np.float32, task.rows.padded_dim)
    least = reserve(scratch, np.float64, 1)
    for first in range(start, stop, _GROUP):
        members = min(_GROUP, stop - first)
        store(bests, splat(np.inf, np.float32, _GROUP))
        store(winners, splat(0, np.int32, _GROUP))
        for number in range(queries.k):
            table = nth_table(queries.tables, coded.product, number)
            for at in range(0, members, BLOCK):
                block = (first + at) // BLOCK
                codes = coded.codes + block * coded.product.depth * BLOCK
                products = packed_products(coded.product, codes, codes, table)
                scores = block_scores(coded, block, products, 0) + queries.squares[number]
                best = load(bests + at, BLOCK)
                store(winners + at, select(scores < best, number, load(winners + at, BLOCK)))
                store(bests + at, minimum(scores, best))
        for n in range(members):
            start_point(task, first + n, point, least)
            if winners[n] != task.labels[first + n]:
                consider(task, first + n, point, winners[n], least)
    close_scratch(scratch)


def sign_assigner(points: Points, rng: np.random.Generator, workers: Workers) -> Assigner:
    """An assigner for these points alone."""
    if points.rows.dim < _FEWEST_DIMS:
        return assign_exactly
    origin = middle(points.at(points.draw(_CENTRE_SAMPLE, rng)).matrix())
    space = {"centres": origin, "origin": origin, "anchored": np.zeros(1, np.uint8)}
    coding = sign_coding(points.rows.dim, 1, rng)
    arrays, _ = encode_residuals(points.rows, Lists.single(points.numbers), space, coding, workers)
    coded = residuals_of(arrays, coding.parts)

    def prepare(centroids: Array) -> Assign:
        k, dim = centroids.shape
        queries = pin(_Queries(coded, empty_tables(coded.product, k), np.empty(k, np.float32), k))
        _tabulate(queries, centroids, dim)
        return functools.partial(_assign.unchecked, queries)

    return prepare
