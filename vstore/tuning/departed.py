"""Measures an index on deleted rows, because users go on asking about what is gone.

Such queries land where no row is, which may be far harder than any stored row shows. What they
need is saved as a second curve, and holds until the user builds again. Their vectors are not kept.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Final

import numpy as np

from vstore.engine.curves import USUAL_K, rung_for
from vstore.engine.saved_index import SavedIndex
from vstore.engine.snapshot import Snapshot
from vstore.errors import CorruptionError
from vstore.indexes.data import IndexData
from vstore.kernels.workers import Workers
from vstore.storage.manifest import IndexEntry
from vstore.tuning.calibration import measure_curves
from vstore.tuning.trial import Trial
from vstore.vectors import Array

_MOST_VECTORS: Final = 2000
# A query is far if its nearest row is farther than it is for this share of so many stored rows.
_NEAR_SHARE, _STORED_ROWS = 0.995, 1000
# A curve for near queries slows every search, so it takes more evidence than one for far queries.
_FEWEST_NEAR, _FEWEST_FAR = 200, 20
_SHORTFALL_ERRORS: Final = 2
# The curve must serve later builds too, whose lists and edges lie otherwise around the gap.
_SPARE_EFFORT: Final = 1.5


def departed_vectors(snapshot: Snapshot) -> Array:
    """A sample of the vectors whose ids were deleted since the last compaction."""
    dead = np.concatenate([snapshot.filed.columns["deleted"].ints(), snapshot.tail.deleted_rows()])
    drawn = np.random.default_rng(0).choice(dead, min(len(dead), _MOST_VECTORS), replace=False)
    vectors = []
    for row in drawn.tolist():
        with suppress(CorruptionError):  # Damage to a dead row harms nobody.
            row_id = snapshot.id_at(row)
            if snapshot.row_of(row_id.encode() if isinstance(row_id, str) else row_id) < 0:
                vectors.append(snapshot.vector_at(row))
    return np.array(vectors, np.float32).reshape(-1, snapshot.manifest.dim)


def with_far_curve(
    folder: str,
    entry: IndexEntry,
    earlier: IndexEntry,
    snapshot: Snapshot,
    departed: Array | None,
    workers: Workers,
) -> IndexEntry:
    """`entry` is saved in `folder`, and follows `earlier`."""
    if entry.kind == earlier.kind:
        entry = replace(entry, far_curve=earlier.far_curve, far_distance=earlier.far_distance)
    recall = entry.asked_recall
    if departed is None or len(departed) < _FEWEST_FAR or not (recall and snapshot.live):
        return entry
    rung, index = (
        rung_for(entry.curve, recall, USUAL_K),
        SavedIndex(folder, "", entry).checked_data(),
    )
    if not (rung and index):
        return entry
    snapshot = snapshot.detached()
    queries, distance = _hard_queries(snapshot, index, departed, rung.effort, recall, workers)
    if not len(queries):
        return entry
    curve: Sequence[Any] = measure_curves(snapshot, index, queries, recall, workers).usual
    if distance > -math.inf:
        curve = [rung._replace(effort=math.ceil(rung.effort * _SPARE_EFFORT)) for rung in curve]
    if snapshot.manifest.metric == "dot":
        # A product grows with the query's length, so it cannot tell that a query is far.
        distance = -math.inf
    if entry.far_curve:
        curve = max(curve, entry.far_curve, key=lambda each: _effort(each, recall))
        distance = min(distance, entry.far_distance)
    return replace(entry, far_curve=curve, far_distance=distance)


def _effort(curve: Sequence[Any], recall: float) -> float:
    rung = rung_for(curve, recall, USUAL_K)
    return rung.effort if rung else math.inf


def _hard_queries(
    snapshot: Snapshot,
    index: IndexData,
    departed: Array,
    effort: int,
    recall: float,
    workers: Workers,
) -> tuple[Array, float]:
    """Those that `effort` fails, if any; and how far off their nearest rows are, at the least."""
    quiet = Workers(workers.threads)
    stored = Trial.of_rows(snapshot, _STORED_ROWS, 1, quiet)
    if not stored.truth.size:
        return departed[:0], 0
    distance = float(np.quantile(stored.truth[:, 0], _NEAR_SHARE))
    trial = Trial.of_queries(snapshot, departed, USUAL_K, quiet)
    found, _ = trial.searcher(index).many(departed, USUAL_K, effort, quiet)
    recalls, is_far = trial.recalls(found), trial.truth[:, 0] > distance
    if _falls_short(recalls[~is_far], recall, _FEWEST_NEAR):
        return departed, -math.inf
    return departed[is_far & _falls_short(recalls[is_far], recall, _FEWEST_FAR)], distance


def _falls_short(recalls: Array, recall: float, fewest: int) -> bool:
    if len(recalls) < fewest:
        return False
    doubt = _SHORTFALL_ERRORS * math.sqrt(recalls.var() / len(recalls))
    return bool(recalls.mean() + doubt < recall)
