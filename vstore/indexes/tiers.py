"""Searches an index and the delta that holds its newer rows, and merges their hits."""

from typing import Any, NamedTuple

import numpy as np

from vstore.indexes.data import IndexData
from vstore.indexes.filtered import Subset
from vstore.kernels.compiler import kernel, step
from vstore.kernels.pointers import Longs, cast
from vstore.kernels.program import Program
from vstore.kernels.workers import Workers
from vstore.vectors import Array


class Tier(NamedTuple):
    # A `Searcher`, or under a filter a `FilteredSearcher`, of the rows from `first` up to `stop`.
    searcher: Any
    first: int
    stop: int


class _Within:
    """A subset's rows in one tier."""

    def __init__(self, whole: Subset, tier: Tier, all_rows: int) -> None:
        self._whole, self._first, self._stop = whole, tier.first, tier.stop
        self.size = whole.size * (tier.stop - tier.first) / all_rows
        self.skipped = whole.skipped

    def rows(self) -> Array:
        rows = self._whole.rows()
        within: Array = rows[(rows >= self._first) & (rows < self._stop)]
        return within

    def program(self) -> Program:
        return self._whole.program()


@step
def _distance(hit: Longs) -> float:
    return float(cast(hit, np.float32)[1])


@kernel
def _merge(older: Longs, a: int, newer: Longs, b: int, count: int, k: int, found: Longs) -> None:
    """Each query has `a` older and `b` newer hits. The older win ties: they were written first."""
    for n in range(count):
        left, right, into = older + 2 * a * n, newer + 2 * b * n, found + 2 * k * n
        i = j = 0
        for place in range(k):
            if j == b or (i < a and _distance(left + a + i) <= _distance(right + b + j)):
                into[place], into[k + place] = left[i], left[a + i]
                i += 1
            else:
                into[place], into[k + place] = right[j], right[b + j]
                j += 1


class TieredSearcher:
    """Has `Searcher`'s calls. Their `effort` is the older tier's."""

    def __init__(self, older: Tier, newer: Tier, newer_effort: int) -> None:
        self._older, self._newer, self.newer_effort = older, newer, newer_effort

    @property
    def index(self) -> IndexData:
        return self._older.searcher.index  # type: ignore[no-any-return]

    @property
    def delta(self) -> IndexData:
        return self._newer.searcher.index  # type: ignore[no-any-return]

    def one(self, query: Array, k: int, effort: int) -> tuple[Array, str]:
        older = self._older.searcher.one(query, k, effort)
        return _merged(older, self._newer.searcher.one(query, k, self.newer_effort), 1, k)

    def bare_call(self, k: int, effort: int) -> None:
        """No one kernel answers a search."""

    def with_newer_effort(self, effort: int) -> "TieredSearcher":
        return TieredSearcher(self._older, self._newer, effort)

    def many(self, queries: Array, k: int, effort: int, workers: Workers) -> tuple[Array, str]:
        older = self._older.searcher.many(queries, k, effort, workers)
        newer = self._newer.searcher.many(queries, k, self.newer_effort, workers)
        return _merged(older, newer, len(queries), k)

    def cost_at(self, effort: int) -> float:
        return self._older.searcher.cost_at(effort)  # type: ignore[no-any-return]

    def measure(self, query: Array, numbers: Array) -> Array:
        # The newer tier's scans start at its first row, but it can read them all.
        return self._newer.searcher.measure(query, numbers)  # type: ignore[no-any-return]

    def filtered(self, subset: Subset) -> "TieredSearcher":
        older, newer = (
            tier._replace(searcher=tier.searcher.filtered(_Within(subset, tier, self._newer.stop)))
            for tier in (self._older, self._newer)
        )
        return TieredSearcher(older, newer, self.newer_effort)


def _merged(
    older: tuple[Array, str], newer: tuple[Array, str], count: int, k: int
) -> tuple[Array, str]:
    first, second = np.ascontiguousarray(older[0]), np.ascontiguousarray(newer[0])
    a, b = first.shape[-1], second.shape[-1]
    hits = min(k, a + b)
    found = np.empty((*first.shape[:-1], hits), np.int64)
    _merge.unchecked(first, a, second, b, count, hits, found)
    return found, f"{older[1]}; for newer rows, {newer[1]}"
