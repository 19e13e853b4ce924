"""Sample queries with their exact answers, against which a search is scored."""

from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np

from vstore.engine.changes import NO_INTS, Change, Tail
from vstore.engine.gathering import keys_at
from vstore.engine.numbering import live_pieces
from vstore.engine.planner import Route, exact_route, filtered_route, searcher_for, tiered_searcher
from vstore.engine.snapshot import Snapshot
from vstore.filters import Filter
from vstore.indexes.data import IndexData
from vstore.indexes.registry import implementation
from vstore.kernels.found import distances_of
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# Withholding more than one row in this many would leave a different index.
_ROWS_PER_SAMPLE: Final = 10
_MIXER: Final = np.uint64(0x9E3779B97F4A7C15)


def sampled_rows(snapshot: Snapshot, most: int) -> Array:
    """Drawn by a hash of their ids, so later samples are mostly those that a build withheld."""
    rows, count = NO_INTS, min(most, -(-snapshot.live // _ROWS_PER_SAMPLE))
    for live in live_pieces(snapshot):
        rows = np.concatenate([rows, live])
        hashes = keys_at(snapshot, rows).view(np.uint64)
        for _ in range(2):
            hashes = (hashes ^ hashes >> np.uint64(32)) * _MIXER
        rows = rows[np.argpartition(hashes, count)[:count]] if len(rows) > count else rows
    return np.sort(rows)


def without_rows(snapshot: Snapshot, rows: Array) -> Snapshot:
    """As if these live rows had been deleted."""
    return snapshot.with_tail(snapshot.head, Tail(snapshot.tail, [Change(deleted=rows).encode()]))


@dataclass(frozen=True, eq=False)
class Trial:
    """Stored rows flatter an index as queries, so those that stand in are withheld from it."""

    # As if the withheld rows had been deleted.
    snapshot: Snapshot
    withheld: Array
    where: Filter | None
    queries: Array
    # The true distances, shaped (queries, hits).
    truth: Array

    @classmethod
    def prepare(
        cls,
        snapshot: Snapshot,
        queries: Array | int,
        k: int,
        workers: Workers,
        where: Filter | None = None,
        departed: Array | None = None,
    ) -> "Trial":
        """`queries` may be a number of stored rows instead, which the `departed` then join."""
        withheld = NO_INTS
        if isinstance(queries, int):
            withheld = sampled_rows(snapshot, queries)
            queries = np.array([snapshot.vector_at(row) for row in withheld.tolist()], np.float32)
            queries = queries if departed is None else np.concatenate([queries, departed])
        snapshot = without_rows(snapshot, withheld)
        exact = exact_route(snapshot)
        exact = exact if where is None else filtered_route(snapshot, exact, where)
        found, _ = exact.searcher.many(queries, k, 0, workers)
        return cls(snapshot, withheld, where, queries, distances_of(found))

    def searcher(self, index: IndexData | None, holds_sample: bool = True, like: Any = None) -> Any:
        """With the delta of the searcher `like`, if that has one."""
        if index and index.rows and len(self.withheld) and holds_sample:
            held = self.withheld[self.withheld < index.covered]
            hide = getattr(implementation(index.kind), "without", None)
            index = hide(index, held) if hide else index
            index = replace(index, rows=index.rows - len(held))
        if index and (delta := getattr(like, "delta", None)):
            route = Route(tiered_searcher(self.snapshot, index, delta, like.newer_effort))
        else:
            route = Route(searcher_for(self.snapshot, index))
        return (filtered_route(self.snapshot, route, self.where) if self.where else route).searcher

    def recalls(self, found: Array, asked: Array | slice = slice(None)) -> Array:
        """Each query's share of its true neighbours. A hit as near as the last of them counts."""
        hits = found.shape[2]
        if not hits:
            return np.ones(len(found))
        recalls: Array = (distances_of(found) <= self.truth[asked, hits - 1, None]).mean(axis=1)
        return recalls
