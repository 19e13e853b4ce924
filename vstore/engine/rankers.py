"""The three orders in which a search can rank rows: by distance, by keywords, and by both."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from vstore.engine.draft import MAX_ROWS
from vstore.engine.keywords import Keywords
from vstore.engine.planner import Route
from vstore.filters import Filter
from vstore.kernels.found import distances_of, rows_of
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# Reciprocal-rank fusion's constant, from Cormack, Clarke and Buettcher.
_RANK_OFFSET: Final = 60
_FEWEST_FUSED: Final = 50
_FIRST_RANGE: Final = 32
_RANGE_GROWTH: Final = 8


class Ranking(NamedTuple):
    # As `kernels.found` describes, the best first.
    found: Array
    scores: Array | None
    plan: str
    # Whether a deeper search could find no more.
    complete: bool

    def take(self, places: Array | slice) -> "Ranking":
        scores = None if self.scores is None else self.scores[places]
        return self._replace(found=self.found[:, places], scores=scores)


# Called with a filter, how many hits are wanted at least, and how many were passed over before.
Ranker = Callable[[Filter | None, int, int], Ranking]
# Called with a filter and a number of hits.
Router = Callable[[Filter | None, int], Route]


def within(
    router: Router, where: Filter | None, queries: Array, k: int, limit: float, workers: Workers
) -> tuple[list[Array], str]:
    """For each query, up to `k` hits that are no farther than `limit`."""
    answers: dict[int, Array] = {}
    waiting, depth = np.arange(len(queries)), min(k, _FIRST_RANGE)
    while True:
        searcher, effort, note = router(where, depth)
        found, plan = searcher.many(queries[waiting], depth, effort, workers)
        near = (distances_of(found) <= limit).sum(axis=1)
        # An index misses most near the end of its hits, so the limit must lie well before it.
        settled = (near <= depth // 2) | (depth == k or found.shape[2] < depth)
        for place in np.flatnonzero(settled).tolist():
            answers[int(waiting[place])] = found[place, :, : near[place]].copy()
        if settled.all():
            return [answers[n] for n in range(len(queries))], plan + note
        waiting, depth = waiting[~settled], min(k, depth * _RANGE_GROWTH)


@dataclass(frozen=True, eq=False)
class ByDistance:
    router: Router
    query: Array
    limit: float | None
    left_out: int | None = None

    def __call__(self, where: Filter | None, depth: int, passed: int) -> Ranking:
        wanted = min(depth + (self.left_out is not None), MAX_ROWS)
        if self.limit is None:
            searcher, effort, note = self.router(where, wanted)
            found, plan = searcher.one(self.query, wanted, effort)
            plan += note
        else:
            queries = self.query[None]
            (found,), plan = within(self.router, where, queries, wanted, self.limit, Workers())
        complete = found.shape[1] < wanted
        if self.left_out is not None:
            found = found[:, rows_of(found) != self.left_out]
        return Ranking(found, None, plan, complete)

    def measure(self, rows: Array) -> Array:
        """Those of the rows that lie within the limit, as hits."""
        found: Array = self.router(None, 1).searcher.measure(self.query, rows)
        return found if self.limit is None else found[:, distances_of(found) <= self.limit]


@dataclass(frozen=True, eq=False)
class ByKeywords:
    keywords: Keywords

    def __call__(self, where: Filter | None, depth: int, passed: int) -> Ranking:
        found, scores = self.keywords.best(where, depth)
        return Ranking(found, scores, self.keywords.plan, len(scores) < depth)


@dataclass(frozen=True, eq=False)
class ByBoth:
    """A row scores weight / (60 + rank) in each order that holds it, with ranks from 1."""

    by_distance: ByDistance
    by_keywords: ByKeywords
    text_weight: float

    def __call__(self, where: Filter | None, depth: int, passed: int) -> Ranking:
        depth = max(2 * depth, _FEWEST_FUSED)
        near = self.by_distance(where, depth, passed)
        worded = self._worded_within_limit(where, depth, passed)
        sides = [(near, 1 - self.text_weight), (worded, self.text_weight)]
        sides = [(ranking, weight) for ranking, weight in sides if weight]
        rows = np.concatenate([rows_of(ranking.found) for ranking, _ in sides])
        first_rank = _RANK_OFFSET + passed + 1
        shares = [weight / (first_rank + np.arange(len(r.found[0]))) for r, weight in sides]
        rows, places = np.unique(rows, return_inverse=True)
        sums = np.bincount(places, np.concatenate(shares)).astype(np.float32)

        found = self.by_distance.measure(rows)
        scores = sums[rows.searchsorted(rows_of(found))]
        plan = "fusion of " + " and ".join(ranking.plan for ranking, _ in sides)
        complete = all(ranking.complete for ranking, _ in sides)
        return Ranking(found, scores, plan, complete).take(np.lexsort((rows_of(found), -scores)))

    def _worded_within_limit(self, where: Filter | None, depth: int, passed: int) -> Ranking:
        """Rows that are too far must not take the places of those that may be returned."""
        asked = depth
        while True:
            worded = self.by_keywords(where, asked, passed)
            if self.by_distance.limit is None:
                return worded
            rows = rows_of(worded.found)
            near = np.isin(rows, rows_of(self.by_distance.measure(np.sort(rows)))).nonzero()[0]
            if worded.complete or len(near) >= depth:
                return worded.take(near[:depth])._replace(complete=len(near) < depth)
            asked *= _RANGE_GROWTH
