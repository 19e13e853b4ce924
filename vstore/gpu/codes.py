"""Rows as float16 directions from a centre, and lower bounds on scores from their products.

A *score* is the squared distance between working forms, or the negated inner product, as in
`kernels.distances`. For a row at length x and a query at length q whose directions have the
product p, it is x^2 + q^2 - 2 x q p, or -x q p. Bounds leave out q^2, which all rows share.

    directions   (rows, padded dim) float16    unit vectors times SCALE
    lengths      (rows,) float32               at least _SHORTEST, and padded to whole loads
"""

import math
from typing import Final, NamedTuple

from vstore.gpu.language import Floats, Halves, Ints, cu, float32, float64, int64, kernel, step
from vstore.gpu.pool import (
    PER_THREAD,
    Allowed,
    Pool,
    end_round,
    is_allowed,
    make_key,
    offer,
)
from vstore.kernels.rows import COSINE, DOT

# Rows are padded to this many float16: one load of a lane, and what tensor cores ask for.
LOAD: Final = 8
# Lifts a direction's values clear of float16's subnormals.
SCALE: Final = 2.0**12
_SHORTEST: Final = 1e-30
# Rounding to float16 moves each of two directions by 2^-11 of its length at most.
_ROUNDING: Final = 2.0**-10
# Each value adds this much error at most to a float32 sum, even one that truncates.
_SUMMING: Final = 2.0**-22
# Allows for the rounding of lengths, and for float32's underflow.
SQUARE_WEIGHT: Final = 1 - 2.0**-20
_UNDERFLOW: Final = float32(1e-36)


class Stored(NamedTuple):
    """Vectors as they were written. They are in `halves` or else in `singles`."""

    singles: Floats
    halves: Halves
    is_half: int
    dim: int
    metric: int


class Codes(NamedTuple):
    directions: Halves
    lengths: Floats
    padded_dim: int


class Weights(NamedTuple):
    square: float
    product: float
    doubt: float


def weights_for(metric: int, padded_dim: int) -> Weights:
    twice = 1 if metric == DOT else 2
    doubt = _ROUNDING + (padded_dim + 4 * LOAD) * _SUMMING
    return Weights(0.0 if metric == DOT else SQUARE_WEIGHT, twice / SCALE**2, twice * doubt)


@step
def lower_bound(weights: Weights, length: float, query_length: float, product: float) -> float:
    reach = length * query_length * (weights.product * product + weights.doubt)
    return weights.square * length * length - reach - _UNDERFLOW


@step
def value_at(stored: Stored, at: int) -> float:
    return float64(cu.widen(stored.halves[at]) if stored.is_half else stored.singles[at])


@step
def _length(stored: Stored, start: int, shrink: float, centre: Floats, centring: float) -> float:
    squares = float64(0)
    for i in range(cu.lane(), stored.dim, cu.lanes()):
        gap = value_at(stored, start + i) * shrink - centring * centre[i]
        squares += gap * gap
    return math.sqrt(cu.team_sum(squares))


@kernel
def encode(
    stored: Stored, numbers: Ints, is_listed: int, count: int, centre: Floats, codes: Codes
) -> None:
    """Codes the first `count` rows, or those that `numbers` lists."""
    for n in range(cu.block() * cu.teams() + cu.team(), count, cu.blocks() * cu.teams()):
        start, shrink = (int64(numbers[n]) if is_listed else n) * stored.dim, float64(1)
        if stored.metric == COSINE:
            shrink = 1 / _length(stored, start, shrink, centre, float64(0))
        length = max(_length(stored, start, shrink, centre, float64(1)), _SHORTEST)
        stretch = SCALE / length
        for i in range(cu.lane(), codes.padded_dim, cu.lanes()):
            gap = value_at(stored, start + i) * shrink - centre[i] if i < stored.dim else 0.0
            codes.directions[n * codes.padded_dim + i] = cu.narrow(float32(gap * stretch))
        if cu.lane() == 0:
            codes.lengths[n] = length


@step
def bound_of(codes: Codes, queries: Codes, weights: Weights, row: int) -> float:
    """A team bounds the score of one row for the block's query."""
    dim, stride, total = codes.padded_dim, LOAD * cu.lanes(), float32(0)
    rows, own, length = codes.directions, queries.directions, codes.lengths[row]
    start, own_start = row * dim, cu.block() * dim
    # Two loads a turn, with no branch between them, wait for memory together.
    for at in range(LOAD * cu.lane(), dim, 2 * stride):
        later = at + stride if at + stride < dim else at
        first = cu.product_of_eight(rows, start + at, own, own_start + at)
        second = cu.product_of_eight(rows, start + later, own, own_start + later)
        total += first + second * float32(later > at)
    return lower_bound(weights, length, queries.lengths[cu.block()], cu.team_sum(total))


@step
def offer_rows(
    pool: Pool,
    limit: int,
    codes: Codes,
    queries: Codes,
    weights: Weights,
    allowed: Allowed,
    labels: Ints,
    start: int,
    stop: int,
) -> int:
    """Offers the allowed rows among `labels[start:stop]`, and returns the new limit."""
    span = PER_THREAD * cu.threads()
    for first in range(start, stop, span):
        for slot in range(first + cu.team(), min(first + span, stop), cu.teams()):
            row = int64(labels[slot])
            if is_allowed(allowed, row):
                key = make_key(bound_of(codes, queries, weights, row), row)
                if cu.lane() == 0 and key < limit:
                    offer(pool, key)
        limit = end_round(pool, limit, False)
    return limit
