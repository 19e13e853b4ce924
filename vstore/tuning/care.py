"""A round of upkeep: renews deltas and indexes, and compacts."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from vstore.engine import compaction
from vstore.engine.engine import Engine
from vstore.engine.numbering import spooled_live_rows
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.kernels.workers import Workers
from vstore.storage.manifest import IndexEntry
from vstore.tuning import building
from vstore.tuning.departed import departed_vectors
from vstore.tuning.following import follow, follow_in_part, make_delta
from vstore.tuning.freshness import Due
from vstore.vectors import Array

# Between deltas, longer work goes on for this many times as long as the last took, and a moment.
_TURNS_OF_WORK, _MOMENT_SECONDS = 3, 0.05

_log = logging.getLogger(__name__)


def _reindex(
    folder: str,
    workers: Workers,
    departed: Array | None,
    copied: Snapshot,
    copy: Snapshot,
    former: Array,
) -> dict[str, IndexEntry]:
    entries = {}
    for name, saved in copied.indexes.items():
        try:
            entries[name] = follow(folder, saved, copy, former, departed, workers)
        except InvalidInputError as error:
            _log.warning("the index %r cannot take in newer rows: %s", name, error)
            entries[name] = follow_in_part(folder, saved, copy, former, workers)
    return entries


def renew_delta(engine: Engine, name: str, workers: Workers) -> None:
    snapshot = engine.unchecked()
    if name in snapshot.indexes:
        delta = make_delta(engine.folder, snapshot.indexes[name], snapshot, workers)
        with engine.publishing(workers.progress) as draft:
            manifest = draft.snapshot.manifest
            if name in manifest.indexes:
                draft.set_manifest(replace(manifest, deltas={**manifest.deltas, name: delta}))


def renew_index(engine: Engine, name: str, departed: Array | None, workers: Workers) -> None:
    snapshot = engine.unchecked()
    if name in snapshot.indexes:
        rows = spooled_live_rows(snapshot)
        entry = follow(engine.folder, snapshot.indexes[name], snapshot, rows, departed, workers)
        building.publish(engine, name, entry, workers, unless_dropped=True)
        _log.info("brought the index %r up to date", name)


def _minding_deltas(
    engine: Engine, find_due: Callable[[Snapshot], Due], workers: Workers
) -> Workers:
    """For long work, which they interrupt whenever the rows written meanwhile need a delta."""
    next_look = 0.0

    def report(phase: str, done: int, total: int) -> None:
        nonlocal next_look
        workers.report(phase, done, total)
        if (start := time.monotonic()) < next_look or engine.is_in_transaction():
            return
        for name in find_due(engine.current()).deltas:
            renew_delta(engine, name, workers)
        now = time.monotonic()
        next_look = now + _TURNS_OF_WORK * (now - start) + _MOMENT_SECONDS

    return replace(workers, progress=report)


def do_round(engine: Engine, find_due: Callable[[Snapshot], Due], workers: Workers) -> None:
    """The caller holds the maintenance lock."""
    due = find_due(engine.current())
    # These come first, so that searches are quick during the longer work.
    for name in due.deltas:
        renew_delta(engine, name, workers)
    if not (due.compaction or due.indexes):
        return
    snapshot, workers = engine.current(), _minding_deltas(engine, find_due, workers)
    departed = departed_vectors(snapshot) if snapshot.indexes else None
    if due.compaction:
        compaction.compact(engine, workers, partial(_reindex, engine.folder, workers, departed))
        _log.info("compacted %s", engine.folder)
        return
    # An index that has outgrown its limits must not hold up the others.
    refusals = []
    for name in due.indexes:
        try:
            renew_index(engine, name, departed, workers)
        except InvalidInputError as error:
            refusals.append(error)
    if refusals:
        raise refusals[0]


def any_garbage(snapshot: Snapshot) -> Due:
    return Due(compaction.has_garbage(snapshot))
