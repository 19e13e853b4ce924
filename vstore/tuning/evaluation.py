"""Measures the recall and the speed of one way to search."""

import time

import numpy as np

from vstore.engine.planner import Route
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.kernels.workers import Workers
from vstore.records import Evaluation
from vstore.tuning.trial import Trial
from vstore.vectors import Array


def evaluate(
    snapshot: Snapshot, route: Route, exact: Route, queries: Array | None, k: int, workers: Workers
) -> Evaluation:
    if queries is None and not snapshot.live:
        raise InvalidInputError("evaluate needs queries or stored rows; the store is empty")
    trial = Trial.prepare(snapshot, exact.searcher, queries, k, workers)
    search, hits, effort = route.searcher.one, trial.hits_needed, route.effort
    _, plan = search(trial.queries[0], hits, effort)  # Keeps compilation out of the timings.
    answers, seconds = [], []
    for query in trial.queries:
        start = time.perf_counter()
        found, _ = search(query, hits, effort)
        seconds.append(time.perf_counter() - start)
        answers.append(found)
    p50, p99 = np.percentile(seconds, [50, 99], method="inverted_cdf") * 1000
    return Evaluation(
        recall=trial.recall_of(np.stack(answers)),
        qps=len(seconds) / sum(seconds),
        p50_ms=float(p50),
        p99_ms=float(p99),
        queries=len(seconds),
        k=k,
        plan=plan + route.note,
    )
