"""Searches again, with more effort, for a query that lies far from every row."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vstore.kernels.found import distances_of, nearest_distance
from vstore.kernels.workers import Workers
from vstore.vectors import Array


@dataclass(frozen=True, eq=False)
class WarySearcher:
    """Has the calls of the searcher `near`."""

    near: Any
    far: Any
    far_effort: int
    far_distance: float
    # How many of the first hits must be that near. More than one are judged under the filter.
    near_hits: int = 1
    # Under a filter, `near` without it. A filter alone may put every hit far off.
    unfiltered: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.near, name)

    def one(self, query: Array, k: int, effort: int) -> tuple[Array, str]:
        found, plan = self.near.one(query, k, effort)
        if self._is_far(found) and (
            self.unfiltered is None or self._is_far(self.unfiltered.one(query, 1, effort)[0])
        ):
            found, plan = self.far.one(query, k, self.far_effort)
            plan += ", for a query far from every row"
        return found, plan

    def bare_call(self, k: int, effort: int) -> None:
        """No one kernel answers a search."""

    def many(self, queries: Array, k: int, effort: int, workers: Workers) -> tuple[Array, str]:
        found, plan = self.near.many(queries, k, effort, workers)
        is_far = self._are_far(found)
        if self.unfiltered is not None and is_far.any():
            nearest, _ = self.unfiltered.many(queries[is_far], 1, effort, workers)
            is_far[np.flatnonzero(is_far)] = self._are_far(nearest)
        if is_far.any():
            found[is_far], later = self.far.many(queries[is_far], k, self.far_effort, workers)
            plan = f"{plan}; for queries far from every row, {later}"
        return found, plan

    def filtered(self, subset: Any) -> "WarySearcher":
        near, far = self.near.filtered(subset), self.far.filtered(subset)
        return replace(
            self, near=near, far=far, unfiltered=self.near if self.near_hits == 1 else None
        )

    def _is_far(self, found: Array) -> bool:
        judged = found[:, min(self.near_hits, found.shape[1]) - 1 :]
        return bool(found.size and nearest_distance(judged) > self.far_distance)

    def _are_far(self, found: Array) -> Array:
        judged = found[:, :, : self.near_hits]
        return np.asarray((distances_of(judged) > self.far_distance).any(axis=1))
