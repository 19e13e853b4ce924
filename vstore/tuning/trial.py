"""Sample queries with their exact answers, against which a search is scored."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from vstore.engine.snapshot import Snapshot
from vstore.kernels.found import distances_of, rows_of
from vstore.kernels.workers import Workers
from vstore.vectors import Array

if TYPE_CHECKING:
    from vstore.indexes.searcher import Searcher

SAMPLED_ROWS = 200
# Two kernels may sum one distance in different orders.
_RELATIVE_TIE = 1e-6


@dataclass(frozen=True, eq=False)
class Trial:
    queries: Array
    # For queries that are stored rows, their numbers: finding itself earns a query nothing.
    own_rows: Array | None
    k: int
    # Shaped (queries, hits): the true distances, infinite where a query has no more neighbours.
    truth: Array

    @classmethod
    def prepare(
        cls, snapshot: Snapshot, exact: "Searcher", queries: Array | None, k: int, workers: Workers
    ) -> "Trial":
        """Without `queries`, draws the same few stored rows every time."""
        own_rows = None
        if queries is None:
            live = snapshot.live_rows()
            own_rows = np.random.default_rng(0).choice(live, min(SAMPLED_ROWS, len(live)), False)
            vectors = [snapshot.vector_at(row) for row in own_rows.tolist()]
            queries = np.array(vectors, np.float32).reshape(-1, snapshot.manifest.dim)
        found, _ = exact.many(queries, k + (own_rows is not None), 0, workers)
        return cls(queries, own_rows, k, _neighbour_distances(found, own_rows, k))

    @property
    def hits_needed(self) -> int:
        return self.k + (self.own_rows is not None)

    def recall_of(self, found: Array) -> float:
        """The share of true neighbours found. A hit as near as the farthest of them counts."""
        exists = np.isfinite(self.truth)
        if not exists.any():
            return 1.0
        farthest = np.where(exists, self.truth, -np.inf).max(axis=1, keepdims=True)
        reach = farthest + _RELATIVE_TIE * np.abs(np.nan_to_num(farthest))
        near_enough = _neighbour_distances(found, self.own_rows, self.k) <= reach
        return float(near_enough.sum() / exists.sum())


def _neighbour_distances(found: Array, own_rows: Array | None, k: int) -> Array:
    distances = distances_of(found)
    if own_rows is not None:
        distances = np.sort(np.where(rows_of(found) == own_rows[:, None], np.inf, distances))
    return distances[:, :k]
