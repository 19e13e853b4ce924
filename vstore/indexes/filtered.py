"""Answers queries under a filter: scans the rows that match, or searches the index around them.

An index's recall was measured without a filter, and the matching rows may lie anywhere. So its
answer counts only if it shows that the search went deep enough:

    a graph   must have met more matching rows than were asked for
    lists     must give the same hits with half as many probes

Otherwise the effort grows, until a scan is cheaper.
"""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Final, Protocol

import numpy as np

from vstore.indexes.method import SCANNING
from vstore.indexes.scan import SCAN
from vstore.indexes.scanner import SubsetScanner
from vstore.indexes.survivors import rows_to_meet
from vstore.kernels.batches import came_short, redo, refusal, run_search
from vstore.kernels.finish import REFUSED
from vstore.kernels.found import rows_of
from vstore.kernels.program import ACCEPT, Program
from vstore.kernels.structs import Pinned
from vstore.kernels.workers import Workers
from vstore.vectors import Array

if TYPE_CHECKING:
    from vstore.indexes.searcher import Searcher

_BEAM_GROWTH: Final = 4
# A second try may fail too, so it must cost less than this share of a scan.
_RETRY_SHARE: Final = 1 / 4
# A place in the beam takes as long as scanning this many codes.
_CODES_PER_PLACE: Final = 64
# Lists agree if no more than one hit in this many differs.
_HITS_PER_DIFFERENCE: Final = 100
# Among fewer probes than this, they often agree by luck.
_FEWEST_TO_AGREE: Final = 32
_ONE_THREAD: Final = Workers()


class Subset(Protocol):
    # About how many rows match.
    size: float
    # A bitmap of the rows that the program's parts do not speak for.
    skipped: Array

    def rows(self) -> Array: ...  # int32
    def program(self) -> Program: ...


class LiveRows:
    """The subset that leaves out nothing but dead rows."""

    def __init__(self, deleted: Array, live: int, rows: Callable[[], Array]) -> None:
        self.size: float = live
        self.skipped = deleted
        self._find_rows = rows

    def rows(self) -> Array:
        return self._find_rows().astype(np.int32)

    def program(self) -> Program:
        program = Program(np.empty(0, np.int32), parts=1)
        program.set_part(0, 0, sys.maxsize, ACCEPT)
        return program


class FilteredSearcher:
    """Has `Searcher`'s two searches. What it runs depends on nothing but their arguments."""

    def __init__(self, base: "Searcher", subset: Subset) -> None:
        self._base = base
        self._subset = subset
        self._pinned: Pinned | None = None
        self._scanner: SubsetScanner | None = None
        # The last call's k and effort; and the effort, the hits and the plan that they came to.
        self._last: tuple[int, int, int | None, int, str] = 0, 0, None, 0, ""

    def one(self, query: Array, k: int, effort: int) -> tuple[Array, str]:
        last_k, last_effort, used, hits, plan = self._last
        if last_k != k or last_effort != effort:
            if (used := self._first_effort(k, effort)) is not None:
                hits, plan = self._hits_to_meet(k, effort), self._index_plan(used)
            self._last = k, effort, used, hits, plan
        if used is None:
            return (self._scanner or self._scan()).one(query, k, effort)
        base, method = self._base, self._base.method
        if method.knob and not base.is_graph:
            batch, plan = self._search_index(query[None], k, effort, used, _ONE_THREAD)
            return batch[0], plan
        found, rows = np.empty((2, hits), np.int64), self._rows_with_program()
        outcome = method.search.unchecked(rows, method.index, query, 1, hits, used, found)
        if outcome == REFUSED:
            raise refusal(query)
        if outcome:
            batch, plan = self._retry(k, effort, used, _ONE_THREAD, query[None])
            return batch[0], plan
        return found[:, :k], plan

    def many(self, queries: Array, k: int, effort: int, workers: Workers) -> tuple[Array, str]:
        used = self._first_effort(k, effort)
        if used is None:
            return self._scan().many(queries, k, effort, workers)
        return self._search_index(queries, k, effort, used, workers)

    def _first_effort(self, k: int, effort: int) -> int | None:
        """None where a scan is cheaper."""
        estimate = self._subset.size
        if (used := self._effort_among(estimate, k, effort)) is not None:
            return used
        count = len(self._subset.rows())
        return self._effort_among(count, k, effort) if count > 2 * estimate else None

    def _effort_among(self, matches: float, k: int, effort: int) -> int | None:
        base, method = self._base, self._base.method
        if method is SCAN or effort == SCANNING or matches <= k:
            return None
        dilution = max(base.all_rows / matches, 1)
        # No beam is narrower than this, which spares a narrow filter the sums below.
        if base.is_graph and k * dilution * _CODES_PER_PLACE >= matches:
            return None
        asked = effort or method.default_effort
        if base.is_graph:
            met = rows_to_meet(self._hits_to_meet(k, effort), dilution)
            used = math.ceil(max(asked * math.sqrt(dilution), met))
        elif method.knob:
            used = 2 * math.ceil(max(asked, method.least_effort(k)) * math.sqrt(dilution))
            used = max(used, _FEWEST_TO_AGREE)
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
        doubtful = came_short(found)
        if self._base.method.knob and not self._base.is_graph:
            rough = self._run_index(queries, k, used // 2, workers)
            doubtful |= came_short(rough) | _differ(rough, found)
        retry = partial(self._retry, k, effort, used, workers)
        return redo(found, self._index_plan(used), queries, doubtful, retry)

    def _retry(
        self, k: int, effort: int, used: int, workers: Workers, queries: Array
    ) -> tuple[Array, str]:
        used *= _BEAM_GROWTH if self._base.is_graph else 2
        if used and self._beats_scan(used, self._subset.size * _RETRY_SHARE):
            return self._search_index(queries, k, effort, used, workers)
        return self._scan().many(queries, k, effort, workers)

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

    def _scan(self) -> SubsetScanner:
        if self._scanner is None:
            self._scanner = SubsetScanner(self._base, self._subset.rows())
        return self._scanner


def _differ(first: Array, second: Array) -> Array:
    """For each query, whether two answers share too few hits."""
    both = np.sort(np.concatenate([rows_of(first), rows_of(second)], axis=1))
    k = first.shape[2]
    differ: Array = k - (both[:, 1:] == both[:, :-1]).sum(axis=1) > k // _HITS_PER_DIFFERENCE
    return differ
