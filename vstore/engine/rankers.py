"""The three orders in which a search can rank rows: by distance, by keywords, and by both."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from vstore.engine.keywords import Keywords
from vstore.engine.planner import Route, filtered_route
from vstore.engine.snapshot import Snapshot
from vstore.filters import Filter
from vstore.kernels.found import distances_of, rows_of
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# Reciprocal-rank fusion's constant, from Cormack, Clarke and Buettcher.
_RANK_OFFSET: Final = 60
_FEWEST_FUSED: Final = 50
_FIRST_RANGE: Final = 64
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


def within(
    route: Route, queries: Array, k: int, limit: float, workers: Workers
) -> tuple[list[Array], str]:
    """For each query, up to `k` hits that are no farther than `limit`."""
    answers: dict[int, Array] = {}
    waiting, depth, plan = np.arange(len(queries)), min(k, _FIRST_RANGE), ""
    while len(waiting):
        found, plan = route.searcher.deep(queries[waiting], depth, route.effort, workers)
        near = (distances_of(found) <= limit).sum(axis=1)
        # An index misses most near the end of its hits, so the limit must lie well before it.
        settled = (near <= depth // 2) | (depth == k or found.shape[2] < depth)
        for place in np.flatnonzero(settled).tolist():
            answers[int(waiting[place])] = found[place, :, : near[place]].copy()
        waiting, depth = waiting[~settled], min(k, depth * _RANGE_GROWTH)
    return [answers[n] for n in range(len(queries))], plan + route.note


@dataclass(frozen=True, eq=False)
class ByDistance:
    snapshot: Snapshot
    # Without a filter.
    route: Route
    query: Array
    # Up to this depth it gives the same hits as a plain search.
    k: int
    limit: float | None
    left_out: int | None = None

    def __call__(self, where: Filter | None, depth: int, passed: int) -> Ranking:
        route = self.route if where is None else filtered_route(self.snapshot, self.route, where)
        searcher, effort, note = route
        wanted = min(depth + (self.left_out is not None), self.snapshot.live + 1)
        if self.limit is not None:
            (found,), plan = within(route, self.query[None], wanted, self.limit, Workers())
            note = ""
        elif depth <= self.k and self.left_out is None:
            found, plan = searcher.one(self.query, wanted, effort)
        else:
            (found,), plan = searcher.deep(self.query[None], wanted, effort, Workers())
        complete = found.shape[1] < wanted
        if self.left_out is not None:
            found = found[:, rows_of(found) != self.left_out]
        return Ranking(found, None, plan + note, complete)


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
        worded = self.by_keywords(where, depth, passed)
        sides = [(near, 1 - self.text_weight), (worded, self.text_weight)]
        sides = [(ranking, weight) for ranking, weight in sides if weight]
        rows = np.concatenate([rows_of(ranking.found) for ranking, _ in sides])
        first_rank = _RANK_OFFSET + passed + 1
        shares = [weight / (first_rank + np.arange(len(r.found[0]))) for r, weight in sides]
        rows, places = np.unique(rows, return_inverse=True)
        sums = np.bincount(places, np.concatenate(shares)).astype(np.float32)

        found = self.by_distance.route.searcher.measure(self.by_distance.query, rows)
        if self.by_distance.limit is not None:
            found = found[:, distances_of(found) <= self.by_distance.limit]
        scores = sums[rows.searchsorted(rows_of(found))]
        plan = "fusion of " + " and ".join(ranking.plan for ranking, _ in sides)
        complete = all(ranking.complete for ranking, _ in sides)
        return Ranking(found, scores, plan, complete).take(np.lexsort((rows_of(found), -scores)))
