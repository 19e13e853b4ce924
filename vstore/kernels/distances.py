"""Exact distances from a query to stored rows: the only source of a reported distance.

Sums run in float64 and are rounded once, to float32. Indexes estimate a *score* instead, which
orders rows alike: the squared distance between working forms, or the negated inner product.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from vstore.kernels.across import bits, total
from vstore.kernels.compiler import routine, step
from vstore.kernels.fetching import fetch_vectors, is_cold
from vstore.kernels.lanes import convert, load, magnitude, multiply_add, splat, store
from vstore.kernels.pointers import Bytes, Doubles, Floats, Longs, cast, prefetch
from vstore.kernels.rows import (
    COSINE,
    DOT,
    EUCLIDEAN,
    WIDTH,
    Rows,
    prefetch_bytes,
    to_working,
    values_at,
    vector_at,
)
from vstore.kernels.scratch import Scratch, reserve
from vstore.kernels.topk import make_key, offer, row_of
from vstore.metrics import MAX_MAGNITUDE

_ALL_LANES: Final = 2**WIDTH - 1
# Rounding leaves parallel vectors a cosine distance below this; they are reported as 0, and tie.
_COSINE_NOISE: Final = 1e-14
LOOKAHEAD_BYTES: Final = 8192
_AHEAD_BYTES: Final = 4096
# Touching this many scattered rows at once lets their page look-ups overlap.
_EARLY_ROWS: Final = 32


class Query(NamedTuple):
    values: Doubles
    square: Doubles  # one value: the squared length
    working: Floats


@step
def new_queries(scratch: Scratch, rows: Rows, count: int) -> Query:
    values = reserve(scratch, np.float64, count * rows.padded_dim)
    working = reserve(scratch, np.float32, count * rows.padded_dim)
    return Query(values, reserve(scratch, np.float64, count), working)


@step
def nth_query(queries: Query, rows: Rows, n: int) -> Query:
    start = n * rows.padded_dim
    return Query(queries.values + start, queries.square + n, queries.working + start)


@routine
def read_query(source: Floats, dim: int, metric: int, query: Query) -> bool:
    """False for a query that must be refused: not finite, too large, or zero under cosine."""
    vector = cast(source, np.uint8)
    squares = splat(0, np.float64, WIDTH)
    in_range = _ALL_LANES
    for at in range(0, dim, WIDTH):
        singles = values_at(vector, at, dim, 4 * dim)
        in_range &= bits(magnitude(singles) <= MAX_MAGNITUDE)
        values = convert(singles, np.float64)
        store(query.values + at, values)
        squares = multiply_add(values, values, squares)
    query.square[0] = total(squares)
    to_working(vector, dim, 4 * dim, metric, query.working)
    return in_range == _ALL_LANES and (metric != COSINE or query.square[0] > 0)


@routine
def _distance(
    vector: Bytes, dim: int, row_bytes: int, metric: int, query: Query, ahead: Bytes
) -> float:
    """Fetches the vector at `ahead` meanwhile, a line for each line read."""
    stride = 4 if row_bytes == 4 * dim else 2
    products = squares = splat(0, np.float64, WIDTH)
    if metric == EUCLIDEAN:
        for at in range(0, dim, WIDTH):
            prefetch(ahead + at * stride)
            values = convert(values_at(vector, at, dim, row_bytes), np.float64)
            gaps = values - load(query.values + at, WIDTH)
            squares = multiply_add(gaps, gaps, squares)
        return math.sqrt(total(squares))
    for at in range(0, dim, WIDTH):
        prefetch(ahead + at * stride)
        values = convert(values_at(vector, at, dim, row_bytes), np.float64)
        products = multiply_add(values, load(query.values + at, WIDTH), products)
        squares = multiply_add(values, values, squares)
    if metric == DOT:
        return -total(products)
    distance = 1 - total(products) / math.sqrt(total(squares) * query.square[0])
    return distance if distance > _COSINE_NOISE else 0.0


@step
def key_fetching(rows: Rows, query: Query, row: int, later_row: int) -> int:
    vector, later = vector_at(rows, row), vector_at(rows, later_row)
    return make_key(_distance(vector, rows.dim, rows.row_bytes, rows.metric, query, later), row)


@step
def exact_key(rows: Rows, query: Query, row: int) -> int:
    return key_fetching(rows, query, row, row)


@step
def as_score(metric: int, distance: float) -> float:
    if metric == EUCLIDEAN:
        return distance * distance
    return distance + distance if metric == COSINE else distance


@routine
def rescore(rows: Rows, query: Query, candidates: Longs, count: int, best: Longs, k: int) -> None:
    """Replaces each candidate, the key of an allowed row, by its exact key and offers that."""
    if is_cold(rows):
        fetch_vectors(rows, candidates, count)
    ahead = min(1 + _AHEAD_BYTES // rows.row_bytes, count)
    for i in range(min(count, _EARLY_ROWS)):
        prefetch(vector_at(rows, row_of(candidates[i])))
    for i in range(ahead):
        prefetch_bytes(vector_at(rows, row_of(candidates[i])), rows.row_bytes)
    for i in range(count):
        later = row_of(candidates[min(i + ahead, count - 1)])
        candidates[i] = key_fetching(rows, query, row_of(candidates[i]), later)
        offer(best, k, candidates[i])
