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
    # Whether every hit must be that near, and not just the first.
    judges_all: bool = False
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
        return replace(self, near=near, far=far, unfiltered=None if self.judges_all else self.near)

    def _is_far(self, found: Array) -> bool:
        judged = found[:, -1:] if self.judges_all else found
        return bool(found.size and nearest_distance(judged) > self.far_distance)

    def _are_far(self, found: Array) -> Array:
        judged = found[:, :, -1:] if self.judges_all else found[:, :, :1]
        return np.asarray((distances_of(judged) > self.far_distance).any(axis=1))
