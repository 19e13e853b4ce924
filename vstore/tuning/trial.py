"""Sample queries with their exact answers, against which a search is scored."""

from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np

from vstore.engine.changes import NO_INTS, Change, Tail
from vstore.engine.gathering import keys_at
from vstore.engine.numbering import live_pieces
from vstore.engine.planner import exact_route, filtered_route, searcher_for, tiered_searcher
from vstore.engine.snapshot import Snapshot
from vstore.filters import Filter
from vstore.indexes.data import IndexData
from vstore.indexes.registry import implementation
from vstore.kernels.found import distances_of, rows_of
from vstore.kernels.workers import Workers
from vstore.tuning.copies import MOST_COPIES, NEIGHBOURS, copies_among
from vstore.vectors import Array

# Withholding more than one row in this many would leave a different index.
ROWS_PER_SAMPLE: Final = 10
# With this share of a sample free of copies, the rest is left out, which saves a second search.
_ENOUGH_SINGLE: Final = 0.9
_MIXER: Final = np.uint64(0x9E3779B97F4A7C15)


def sampled_rows(snapshot: Snapshot, most: int) -> Array:
    """Drawn by a hash of their ids, so later samples are mostly those that a build withheld."""
    rows, count = NO_INTS, min(most, -(-snapshot.live // ROWS_PER_SAMPLE))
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


def _nearest(
    snapshot: Snapshot, where: Filter | None, queries: Array, k: int, workers: Workers
) -> Array:
    exact = exact_route(snapshot)
    exact = exact if where is None else filtered_route(snapshot, exact, where)
    found: Array = exact.searcher.many(queries, k, 0, workers)[0]
    return found


@dataclass(frozen=True, eq=False)
class Trial:
    """Stored rows flatter an index as queries, so those that stand in are withheld from it."""

    # As if the sampled rows and their copies had been deleted.
    snapshot: Snapshot
    queries: Array
    # The true distances, shaped (queries, hits).
    truth: Array
    sampled: Array
    copies: Array
    # Where copies are withheld, the trial of queries that still have theirs.
    among_copies: "Trial | None" = None

    @classmethod
    def of_queries(
        cls,
        snapshot: Snapshot,
        queries: Array,
        k: int,
        workers: Workers,
        where: Filter | None = None,
    ) -> "Trial":
        snapshot = without_rows(snapshot, NO_INTS)  # For caches of its own.
        truth = distances_of(_nearest(snapshot, where, queries, k, workers))
        return cls(snapshot, queries, truth, NO_INTS, NO_INTS)

    @classmethod
    def of_rows(
        cls, whole: Snapshot, most: int, k: int, workers: Workers, where: Filter | None = None
    ) -> "Trial":
        """It has no queries where every row has too many copies to withhold."""
        sampled = sampled_rows(whole, most)
        queries = np.array([whole.vector_at(row) for row in sampled.tolist()], np.float32)
        snapshot = without_rows(whole, sampled)
        found = _nearest(snapshot, where, queries, max(k, NEIGHBOURS), workers)
        is_copy = copies_among(found, queries, whole.manifest.metric)
        is_single = ~is_copy.any(axis=1)
        if is_single.mean() >= _ENOUGH_SINGLE:
            truth = distances_of(found)[is_single]
            return cls(snapshot, queries[is_single], truth, sampled, NO_INTS)
        usable = np.flatnonzero(is_copy.sum(axis=1) < MOST_COPIES)
        usable = usable[:: 1 + int(is_copy[usable].sum()) * ROWS_PER_SAMPLE // whole.live]
        among_copies = cls(snapshot, queries, distances_of(found), sampled, NO_INTS)
        copies = np.unique(rows_of(found[usable, :, :MOST_COPIES])[is_copy[usable]]).astype(
            np.int64
        )
        snapshot, queries = without_rows(snapshot, copies), queries[usable]
        truth = distances_of(_nearest(snapshot, where, queries, k, workers))
        return cls(snapshot, queries, truth, sampled, copies, among_copies)

    def lengthened(self, members: Array, k: int, workers: Workers) -> "Trial":
        """Some of the queries, with answers of `k` hits."""
        queries = self.queries[members]
        truth = distances_of(_nearest(self.snapshot, None, queries, k, workers))
        return replace(self, queries=queries, truth=truth)

    def searcher(self, index: IndexData | None, holds_sample: bool = True, like: Any = None) -> Any:
        """With the delta of the searcher `like`, if that has one."""
        held = np.union1d(self.sampled, self.copies) if holds_sample else self.copies
        if index and index.rows and len(held := held[held < index.covered]):
            hide = getattr(implementation(index.kind), "without", None)
            index = hide(index, held) if hide else index
            index = replace(index, rows=index.rows - len(held))
        if index and (delta := getattr(like, "delta", None)):
            return tiered_searcher(self.snapshot, index, delta, like.newer_effort)
        return searcher_for(self.snapshot, index)

    def recalls(self, found: Array, asked: Array | slice = slice(None)) -> Array:
        """Each query's share of its true neighbours. A hit as near as the last of them counts."""
        hits = found.shape[2]
        if not hits:
            return np.ones(len(found))
        recalls: Array = (distances_of(found) <= self.truth[asked, hits - 1, None]).mean(axis=1)
        return recalls
