"""Measures the recall and the speed of one way to search."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from vstore.engine.far_queries import WarySearcher
from vstore.engine.planner import Route, filtered_route
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.filters import Filter
from vstore.kernels.workers import Workers
from vstore.records import Evaluation
from vstore.tuning.trial import Trial
from vstore.vectors import Array

_SAMPLED_ROWS = 500


def _searcher_like(like: Any, trial: Trial) -> Any:
    from vstore.engine.long_answers import DeepeningSearcher  # This loads LLVM.

    if isinstance(like, DeepeningSearcher):
        return replace(like, inner=_searcher_like(like.inner, trial))
    if isinstance(like, WarySearcher):
        near, far = _searcher_like(like.near, trial), _searcher_like(like.far, trial)
        return replace(like, near=near, far=far)
    return trial.searcher(like.index, like=like)


def evaluate(
    snapshot: Snapshot,
    route: Route,
    where: Filter | None,
    queries: Array | None,
    k: int,
    workers: Workers,
) -> Evaluation:
    """`route` is without the filter."""
    if not snapshot.live:
        raise InvalidInputError("evaluate needs stored rows; the store is empty")
    if queries is None:
        trial = Trial.of_rows(snapshot, _SAMPLED_ROWS, k, workers, where)
    else:
        trial = Trial.of_queries(snapshot, queries, k, workers, where)
    if not len(trial.queries):
        raise InvalidInputError("evaluate needs queries: the stored rows have too many copies")
    if not trial.truth.size:
        cause = "no row matches the filter" if where else "the store has too few distinct rows"
        raise InvalidInputError(f"evaluate has no hits to measure: {cause}")
    tried = Route(_searcher_like(route.searcher, trial))
    search = (filtered_route(trial.snapshot, tried, where) if where else tried).searcher.one
    _, plan = search(trial.queries[0], k, route.effort)  # Keeps compilation out of the timings.
    answers, seconds = [], []
    for query in trial.queries:
        start = time.perf_counter()
        found, _ = search(query, k, route.effort)
        seconds.append(time.perf_counter() - start)
        answers.append(found)
    p50, p99 = np.percentile(seconds, [50, 99], method="inverted_cdf") * 1000
    return Evaluation(
        recall=float(trial.recalls(np.stack(answers)).mean()),
        qps=len(seconds) / sum(seconds),
        p50_ms=float(p50),
        p99_ms=float(p99),
        queries=len(seconds),
        k=k,
        plan=plan + route.note,
    )
