"""Cuts a ranking into pages, after grouping it or spreading it out.

An index may rank rows otherwise when it is asked for more. So the hits form one sequence, built
in steps that depend on `k` but not on `offset`: each step appends the rows that are new to it.
A page is a slice of that sequence, and so never repeats or skips a row.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from vstore.engine.gathering import vectors_at
from vstore.engine.rankers import Ranker, Ranking
from vstore.engine.snapshot import Snapshot
from vstore.filters import Filter
from vstore.filters.evaluator import values_at
from vstore.filters.tree import And, Exists, Node, Not, OneOf, Path, combine
from vstore.filters.values import equality_key
from vstore.kernels.found import distances_of, rows_of
from vstore.metrics import Metric
from vstore.vectors import Array

_GROWTH: Final = 4
# Diverse hits are picked from this many times `k` candidates.
_CANDIDATES_PER_HIT: Final = 4
_FEWEST_CANDIDATES: Final = 20


@dataclass(frozen=True)
class Page:
    k: int
    offset: int
    group_by: Path | None = None
    diversity: float = 0.0


def page_of(snapshot: Snapshot, ranker: Ranker, where: Filter | None, page: Page) -> Ranking:
    pool = max(_CANDIDATES_PER_HIT * page.k, _FEWEST_CANDIDATES) if page.diversity else page.k
    if page.group_by is None:
        ranking = _sequence(ranker, where, pool, page.offset + pool)
    else:
        ranking = _group_leaders(snapshot, ranker, where, page.group_by, pool, page.offset + pool)
    if page.diversity:
        picks = _diverse(snapshot, ranking, pool, page)
        return ranking.take(picks[page.offset :])
    return _in_order(ranking, slice(page.offset, page.offset + page.k))


def _in_order(ranking: Ranking, places: slice) -> Ranking:
    ranking = ranking.take(places)
    worse = distances_of(ranking.found) if ranking.scores is None else -ranking.scores
    return ranking.take(np.lexsort((rows_of(ranking.found), worse)))


def _joined(earlier: Ranking, later: Ranking) -> Ranking:
    found = np.concatenate([earlier.found, later.found], axis=1)
    if earlier.scores is None or later.scores is None:
        return later._replace(found=found)
    return later._replace(found=found, scores=np.concatenate([earlier.scores, later.scores]))


def _sequence(ranker: Ranker, where: Filter | None, depth: int, needed: int) -> Ranking:
    ranking = ranker(where, depth, 0)
    while ranking.found.shape[1] < needed and not ranking.complete:
        depth *= _GROWTH
        deeper = ranker(where, depth, 0)
        new = np.isin(rows_of(deeper.found), rows_of(ranking.found), invert=True)
        ranking = _joined(ranking, deeper.take(new))
    return ranking


class _Groups:
    """The values of a field that have a hit already. Rows without the field are one group."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._keys: set[Hashable] = set()
        self._missing_seen = False

    def admit(self, id: Any, metadata: dict[str, Any]) -> bool:
        """Whether the row shares no value with those admitted before."""
        values = values_at(self._path, id, metadata)
        if not values:
            first, self._missing_seen = not self._missing_seen, True
            return first
        keys = {equality_key(value) for value in values if type(value) is not list or not value}
        is_new = self._keys.isdisjoint(keys)
        if is_new:
            self._keys |= keys
        return is_new

    def others(self, where: Filter | None) -> Filter:
        """The rows that can still be admitted."""
        conditions: list[Node] = [Not(OneOf(self._path, frozenset(self._keys)))]
        conditions += [Exists(self._path)] * self._missing_seen
        return Filter(combine(And, conditions if where is None else [where.tree, *conditions]))


def _group_leaders(
    snapshot: Snapshot, ranker: Ranker, where: Filter | None, path: Path, k: int, needed: int
) -> Ranking:
    """Each step filters out the groups found so far, so a large group costs no more than a step."""
    groups, leaders, passed = _Groups(path), None, 0
    admitted: set[int] = set()
    narrowed, wanted = where, k
    while True:
        ranking = ranker(narrowed, _GROWTH * wanted, passed)
        places = []
        for place, row in enumerate(rows_of(ranking.found).tolist()):
            if len(admitted) == needed:
                break
            id = None if path else snapshot.id_at(row)
            if row not in admitted and groups.admit(id, snapshot.metadata_at(row)):
                admitted.add(row)
                places.append(place)
        new = ranking.take(np.array(places, np.int64))
        leaders = new if leaders is None else _joined(leaders, new)
        if len(admitted) == needed or ranking.complete:
            return leaders
        narrowed, passed = groups.others(where), passed + ranking.found.shape[1]
        wanted = k + len(admitted) if places else _GROWTH * wanted


def _diverse(snapshot: Snapshot, ranking: Ranking, pool: int, page: Page) -> Array:
    """Maximal marginal relevance. Each page's picks are replaced by as many new candidates."""
    ranking = ranking.take(slice(page.offset + pool))
    rows = rows_of(ranking.found)
    distances_from = _measure_between(vectors_at(snapshot, rows), snapshot.manifest.metric)
    remoteness = distances_of(ranking.found).astype(np.float64)
    if ranking.scores is not None:
        # Scores have no scale in common with distances, so the n-th best takes the n-th distance.
        remoteness[:pool].sort()
        remoteness = np.maximum.accumulate(remoteness)
    costs, base = remoteness, (1 - page.diversity) * remoteness
    gaps, picks = np.full(len(rows), np.inf), list[int]()
    for done in range(min(page.offset + page.k, len(rows))):
        picks.append(pick := int(costs[: pool + done // page.k * page.k].argmin()))
        np.minimum(gaps, distances_from(pick), out=gaps)
        base[pick] = np.inf
        costs = base - page.diversity * gaps
    return np.array(picks, np.int64)


def _measure_between(stored: Array, metric: Metric) -> Callable[[int], Array]:
    """Gives the distances of all the vectors from one of them. Under cosine, they are less one."""
    vectors = stored.astype(np.float64)
    if metric == "euclidean":
        vectors -= vectors[:1].copy()  # Products of short vectors lose few digits.
    squares = np.einsum("ij,ij->i", vectors, vectors)
    if metric == "dot":
        return lambda one: -(vectors @ vectors[one])
    if metric == "cosine":
        scales = squares**-0.5
        return lambda one: vectors @ vectors[one] * (scales * -scales[one])
    return lambda one: np.sqrt(np.abs(squares + (squares[one] - 2 * (vectors @ vectors[one]))))
