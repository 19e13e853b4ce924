"""Finds the exact k best rows from bounds on their scores, reading as few vectors as it can.

A row waits while its lower bound is below `limit`, the k-th smallest upper bound so far.
"""

from typing import Final, NamedTuple

import numpy as np

from vstore.kernels.compiler import routine, step
from vstore.kernels.distances import Query, as_score, rescore
from vstore.kernels.fetching import fetch_hits, is_cold
from vstore.kernels.pointers import Floats, Longs
from vstore.kernels.rows import Rows
from vstore.kernels.scratch import Scratch, reserve
from vstore.kernels.topk import clear_heap, make_key, offer, score_of

_WAITING_PER_HIT: Final = 8
_SPARE_WAITING: Final = 256


class Shortlist(NamedTuple):
    k: int
    capacity: int
    best: Longs  # a heap of exact keys
    uppers: Longs  # a heap of upper-bound keys
    waiting: Longs  # upper-bound keys
    lowers: Floats  # beside `waiting`
    count: Longs  # one value: how many wait
    limit: Floats  # one value


@step
def new_shortlists(scratch: Scratch, k: int, count: int) -> Shortlist:
    capacity = _WAITING_PER_HIT * k + _SPARE_WAITING
    return Shortlist(
        k,
        capacity,
        reserve(scratch, np.int64, count * k),
        reserve(scratch, np.int64, count * k),
        reserve(scratch, np.int64, count * capacity),
        reserve(scratch, np.float32, count * capacity),
        reserve(scratch, np.int64, count),
        reserve(scratch, np.float32, count),
    )


@step
def nth_shortlist(lists: Shortlist, n: int) -> Shortlist:
    k, capacity = lists.k, lists.capacity
    return Shortlist(
        k,
        capacity,
        lists.best + n * k,
        lists.uppers + n * k,
        lists.waiting + n * capacity,
        lists.lowers + n * capacity,
        lists.count + n,
        lists.limit + n,
    )


@step
def clear_shortlist(shortlist: Shortlist) -> None:
    clear_heap(shortlist.best, shortlist.k)
    clear_heap(shortlist.uppers, shortlist.k)
    shortlist.count[0] = 0
    shortlist.limit[0] = np.inf


@routine
def settle(rows: Rows, query: Query, shortlist: Shortlist) -> None:
    """Re-scores the likeliest k rows, then only the others that could still beat them."""
    k, waiting, lowers = shortlist.k, shortlist.waiting, shortlist.lowers
    likely = 0
    for i in range(shortlist.count[0]):
        if waiting[i] <= shortlist.uppers[0]:
            waiting[i], waiting[likely] = waiting[likely], waiting[i]
            lowers[i] = lowers[likely]
            likely += 1
    if is_cold(rows):
        fetch_hits(rows, waiting, likely)
    rescore(rows, query, waiting, likely, shortlist.best, k)
    limit = min(shortlist.limit[0], as_score(rows.metric, score_of(shortlist.best[0])))
    doubtful = 0
    for i in range(likely, shortlist.count[0]):
        waiting[doubtful] = waiting[i]
        doubtful += lowers[i] < limit
    rescore(rows, query, waiting, doubtful, shortlist.best, k)
    shortlist.count[0] = 0
    shortlist.limit[0] = limit


@step
def enlist(
    rows: Rows, query: Query, shortlist: Shortlist, row: int, lower: float, upper: float
) -> None:
    key, count = make_key(upper, row), shortlist.count[0]
    shortlist.waiting[count] = key
    shortlist.lowers[count] = lower
    shortlist.count[0] = count + 1
    offer(shortlist.uppers, shortlist.k, key)
    shortlist.limit[0] = min(shortlist.limit[0], score_of(shortlist.uppers[0]))
    if count + 1 == shortlist.capacity:
        settle(rows, query, shortlist)
