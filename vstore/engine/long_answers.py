"""Searches for more hits than any curve was measured for, and checks the answer instead.

No rule carries an effort over from a smaller k: it leaps once k outgrows the query's cluster. So
the effort doubles until that replaces few of the hits. Misses fall by about half or more with each
doubling, so no more are left than were just replaced.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Final

from vstore.indexes.method import SCANNING
from vstore.kernels.batches import redo
from vstore.kernels.found import distances_of
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# A filter that keeps no more than this many rows for each hit is scanned, or checks its own answer.
_FEW_PER_HIT: Final = 64


@dataclass(frozen=True, eq=False)
class DeepeningSearcher:
    """Has the calls of the searcher `inner`. Their effort is the first that it tries."""

    inner: Any
    k: int
    recall: float
    # A scan is quicker than more than this.
    most_effort: int
    # The effort of a delta for each unit of the index's, so that both double; 0 without one.
    delta_share: float

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def one(self, query: Array, k: int, effort: int) -> tuple[Array, str]:
        found, plan = self._at(effort).one(query, k, effort)
        while effort != SCANNING:
            rough, effort = found, self._deeper(effort)
            found, plan = self._at(effort).one(query, k, effort)
            if not self._differ(rough, found):
                break
        return found, plan

    def bare_call(self, k: int, effort: int) -> None:
        """No one kernel answers a search."""

    def many(self, queries: Array, k: int, effort: int, workers: Workers) -> tuple[Array, str]:
        rough, _ = self._at(effort).many(queries, k, effort, workers)
        return self._deepen(rough, k, effort, workers, queries)

    def filtered(self, subset: Any) -> Any:
        return self.around(self.inner.filtered(subset), subset.size)

    def around(self, inner: Any, matches: float) -> Any:
        """Checks another searcher in the same way, if it searches enough rows to need that."""
        return inner if matches <= _FEW_PER_HIT * self.k else replace(self, inner=inner)

    def _deepen(
        self, rough: Array, k: int, effort: int, workers: Workers, queries: Array
    ) -> tuple[Array, str]:
        effort = self._deeper(effort)
        found, plan = self._at(effort).many(queries, k, effort, workers)
        doubtful = self._differ(rough, found) & (effort != SCANNING)
        again = partial(self._deepen, found[doubtful], k, effort, workers)
        return redo(found, plan, queries, doubtful, again)

    def _at(self, effort: int) -> Any:
        if not self.delta_share:
            return self.inner
        newer = SCANNING if effort == SCANNING else math.ceil(effort * self.delta_share)
        return self.inner.with_newer_effort(newer)

    def _deeper(self, effort: int) -> int:
        return 2 * effort if 2 * effort <= self.most_effort else SCANNING

    def _differ(self, rough: Array, found: Array) -> Array:
        """By distance, so that rows which tie may stand in for each other."""
        replaced: Array = (distances_of(rough) > distances_of(found[..., -1:])).sum(axis=-1)
        return replaced > (1 - self.recall) * self.k
