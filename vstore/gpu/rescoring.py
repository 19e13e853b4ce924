"""The end of every search: exact distances for a shortlist, and whether that was long enough.

A *shortlist* holds the keys of the smallest lower bounds. No row outside it can score below its
last key, so the hits are sure if the k-th of them is nearer than that.
"""

import math
from collections.abc import Callable
from typing import Final, NamedTuple

import numpy as np

from vstore.gpu.codes import SQUARE_WEIGHT, Codes, Stored, value_at
from vstore.gpu.device import Held, upload
from vstore.gpu.language import Floats, Ints, Longs, cu, float32, float64, int64, kernel, step
from vstore.gpu.pool import (
    MOST_KEPT,
    make_key,
    pool_bytes,
    row_of,
    score_of,
    smallest_of,
    sort_keys,
    write_keys,
)
from vstore.gpu.space import FULL_GRID, Space
from vstore.kernels.rows import DOT, EUCLIDEAN
from vstore.kernels.topk import NO_KEY, NO_ROW
from vstore.vectors import Array, Vectors

SURE, UNSURE, SHORT = range(3)
# What a shortlist's keys are: as `codes` describes, bounds on whole scores, or a bare ranking.
CODE_BOUNDS, WHOLE_BOUNDS, RANKING = range(3)
# As on the CPU, parallel vectors are reported at a cosine distance of 0.
_COSINE_NOISE: Final = 1e-14
# The rounding of a float64 distance, as a share of it, and for cosine outright.
_FLOAT64_SHARE, _COSINE_SLACK = 1e-9, 1e-11
_MOST_QUERIES: Final = 4096
_GROWTH: Final = 8
# One block merges a query's splits, so they hold at most this many keys.
_MOST_MERGED: Final = 8 * MOST_KEPT


class Batch(NamedTuple):
    host: Array
    values: Held
    codes: Codes


# Gives a batch's shortlists of some size, shaped (queries, splits, size).
Shortlister = Callable[[Batch, int], Held]


