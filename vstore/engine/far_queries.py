"""Searches again, with more effort, for a query that lies far from every row."""

from typing import Any

import numpy as np

from vstore.kernels.found import distances_of
from vstore.kernels.workers import Workers
from vstore.vectors import Array


class WarySearcher:
    """Has the calls of the searcher `near`. Under a filter that one judges its own answers."""

    def __init__(self, near: Any, far: Any, far_effort: int, far_distance: float) -> None:
        self.near, self.far = near, far
        self.far_effort, self.far_distance = far_effort, far_distance

    def __getattr__(self, name: str) -> Any:
        return getattr(self.near, name)

    def one(self, query: Array, k: int, effort: int) -> tuple[Array, str]:
        found, plan = self.near.one(query, k, effort)
        # The nearest hit's distance is the high half of its second word.
        if found.size and found[1, :1].view(np.float32).item(1) > self.far_distance:
            found, plan = self.far.one(query, k, self.far_effort)
            plan += ", for a query far from every row"
        return found, plan

    def bare_call(self, k: int, effort: int) -> None:
        """No one kernel answers a search."""

    def many(self, queries: Array, k: int, effort: int, workers: Workers) -> tuple[Array, str]:
        found, plan = self.near.many(queries, k, effort, workers)
        is_far = (distances_of(found[:, :, :1]) > self.far_distance).any(axis=1)
        if is_far.any():
            found[is_far], later = self.far.many(queries[is_far], k, self.far_effort, workers)
            plan = f"{plan}; for queries far from every row, {later}"
        return found, plan
