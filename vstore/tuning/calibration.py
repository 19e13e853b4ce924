"""Measures an index's curve of effort against recall."""

import math
from collections.abc import Iterator

from vstore.engine.planner import cushioned, searcher_for
from vstore.engine.snapshot import Snapshot
from vstore.indexes.data import IndexData
from vstore.kernels.workers import Workers
from vstore.tuning.trial import Trial
from vstore.vectors import Array

K = 10
# Past this, a sample of a few thousand neighbours says little more.
_NEARLY_EXACT = 0.998
_STEP = 1.25
# A wider beam loses to a scan.
_WIDEST_BEAM = 4096
_PHASE = "calibrating"


def measure_curve(
    snapshot: Snapshot, index: IndexData, queries: Array | None, recall: float, workers: Workers
) -> list[tuple[int, float]]:
    """Pairs of effort and recall@10, by rising effort, until the recall is nearly 1."""
    efforts = list(_ladder(index))
    if not snapshot.live:
        return [(efforts[0], 1.0)]
    quiet = Workers(workers.threads)
    workers.report(_PHASE, 0, len(efforts))
    trial = Trial.prepare(snapshot, searcher_for(snapshot, None, None), queries, K, quiet)
    searcher = searcher_for(snapshot, None, index)
    curve = []
    for done, effort in enumerate(efforts, 1):
        found, _ = searcher.many(trial.queries, trial.hits_needed, effort, quiet)
        curve.append((effort, trial.recall_of(found)))
        if curve[-1][1] >= max(_NEARLY_EXACT, cushioned(recall)) or done == len(efforts):
            break
        workers.report(_PHASE, done, len(efforts))
    workers.report(_PHASE, len(efforts), len(efforts))
    return curve


def _ladder(index: IndexData) -> Iterator[int]:
    if "partitions" in index.parameters:
        effort, top = 1, int(index.parameters["partitions"])
    else:
        effort, top = K + 1, max(K + 1, min(index.rows, _WIDEST_BEAM))
    while effort < top:
        yield effort
        effort = math.ceil(effort * _STEP)
    yield max(top, 1)