def splits_for(queries: int, size: int, most: int) -> int:
    """Among how many blocks to share each query's work, which has `most` pieces."""
    return max(min(FULL_GRID // queries, _MOST_MERGED // size, most), 1)


@step
def exact_distance(stored: Stored, place: int, queries: Floats) -> float:
    """A team measures one row from the block's query. It sums in float64, as the CPU does."""
    start, own_start = place * stored.dim, cu.block() * stored.dim
    products = squares = own_squares = float64(0)
    if stored.metric == EUCLIDEAN:
        for i in range(cu.lane(), stored.dim, cu.lanes()):
            gap = value_at(stored, start + i) - float64(queries[own_start + i])
            squares += gap * gap
        return float32(math.sqrt(cu.team_sum(squares)))
    for i in range(cu.lane(), stored.dim, cu.lanes()):
        value, own = value_at(stored, start + i), float64(queries[own_start + i])
        products += value * own
        squares += value * value
        own_squares += own * own
    products = cu.team_sum(products)
    if stored.metric == DOT:
        return float32(-products)
    distance = 1 - products / math.sqrt(cu.team_sum(squares) * cu.team_sum(own_squares))
    return float32(distance if distance > _COSINE_NOISE else 0.0)


@step
def _least_distance(metric: int, bound: float) -> float:
    """The least that a row with this bound on its score could be reported at."""
    if metric == DOT:
        return float32(bound)
    if metric == EUCLIDEAN:
        return float32(math.sqrt(max(bound, 0.0)) * (1 - _FLOAT64_SHARE))
    return float32(bound / 2 - _COSINE_SLACK)


@kernel
def merge(kept: Longs, offered: int, size: int, merged: Longs) -> None:
    write_keys(smallest_of(kept, offered, size), merged)


@kernel
def settle(
    stored: Stored,
    is_gathered: int,
    queries: Floats,
    lengths: Floats,
    kept: Longs,
    offered: int,
    size: int,
    meaning: int,
    k: int,
    answers: Longs,
) -> None:
    """Writes each query's k keys and its verdict. Gathered vectors follow the shortlists' order."""
    pool, query = smallest_of(kept, offered, size), cu.block()
    last = pool.keys[size - 1]
    cu.barrier()
    for i in range(cu.team(), size, cu.teams()):
        key = pool.keys[i]
        if key != NO_KEY:
            place = query * size + i if is_gathered else row_of(key)
            distance = exact_distance(stored, place, queries)
            if cu.lane() == 0:
                pool.keys[i] = make_key(distance, row_of(key))
    sort_keys(pool, size)
    for i in range(cu.thread(), k, cu.threads()):
        answers[query * (k + 1) + i] = pool.keys[i]
    if cu.thread() == 0:
        worst, bound = pool.keys[k - 1], float64(score_of(last))
        if meaning == CODE_BOUNDS and stored.metric != DOT:
            bound += SQUARE_WEIGHT * float64(lengths[query]) * float64(lengths[query])
        is_whole = last == NO_KEY or meaning == RANKING
        is_sure = is_whole or _least_distance(stored.metric, bound) > score_of(worst)
        answers[query * (k + 1) + k] = SHORT if worst >= NO_KEY else SURE if is_sure else UNSURE


@kernel
def measure(
    stored: Stored, numbers: Ints, is_gathered: int, count: int, queries: Floats, keys: Longs
) -> None:
    """The exact key of each numbered row, shaped (queries, count)."""
    for i in range(cu.split() * cu.teams() + cu.team(), count, cu.splits() * cu.teams()):
        row = int64(numbers[i])
        distance = exact_distance(stored, i if is_gathered else row, queries)
        if cu.lane() == 0:
            keys[cu.block() * count + i] = make_key(distance, row)


def _settled(
    space: Space, vectors: Vectors, batch: Batch, kept: Held, meaning: int, k: int
) -> Array:
    device, (count, splits, size) = space.device, kept.shape
    grid, shared, matrix = (count, 1), pool_bytes(size), space.vectors(vectors)
    if is_gathered := matrix is None:
        merged = device.empty((count, 1, size), np.int64)
        device.launch(merge, grid, shared, kept, splits * size, size, merged)
        rows = np.minimum(device.read(merged).ravel() & NO_ROW, len(vectors) - 1)
        kept, splits, matrix = merged, 1, upload(device, vectors.take(rows))
    answers = device.empty((count, k + 1), np.int64)
    own = space.as_stored(matrix), is_gathered, batch.values, batch.codes.lengths
    device.launch(settle, grid, shared, *own, kept, splits * size, size, meaning, k, answers)
    return device.read(answers)


def search(
    space: Space,
    vectors: Vectors,
    queries: Array,
    k: int,
    shortlister: Shortlister,
    size: int,
    meaning: int = CODE_BOUNDS,
    query_bytes: int = 0,
) -> tuple[Array, Array]:
    """Keys and verdicts. Shortlists start at `size`, and grow for the queries that are unsure.

    The shortlister needs `query_bytes` of device memory for each query.
    """
    answers = np.empty((len(queries), k + 1), np.int64)
    waiting: Array | None = None
    while waiting is None or (len(waiting) and size < MOST_KEPT):
        size = min(size if waiting is None else size * _GROWTH, MOST_KEPT)
        asked = queries if waiting is None else queries[waiting]
        each = max(size * space.row_bytes, 8 * size, 4 * space.padded_dim, query_bytes)
        span, parts = max(min(space.device.workspace // each, _MOST_QUERIES), 1), []
        for start in range(0, len(asked), span):
            values = upload(space.device, some := asked[start : start + span])
            batch = Batch(some, values, space.encode(values))
            parts.append(_settled(space, vectors, batch, shortlister(batch, size), meaning, k))
        answers[slice(None) if waiting is None else waiting] = np.concatenate(parts)
        waiting = np.flatnonzero(answers[:, k] == UNSURE)
    return answers[:, :k], answers[:, k]


def usual_size(k: int) -> int:
    """A shortlist that nearly always holds the k nearest by float16 codes."""
    return 2 * k + 12
