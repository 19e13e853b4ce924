"""Brings an index up to date with the rows: by a delta, an extended copy, or a new build."""

from dataclasses import replace
from typing import Final

import numpy as np

from vstore.engine.planner import DELTA_RECALL
from vstore.engine.saved_index import SavedIndex
from vstore.engine.snapshot import Snapshot
from vstore.indexes.registry import implementation, repeatable
from vstore.kernels.workers import Workers
from vstore.storage.manifest import IndexEntry
from vstore.tuning import making
from vstore.tuning.budget import Budget
from vstore.tuning.calibration import Curves
from vstore.tuning.choosing import Built
from vstore.tuning.departed import with_far_curve
from vstore.tuning.request import Request, saved_request
from vstore.tuning.trial import without_rows
from vstore.vectors import Array

# An index of fewer rows builds in a moment.
_FEWEST_ROWS: Final = 4096
# As shares of an index's rows. A build is quicker than taking in so many changes at once,
_MOST_AT_ONCE: Final = 1 / 4
# its codes are trained again after so many, which is by the time that the rows have doubled,
_RETRAINING: Final = 1 / 2
# and its recall is measured again after so many.
_RECALIBRATION: Final = 1 / 100
# The data has drifted when the asked recall takes this many times as long as after the build.
_DRIFT: Final = 1.6


def follow(
    folder: str,
    saved: SavedIndex,
    snapshot: Snapshot,
    former: Array,
    departed: Array | None,
    workers: Workers,
) -> IndexEntry:
    """Saves in `folder` an index of the live rows, which `saved` knows by the `former` numbers."""
    entry = _updated(folder, saved, snapshot, former, workers)
    return with_far_curve(folder, entry, saved.entry, snapshot, departed, workers)


def follow_in_part(
    folder: str, saved: SavedIndex, copy: Snapshot, former: Array, workers: Workers
) -> IndexEntry:
    """`follow`, for just those rows of a compacted copy that `saved` holds."""
    kept = int(former.searchsorted(saved.entry.covered))
    held = without_rows(copy, np.arange(kept, copy.rows))
    return replace(follow(folder, saved, held, former[:kept], None, workers), covered=kept)


def _updated(
    folder: str, saved: SavedIndex, snapshot: Snapshot, former: Array, workers: Workers
) -> IndexEntry:
    request = saved_request(saved)
    request = replace(request, parameters=repeatable(request.parameters))
    extended = _extended(saved, snapshot, former, request, workers)
    if extended is None:
        return making.build_and_save(folder, snapshot, request, workers)
    built, changes = extended
    entry, uncalibrated = saved.entry, saved.entry.uncalibrated + changes
    return replace(
        making.save(folder, snapshot, built, request, workers),
        build_seconds=entry.build_seconds,
        untrained=entry.untrained + changes,
        uncalibrated=uncalibrated if built.curves.usual is entry.curve else 0,
        trained_cost=entry.trained_cost,
    )


def make_delta(folder: str, saved: SavedIndex, snapshot: Snapshot, workers: Workers) -> IndexEntry:
    """Saves in `folder` an index of the live rows that `saved` does not cover."""
    newer, request = snapshot.since(saved.entry.covered), saved_request(saved)
    if newer.live <= _FEWEST_ROWS:
        request = replace(request, kind="flat", parameters={}, recall=None, queries=None)
    else:
        recall = request.recall or DELTA_RECALL
        request = replace(request, kind="ivf_rabitq", parameters={}, recall=recall)
    return making.build_and_save(folder, newer, request, workers)


def _may_keep_kind(snapshot: Snapshot, entry: IndexEntry) -> bool:
    """Whether the rows have not outgrown the budget for this kind of index."""
    budget = Budget.of(snapshot, entry.asked_memory)
    fits = budget.suits if entry.asked_kind == "auto" else budget.allows
    return fits(entry.kind, entry.asked_parameters)


def _extended(
    saved: SavedIndex,
    snapshot: Snapshot,
    former: Array,
    request: Request,
    workers: Workers,
) -> tuple[Built, int] | None:
    """The extended index and the changes that it took in; None where a build is better."""
    entry, extend = saved.entry, getattr(implementation(saved.entry.kind), "extend", None)
    kept = int(former.searchsorted(entry.covered))
    changes = len(former) + entry.rows - 2 * kept
    is_small_step = changes <= _MOST_AT_ONCE * entry.rows and entry.rows >= _FEWEST_ROWS
    if not (extend and is_small_step and entry.untrained + changes <= _RETRAINING * len(former)):
        return None
    if not _may_keep_kind(snapshot, entry) or (earlier := saved.checked_data()) is None:
        return None
    snapshot = snapshot.detached()
    index = extend(earlier, snapshot.vectors(checked=True), snapshot.live_rows(), former, workers)
    built = Built(index, Curves(entry.curve, entry.close_curve, entry.close_distance))
    if entry.uncalibrated + changes > _RECALIBRATION * entry.rows:
        built = making.calibrated(snapshot, index, request, workers)
    has_drifted = making.search_cost(snapshot, built, request) > _DRIFT * entry.trained_cost
    if has_drifted or built.size > request.parameters.get("max_bytes", built.size):
        return None
    return built, changes
