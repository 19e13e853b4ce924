"""Answers queries under a filter: scans the rows that match, or searches the index around them.

An index's recall was measured without a filter, and the matching rows may lie anywhere. So its
answer counts only if it shows that the search went deep enough:

    a graph   must have met more matching rows than were asked for
    lists     must give the same hits with half as many probes

Otherwise the effort grows, until a scan is cheaper.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, Protocol

import numpy as np

from vstore.indexes.scan import SCAN
from vstore.indexes.subset import search_codes, search_vectors
from vstore.kernels.finish import REFUSED, SHORT_MARK, refusal, run_search
from vstore.kernels.found import rows_of
from vstore.kernels.program import Program
from vstore.kernels.structs import Pinned
from vstore.kernels.workers import Workers
from vstore.vectors import Array

if TYPE_CHECKING:
    from vstore.indexes.searcher import Searcher

# The beam holds this many times the matching rows that it must, if they are spread evenly.
_BEAM_MARGIN: Final = 1.4
_BEAM_GROWTH: Final = 4
# A place in the beam takes as long as scanning this many codes.
_CODES_PER_PLACE: Final = 64
# A scan of codes ranks this many times the beam that an unfiltered search would have.
_RANKING_MARGIN: Final = 2
# Lists agree if no more than one hit in this many differs.
_HITS_PER_DIFFERENCE: Final = 100
_CODED_BATCH_GROWTH: Final = 8
_ROWS_PER_SLICE: Final = 2**16
_ONE_THREAD: Final = Workers()


class Subset(Protocol):
    # About how many rows match.
    size: float
    # A bitmap of the rows that the program's parts do not speak for.
    skipped: Array

    def rows(self) -> Array: ...
    def program(self) -> Program: ...


# A kernel, its arguments before the queries and after their count, the hits that it finds, and
# its plan.
_Call = tuple[Callable[..., int] | None, tuple[Any, ...], tuple[int, ...], int, str]


class FilteredSearcher:
    """Has `Searcher`'s three searches. What it runs depends on nothing but their arguments."""

    def __init__(self, base: "Searcher", subset: Subset) -> None:
        self._base = base
        self._subset = subset
        self._pinned: Pinned | None = None
        self._last: tuple[int, int, _Call] | None = None

    def one(self, query: Array, k: int, effort: int) -> tuple[Array, str]:
        last = self._last
        if last is None or last[0] != k or last[1] != effort:
            self._last = last = k, effort, self._first_call(k, effort)
        search, before, after, hits, plan = last[2]
        if search is None:
            batch, plan = self.many(query[None], k, effort, _ONE_THREAD)
            return batch[0], plan
        found = np.empty((2, hits), np.int64)
        outcome = search(*before, query, 1, *after, found)
        if outcome == REFUSED:
            raise refusal(query)
        if outcome:
            batch, plan = self._retry(query[None], k, effort, after[-1], _ONE_THREAD)
            return batch[0], plan
        return found if hits <= k else found[:, :k], plan

    def many(self, queries: Array, k: int, effort: int, workers: Workers) -> tuple[Array, str]:
        used = self._first_effort(k, effort)
        if used is None:
            return self._scan(queries, k, effort, workers)
        return self._search_index(queries, k, effort, used, workers)

    def deep(self, queries: Array, k: int, effort: int, workers: Workers) -> tuple[Array, str]:
        return self.many(queries, k, self._base.deeper_effort(k, effort), workers)

    def _first_call(self, k: int, effort: int) -> _Call:
        method, used = self._base.method, self._first_effort(k, effort)
        if used is None:
            search, before, hits, plan = self._scan_call(k, effort)
            return search, before, (hits,), hits, plan
        if method.knob and not self._base.is_graph:
            return None, (), (), 0, ""
        hits = self._hits_to_meet(k, effort)
        before = self._rows_with_program(), method.index
        return method.search.unchecked, before, (hits, used), hits, self._index_plan(used)

    def _first_effort(self, k: int, effort: int) -> int | None:
        """None where a scan is cheaper."""
        estimate = self._subset.size
        if (used := self._effort_among(estimate, k, effort)) is not None:
            return used
        count = len(self._subset.rows())
        return self._effort_among(count, k, effort) if count > 2 * estimate else None

    def _effort_among(self, matches: float, k: int, effort: int) -> int | None:
        base, method = self._base, self._base.method
        if method is SCAN or matches <= k * (_CODES_PER_PLACE if base.is_graph else 1):
            return None
        dilution = max(base.all_rows / matches, 1)
        asked = effort or method.default_effort
        if base.is_graph:
            hits = self._hits_to_meet(k, effort)
            margin = _BEAM_MARGIN - (_BEAM_MARGIN - 1) / dilution
            used = math.ceil(max(asked * math.sqrt(dilution), hits * dilution * margin))
        elif method.knob:
            used = 2 * math.ceil(max(asked, method.least_effort(k)) * math.sqrt(dilution))
        else:
            used = 0
        return used if self._beats_scan(used, matches) else None

    def _hits_to_meet(self, k: int, effort: int) -> int:
        if not self._base.is_graph:
            return k
        asked = effort or self._base.method.default_effort
        return max(math.ceil(math.sqrt(k * asked)), k + math.ceil(math.sqrt(k)))

    def _beats_scan(self, used: int, matches: float) -> bool:
        base, method = self._base, self._base.method
        if used > method.most_effort:
            return False
        if base.is_graph:
            return used * _CODES_PER_PLACE < matches
        passes = 2 if method.knob else 1
        return passes * base.cost(method, used) < matches

    def _search_index(
        self, queries: Array, k: int, effort: int, used: int, workers: Workers
    ) -> tuple[Array, str]:
        hits = self._hits_to_meet(k, effort)
        found = self._run_index(queries, hits, used, workers)[:, :, :k]
        doubtful = found[:, 1, 0] == SHORT_MARK
        if self._base.method.knob and not self._base.is_graph:
            rough = self._run_index(queries, k, used // 2, workers)
            doubtful |= (rough[:, 1, 0] == SHORT_MARK) | _differ(rough, found)
        plan = self._index_plan(used)
        if doubtful.any():
            again, later = self._retry(queries[doubtful], k, effort, used, workers)
            if doubtful.all():  # As always where fewer than k rows match.
                return again, later
            found[doubtful] = again
            plan = f"{plan}; for some, {later}"
        return found, plan

    def _retry(
        self, queries: Array, k: int, effort: int, used: int, workers: Workers
    ) -> tuple[Array, str]:
        used *= _BEAM_GROWTH if self._base.is_graph else 2
        # Half the scan's cost, because this search may fail too.
        if used and self._beats_scan(used, self._subset.size / 2):
            return self._search_index(queries, k, effort, used, workers)
        return self._scan(queries, k, effort, workers)

    def _run_index(self, queries: Array, hits: int, used: int, workers: Workers) -> Array:
        method = self._base.method
        cost = self._base.cost(method, used) + self._base.newer_rows
        rows = self._rows_with_program()
        return run_search(method.search, rows, method.index, queries, hits, used, cost, workers)

    def _index_plan(self, used: int) -> str:
        return f"{self._base.index_plan(used)}, filtered to about {self._subset.size:,.0f} rows"

    def _rows_with_program(self) -> Pinned:
        if self._pinned is None:
            self._pinned = self._base.rows_with(self._subset.skipped, self._subset.program())
        return self._pinned

    def _scan_call(self, k: int, effort: int) -> tuple[Any, tuple[Any, ...], int, str]:
        base, numbers = self._base, self._subset.rows()
        size = len(numbers)
        hits = min(k, size)
        width = _RANKING_MARGIN * max(effort or base.method.default_effort, 2 * k)
        if base.is_graph and size > width:
            plan = f"scan of the {base.method.name} codes of {size:,} matching rows"
            before = base.pinned, base.row_codes(), width, numbers, size
            return search_codes.unchecked, before, hits, plan
        plan = f"exact scan of {size:,} matching rows"
        return search_vectors.unchecked, (base.pinned, numbers, size), hits, plan

    def _scan(self, queries: Array, k: int, effort: int, workers: Workers) -> tuple[Array, str]:
        search, before, hits, plan = self._scan_call(k, effort)
        numbers = self._subset.rows()
        # A graph's codes are there already, so it takes a larger batch to repay new ones.
        batch = len(queries) // (_CODED_BATCH_GROWTH if self._base.is_graph else 1)
        if self._base.repays_coding(batch, len(numbers)):
            plan = f"exact scan of {len(numbers):,} matching rows"
            return self._base.scan_batch(np.sort(numbers), queries, hits, workers), plan
        found = np.empty((len(queries), 2, hits), np.int64)

        def run(start: int, stop: int) -> None:
            if (
                search(*before, queries[start:stop], stop - start, hits, found[start:stop])
                == REFUSED
            ):
                raise refusal(queries)

        workers.run(run, len(queries), 1 + _ROWS_PER_SLICE // (len(numbers) + 1))
        return found, plan


def _differ(first: Array, second: Array) -> Array:
    """For each query, whether two answers share too few hits."""
    both = np.sort(np.concatenate([rows_of(first), rows_of(second)], axis=1))
    k = first.shape[2]
    differ: Array = k - (both[:, 1:] == both[:, :-1]).sum(axis=1) > k // _HITS_PER_DIFFERENCE
    return differ
