"""Measures an index's curves of effort against recall.

One sample tunes: its mean recall, less a cushion for its own uncertainty, is what a rung promises.
A second sample confirms: no rung promises more than that one reached. Where the second
is a few of the user's queries, it alone speaks for their kind, so it needs a cushion too.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Final, NamedTuple, TypeGuard

import numpy as np

from vstore.engine.changes import NO_INTS
from vstore.engine.curves import LARGE_K, USUAL_K, Rung
from vstore.engine.snapshot import Snapshot
from vstore.indexes.data import IndexData
from vstore.indexes.registry import KINDS
from vstore.kernels.workers import Workers
from vstore.tuning.trial import ROWS_PER_SAMPLE, Trial, sampled_rows
from vstore.vectors import Array

MOST_QUERIES: Final = 2000
# A large graph takes so long to build that more of its rows can stand in, for a thinner cushion.
_ROWS_PER_GRAPH_QUERY: Final = 160
# A very high recall takes this many times the fewest queries that could promise it.
_SPARE_QUERIES: Final = 3
_MOST_STORED_QUERIES: Final = 6000
# For each k, one query in this many is used: a long answer's recall varies less.
_STRIDES: Final = {1: 1, USUAL_K: 1, LARGE_K: 5, 1000: 20}
# A k past LARGE_K is measured only with this many rows for each hit: it would slow a small build.
_ROWS_PER_LONG_HIT: Final = 200
# Fewer of the user's queries than this can only confirm what stored rows have tuned.
_FEWEST_TO_TUNE: Final = 200
_CONFIRMING_SHARE: Final = 1 / 4
_CUSHION_ERRORS: Final = 3
# A sample without a miss still leaves doubt, as if one query had lost this much.
_UNSEEN_LOSS: Final = 0.5
_HIGHEST_PROMISE: Final = 0.995
# More effort could promise little more, once all the queries together have lost no more than this.
_NEGLIGIBLE_LOSS: Final = 0.1
# This share of the queries without copies may pass for ones that have some.
_MISTAKEN_SHARE: Final = 0.005
# Of the hits that are nearer than any stranger, this share count as close, to leave a margin.
_CLOSE_SHARE: Final = 0.97
_STEP: Final = 1.4
_PHASE: Final = "calibrating"


class Curves(NamedTuple):
    usual: Sequence[Rung] = ()
    # For a query among copies, whose first USUAL_K hits lie within `close_distance`.
    close: Sequence[Rung] = ()
    close_distance: float = 0

    @property
    def of_stored_rows(self) -> Sequence[Rung]:
        """The one for a query that is just like a stored row."""
        return self.close or self.usual


@dataclass(frozen=True, eq=False)
class _Sample:
    trial: Trial
    searcher: Any
    # Which of the trial's queries.
    members: Array

    def recalls(self, k: int, workers: Workers) -> Iterator[tuple[int, Array]]:
        """Each member's recall at rising efforts, for as long as those are quicker than a scan."""
        searcher, method = self.searcher, self.searcher.method
        members = self.members[:: _STRIDES[k] if len(self.members) > _FEWEST_TO_TUNE else 1]
        trial = self.trial
        if k > LARGE_K:
            trial, members = trial.lengthened(members, k, workers), np.arange(len(members))
        recalls, effort = np.zeros(len(members)), max(method.least_effort(k), 1)
        while True:
            # A query that has found everything keeps it with more effort.
            missing = recalls < 1
            asked = members[missing]
            if len(asked):
                found, _ = searcher.many(trial.queries[asked], k, effort, workers)
                recalls[missing] = trial.recalls(found, asked)
            yield effort, recalls
            if effort >= method.most_effort or searcher.cost_at(effort) > searcher.all_rows:
                return
            effort = min(math.ceil(effort * _STEP), method.most_effort)


def _suffice(queries: Array | None) -> TypeGuard[Array]:
    return queries is not None and len(queries) >= _FEWEST_TO_TUNE


def _fewest_queries(recall: float) -> float:
    """With no more than this, the cushion would put `recall` out of reach even without a miss."""
    doubt = _CUSHION_ERRORS * _UNSEEN_LOSS + _NEGLIGIBLE_LOSS
    return doubt / (1 - _CONFIRMING_SHARE) / (1 - recall) if recall < 1 else 0


def _sample_size(snapshot: Snapshot, recall: float, is_graph: bool = True) -> int:
    affordable = snapshot.live // _ROWS_PER_GRAPH_QUERY if is_graph else 0
    needed = int(_SPARE_QUERIES * _fewest_queries(recall))
    return min(max(MOST_QUERIES, affordable, needed), _MOST_STORED_QUERIES)


