"""The jobs that look after a store: a round of upkeep, compaction, and repair."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

from vstore.engine import compaction
from vstore.engine.engine import Engine
from vstore.engine.integrity import examine
from vstore.engine.numbering import spooled_live_rows
from vstore.engine.salvage import Losses, salvage
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.kernels.workers import Workers
from vstore.records import Repair
from vstore.storage.folder import clear_work
from vstore.storage.locks import file_lock
from vstore.storage.manifest import IndexEntry
from vstore.storage.recovery import rebuild_journal, write_turn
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


def _renew_index(engine: Engine, name: str, departed: Array | None, workers: Workers) -> None:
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
            _renew_index(engine, name, departed, workers)
        except InvalidInputError as error:
            refusals.append(error)
    if refusals:
        raise refusals[0]


def any_garbage(snapshot: Snapshot) -> Due:
    return Due(compaction.has_garbage(snapshot))


class _Mending:
    """Builds indexes for a repair. One that has outgrown its limits must not hold up the rest."""

    def __init__(self, folder: str, workers: Workers) -> None:
        self._folder, self._workers = folder, workers
        self.rebuilt: list[str] = []
        self.notes: list[str] = []

    def reindex(self, copied: Snapshot, copy: Snapshot, former: Array) -> dict[str, IndexEntry]:
        entries = {}
        for name, saved in copied.indexes.items():
            with self._noted(name):
                entries[name] = follow(self._folder, saved, copy, former, None, self._workers)
        return entries

    def renew(self, engine: Engine, name: str) -> None:
        with self._noted(name):
            _renew_index(engine, name, None, self._workers)
        if name not in self.rebuilt:
            building.drop(engine, name)

    @contextmanager
    def _noted(self, name: str) -> Iterator[None]:
        try:
            yield
            self.rebuilt.append(name)
        except InvalidInputError as error:
            self.notes.append(f"the index {name!r} is dropped, to be built anew: {error}")


def repair(folder: str, timeout: float, workers: Workers) -> Repair:
    """Takes a folder, not a handle, because a damaged store may not open."""
    losses, undone, mending = Losses(), [], _Mending(folder, workers)
    with file_lock(folder, timeout, "build", workers.progress):
        try:
            findings = examine(folder, timeout, workers)
            problems = findings.all_problems()
            if findings.journal_problem:
                with write_turn(folder, timeout):
                    undone = rebuild_journal(folder)
                findings = examine(folder, timeout, workers)
                problems += findings.all_problems()
            damaged = findings.all_indexes() if undone else findings.damaged_indexes()
            if findings.problems.keys() - findings.index_names:
                with write_turn(folder, timeout):
                    losses, damaged = salvage(folder, workers, mending.reindex), []
            with closing(Engine(folder, False, timeout, workers.threads, warns=False)) as engine:
                for name in damaged:
                    mending.renew(engine, name)
                engine.sweep()
        finally:
            clear_work(folder)
    notes = undone + losses.notes + mending.notes
    return Repair(problems, mending.rebuilt, losses.ids, losses.nameless, losses.file, notes)
