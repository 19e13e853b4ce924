"""Runs a batch of queries through a search kernel, in slices, and reads the outcome."""

import math
from collections.abc import Callable
from typing import Any, Final

import numpy as np

from vstore.errors import InvalidInputError
from vstore.kernels.finish import REFUSED, SHORT_MARK
from vstore.kernels.rows import WIDTH
from vstore.kernels.structs import pin
from vstore.kernels.workers import Workers
from vstore.metrics import MAX_MAGNITUDE
from vstore.vectors import Array

# A slice of a batch reads about this many values, or the like in other work: a tenth of a second.
_SLICE_VALUES: Final = 2**31
_SLICES_PER_THREAD: Final = 4
# Threads wait for the last slice, and no kernel gains from more queries at once than this.
_SHARED_QUERIES: Final = 128
# Handing less work than this to another thread takes longer than doing it.
_THREAD_VALUES: Final = 2**19


def refusal(queries: Array) -> InvalidInputError:
    """Says why a kernel refused one of the queries."""
    matrix = np.atleast_2d(queries)
    wild = ~(np.abs(matrix) <= MAX_MAGNITUDE)
    row = int((wild.any(axis=1) if wild.any() else ~matrix.any(axis=1)).argmax())
    name = "the query" if queries.ndim == 1 else f"the query at row {row}"
    if not wild.any():
        return InvalidInputError(f"{name} is a zero vector, which has no cosine distance")
    column = int(wild[row].argmax())
    return InvalidInputError(
        f"{name} must hold finite values of magnitude at most {MAX_MAGNITUDE:g}; "
        f"got {matrix[row, column]!s} at position {column}"
    )


def run_slices(
    search: Callable[[Array, Array], int], queries: Array, k: int, cost: float, workers: Workers
) -> Array:
    """`search` fills the hits of some queries. Each costs as much as `cost` stored rows."""
    found = np.empty((len(queries), 2, k), np.int64)

    def run(start: int, stop: int) -> None:
        if search(queries[start:stop], found[start:stop]) == REFUSED:
            raise refusal(queries)

    values = max(cost, k, 1) * max(queries.shape[1], WIDTH)
    size = _SLICE_VALUES / values
    if workers.threads > 1:
        share = min(len(queries) / (_SLICES_PER_THREAD * workers.threads), _SHARED_QUERIES)
        size = min(size, max(share, _THREAD_VALUES / values))
    workers.run(run, len(queries), 4 * math.ceil(size / 4))
    return found


def run_search(
    search: Callable[..., int],
    rows: Any,
    index: Any,
    queries: Array,
    k: int,
    effort: int,
    cost: float,
    workers: Workers,
) -> Array:
    """For a kernel with the signature that `kernels.finish` describes."""
    pinned = pin(rows), pin(index)

    def run(part: Array, found: Array) -> int:
        return search(*pinned, part, len(part), k, effort, found)

    return run_slices(run, queries, k, cost, workers)


def came_short(found: Array) -> Array:
    """For each query of a batch, whether its outcome was SHORT."""
    return (found[:, 1, :1] == SHORT_MARK).any(axis=1)


def redo(
    found: Array,
    plan: str,
    queries: Array,
    which: Array,
    again: Callable[[Array], tuple[Array, str]],
) -> tuple[Array, str]:
    """The hits and the plan, once the queries that `which` marks have been searched `again`."""
    if not which.any():
        return found, plan
    if which.all():  # They may now have fewer hits each, as where fewer than k rows match.
        return again(queries)
    found[which], later = again(queries[which])
    return found, f"{plan}; for some, {later}"