def is_measurable(snapshot: Snapshot, queries: Array | None, recall: float) -> bool:
    """Whether there are queries enough for any curve to promise `recall`."""
    stored = min(_MOST_STORED_QUERIES, snapshot.live / ROWS_PER_SAMPLE)
    return (len(queries) if _suffice(queries) else stored) > _fewest_queries(recall)


def stored_sample(snapshot: Snapshot, queries: Array | None, recall: float) -> Array:
    """The rows that will stand in as a graph's queries."""
    return NO_INTS if _suffice(queries) else sampled_rows(snapshot, _sample_size(snapshot, recall))


def _split(whole: _Sample) -> tuple[_Sample, _Sample]:
    """The queries that tune, and those that confirm."""
    cut = math.ceil(len(whole.members) * _CONFIRMING_SHARE)
    return replace(whole, members=whole.members[cut:]), replace(whole, members=whole.members[:cut])


def _cushioned(recalls: Array) -> float:
    if not len(recalls):
        return 0
    variance = recalls.var() + _UNSEEN_LOSS**2 / len(recalls)
    return float(recalls.mean() - _CUSHION_ERRORS * math.sqrt(variance / len(recalls)))


def _doubt_of_few(few: Array, many: Array) -> float:
    """A few queries may all have been lucky, so they are taken to vary no less than the many."""
    variance = max(few.var(), many.var() if len(many) else 0)
    return _CUSHION_ERRORS * math.sqrt(variance / len(few))


def _rungs(
    tuning: _Sample, confirming: _Sample, k: int, recall: float, workers: Workers
) -> Iterator[Rung]:
    goal = recall if k > LARGE_K else max(_HIGHEST_PROMISE, recall)
    ladders = tuning.recalls(k, workers), confirming.recalls(k, workers)
    for (effort, tuned), (_, confirmed) in zip(*ladders, strict=False):
        measured = float(confirmed.mean())
        doubt = 0 if confirming.trial is tuning.trial else _doubt_of_few(confirmed, tuned)
        promised = min(_cushioned(tuned), measured - doubt)
        yield Rung(k, effort, promised, measured)
        if promised >= goal or (1 - tuned).sum() + (1 - confirmed).sum() <= _NEGLIGIBLE_LOSS:
            return


def _close_distance(apart: Trial) -> float | None:
    """How near a row must be to pass for a copy of the query; None if distance does not tell."""
    # A product grows with the query's length, so a long query would pass for a close one.
    if not (apart.among_copies and apart.truth.size) or apart.snapshot.manifest.metric == "dot":
        return None
    hits = apart.among_copies.truth[:, :USUAL_K]
    is_close = hits < np.quantile(apart.truth[:, 0], _MISTAKEN_SHARE, method="lower")
    return float(np.quantile(hits[is_close], _CLOSE_SHARE)) if is_close[:, 0].mean() > 0.5 else None


def measure_curves(
    snapshot: Snapshot,
    index: IndexData,
    queries: Array | None,
    recall: float,
    workers: Workers,
    holds_sample: bool = True,
) -> Curves:
    """They reach past `recall` where the index can. An empty index has none."""
    if not index.rows or not snapshot.live:
        return Curves()
    ks = [k for k in _STRIDES if k <= max(LARGE_K, snapshot.live // _ROWS_PER_LONG_HIT)]
    workers.report(_PHASE, 0, len(ks))
    quiet = Workers(workers.threads)

    def sample(trial: Trial) -> _Sample:
        order = np.random.default_rng(0).permutation(len(trial.queries))
        return _Sample(trial, trial.searcher(index, holds_sample), order)

    if _suffice(queries):
        trial = Trial.of_queries(snapshot, queries, LARGE_K, quiet)
    else:
        size = _sample_size(snapshot, recall, KINDS[index.kind].effort == "ef_search")
        trial = Trial.of_rows(snapshot, size, LARGE_K, quiet)
    if queries is None or _suffice(queries):
        usual = _split(sample(trial))
    else:
        usual = sample(trial), sample(Trial.of_queries(snapshot, queries, LARGE_K, quiet))
    if not len(usual[1].members):
        return Curves()
    distance = _close_distance(trial) if queries is None else None
    close = None
    if trial.among_copies and distance is not None:
        close = _split(sample(trial.among_copies))
    curve: list[Rung] = []
    close_curve: list[Rung] = []
    for done, k in enumerate(ks, 1):
        curve += _rungs(*usual, k, recall, quiet)
        close_curve += _rungs(*close, k, recall, quiet) if close else []
        workers.report(_PHASE, done, len(ks))
    return Curves(curve, close_curve, distance or 0)
