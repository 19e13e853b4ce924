"""Measures an index's curves of effort against recall.

One sample tunes: its mean recall, less a cushion for its own uncertainty, is what a rung promises.
A second sample confirms: no rung promises more than that one reached. Where the second
is a few of the user's queries, it alone speaks for their kind, so it needs a cushion too.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np

from vstore.engine.changes import NO_INTS
from vstore.engine.curves import USUAL_K, Rung
from vstore.engine.snapshot import Snapshot
from vstore.indexes.data import IndexData
from vstore.indexes.registry import KINDS
from vstore.kernels.workers import Workers
from vstore.tuning.trial import Trial, sampled_rows
from vstore.vectors import Array

MOST_QUERIES: Final = 2000
# A large graph takes so long to build that more of its rows can stand in, for a thinner cushion.
_ROWS_PER_GRAPH_QUERY: Final = 160
_MOST_GRAPH_QUERIES: Final = 6000
# For each k, one query in this many is used: a long answer's recall varies less.
_STRIDES: Final = {1: 1, USUAL_K: 1, 100: 5}
# Fewer of the user's queries than this can only confirm what stored rows have tuned.
_FEWEST_TO_TUNE: Final = 200
_CONFIRMING_SHARE: Final = 1 / 4
_CUSHION_ERRORS: Final = 3
# A sample without a miss still leaves doubt, as if one query had lost this much.
_UNSEEN_LOSS: Final = 0.5
_HIGHEST_PROMISE: Final = 0.995
_STEP: Final = 1.4
_PHASE: Final = "calibrating"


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
        recalls, effort = np.zeros(len(members)), max(method.least_effort(k), 1)
        while True:
            # A query that has found everything keeps it with more effort.
            missing = recalls < 1
            asked = members[missing]
            if len(asked):
                found, _ = searcher.many(self.trial.queries[asked], k, effort, workers)
                recalls[missing] = self.trial.recalls(found, asked)
            yield effort, recalls
            if effort >= method.most_effort or searcher.cost_at(effort) > searcher.all_rows:
                return
            effort = min(math.ceil(effort * _STEP), method.most_effort)


def _graph_sample_size(snapshot: Snapshot) -> int:
    return min(max(snapshot.live // _ROWS_PER_GRAPH_QUERY, MOST_QUERIES), _MOST_GRAPH_QUERIES)


def stored_sample(snapshot: Snapshot, queries: Array | None) -> Array:
    """The rows that will stand in as a graph's queries."""
    suffice = queries is not None and len(queries) >= _FEWEST_TO_TUNE
    return NO_INTS if suffice else sampled_rows(snapshot, _graph_sample_size(snapshot))


def _samples(
    snapshot: Snapshot,
    index: IndexData,
    queries: Array | None,
    holds_sample: bool,
    workers: Workers,
) -> tuple[_Sample, _Sample]:
    size = _graph_sample_size(snapshot) if KINDS[index.kind].effort == "ef_search" else MOST_QUERIES

    k = max(_STRIDES)

    def sample(given: Array | None) -> _Sample:
        if given is None:
            trial = Trial.of_rows(snapshot, size, k, workers)
        else:
            trial = Trial.of_queries(snapshot, given, k, workers)
        order = np.random.default_rng(0).permutation(len(trial.queries))
        return _Sample(trial, trial.searcher(index, holds_sample), order)

    if queries is not None and len(queries) < _FEWEST_TO_TUNE:
        return sample(None), sample(queries)
    whole = sample(queries)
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


def measure_curve(
    snapshot: Snapshot,
    index: IndexData,
    queries: Array | None,
    recall: float,
    workers: Workers,
    holds_sample: bool = True,
) -> list[Rung]:
    """The curve reaches past `recall` where the index can. An empty index has none."""
    if not index.rows or not snapshot.live:
        return []
    workers.report(_PHASE, 0, len(_STRIDES))
    quiet, curve = Workers(workers.threads), []
    tuning, confirming = _samples(snapshot, index, queries, holds_sample, quiet)
    if not len(confirming.members):
        return []
    for done, k in enumerate(_STRIDES, 1):
        rungs = zip(tuning.recalls(k, quiet), confirming.recalls(k, quiet), strict=False)
        for (effort, tuned), (_, confirmed) in rungs:
            measured = float(confirmed.mean())
            doubt = 0 if confirming.trial is tuning.trial else _doubt_of_few(confirmed, tuned)
            curve.append(Rung(k, effort, min(_cushioned(tuned), measured - doubt), measured))
            complete = (tuned == 1).all() and measured == 1
            if complete or curve[-1].promised >= max(_HIGHEST_PROMISE, recall):
                break
        workers.report(_PHASE, done, len(_STRIDES))
    return curve
