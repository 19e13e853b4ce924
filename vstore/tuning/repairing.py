"""Repair: mends the journal, sets damaged rows aside, and builds damaged indexes again."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from vstore.engine.engine import Engine
from vstore.engine.integrity import examine
from vstore.engine.salvage import Losses, salvage
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.kernels.workers import Workers
from vstore.records import Repair
from vstore.storage.folder import clear_work
from vstore.storage.locks import file_lock
from vstore.storage.manifest import IndexEntry
from vstore.storage.recovery import rebuild_journal, renew_spare, write_turn
from vstore.tuning import building
from vstore.tuning.care import renew_index
from vstore.tuning.following import follow
from vstore.vectors import Array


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
            renew_index(engine, name, None, self._workers)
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
            renew_spare(folder, timeout)
        finally:
            clear_work(folder)
    notes = undone + losses.notes + mending.notes
    return Repair(problems, mending.rebuilt, losses.ids, losses.nameless, losses.file, notes)
