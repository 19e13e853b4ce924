"""One handle's link to a store: the freshest snapshot, and turns at writing and building."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

from vstore.engine.changes import Tail
from vstore.engine.draft import Draft
from vstore.engine.snapshot import Snapshot
from vstore.errors import (
    BusyError,
    ClosedError,
    CorruptionError,
    ReadOnlyError,
    StorageError,
    VStoreError,
)
from vstore.kernels.workers import Progress, Workers
from vstore.storage import files
from vstore.storage.folder import (
    INDEX_FILES,
    ROW_FILES,
    clear_work,
    has_listed_files,
    remove_files,
    remove_unlisted,
    trim_columns,
)
from vstore.storage.journal import Journal, News
from vstore.storage.locks import Turn, file_lock, is_held_by_this_thread, refusal_inside

_LEAST_PUBLISHING_SECONDS = 60.0
_RETRY_SECONDS = 0.001


class Engine:
    """Needs no lock among threads: one that stores an older snapshot only causes a catch-up."""

    def __init__(
        self,
        folder: str,
        readonly: bool,
        timeout: float,
        threads: int,
        warns: bool = True,
        residence: Any = None,
    ) -> None:
        self.folder = folder
        self.readonly = readonly
        self.closed = False
        self.timeout = timeout
        self.residence = residence
        self._warns = warns
        # Odd while this handle's build or compaction wants or holds the write lock.
        self._publications = 0
        self._workers = Workers(threads)
        self._journal = Journal(folder)
        self._begun: Sequence[int] = self._journal.marker.begun
        self._snapshot: Snapshot | None = None
        try:
            # As it was at opening, for the settings that never change.
            self.layout = self._journal.manifest()
            # The first call maps the files of whichever state it finds. Damage is told at once.
            if not has_listed_files(folder, self.layout):
                self._catch_up()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.closed = True
        self._begun = (-1,)
        self._snapshot = None
        self._journal.close()
        self._vacate()

    def require_open(self) -> None:
        if self.closed:
            raise ClosedError(f"the store at {self.folder} is closed")

    def current(self) -> Snapshot:
        """A state with every write that has returned, in any process."""
        snapshot = self._snapshot
        if snapshot is not None and snapshot.commit == self._begun[0]:
            return snapshot
        return self._catch_up()

    def require_writable(self) -> None:
        self.require_open()
        if self.readonly:
            raise ReadOnlyError(f"the store at {self.folder} was opened with readonly=True")

    def is_in_transaction(self) -> bool:
        return is_held_by_this_thread(self._journal.marker.path)

    def require_free(self) -> None:
        """For work that ends in a write of its own."""
        self.require_writable()
        if self.is_in_transaction():
            raise refusal_inside("transaction")

    @contextmanager
    def publishing(self, waiting: Progress | None) -> Iterator[Draft]:
        """The write that ends a build or a compaction, which a short timeout must not waste."""
        self._publications += 1
        try:
            timeout = max(self.timeout, _LEAST_PUBLISHING_SECONDS)
            turn = file_lock(self._journal.marker.path, timeout, "transaction", waiting)
            with self._drafting(turn) as draft:
                yield draft
        finally:
            self._publications += 1

    def writing(self) -> AbstractContextManager[Draft]:
        """Commits the draft if the block ends normally."""
        return self._drafting(self._turn())

    @contextmanager
    def _turn(self) -> Iterator[Turn]:
        """Waiting for this handle's own upkeep is never a BusyError."""
        with ExitStack() as stack:
            while True:
                seen, path = self._publications, self._journal.marker.path
                try:
                    locked = stack.enter_context(file_lock(path, self.timeout, "transaction"))
                    break
                except BusyError:
                    if seen == self._publications and seen % 2 == 0:
                        raise
                time.sleep(_RETRY_SECONDS)
            yield locked

    @contextmanager
    def _drafting(self, turn: AbstractContextManager[Turn]) -> Iterator[Draft]:
        self.require_writable()
        dropped = None
        with turn as locked:
            self._journal.marker.require_same(locked.status)
            draft = Draft(self.current(), self._workers)
            try:
                yield draft
                self.require_open()
                committed = self._adopt(draft.commit(self._journal))
                if committed.manifest is not draft.base.manifest:
                    dropped = draft.base.manifest.files() - committed.manifest.files()
            finally:
                # After a fork or Ctrl-C, the lock may be another writer's by now.
                if draft.touched_files and not locked.has_ended:
                    self._sweep_rows(spared=dropped or set())
                draft.end()
        if dropped:  # Names are never reused, so other writers need not wait for this.
            remove_files(self.folder, dropped)

    @contextmanager
    def maintaining(
        self, waiting: Progress | None = None, timeout: float | None = None
    ) -> Iterator[None]:
        """The turn to build or compact. However it ends, none of its unlisted files is left."""
        self.require_free()
        with file_lock(self.folder, self.timeout if timeout is None else timeout, "build", waiting):
            self._sweep_work()
            try:
                yield
            finally:
                self._sweep_work()

    def sweep(self) -> None:
        """Clears what killed processes left. The caller holds the maintenance lock."""
        self._sweep_work()
        with self.writing() as draft:
            draft.touched_files = True

    def reopen(self) -> None:
        """After a repair, which may have replaced the marker and LMDB."""
        self.require_open()
        earlier, self._journal = self._journal, Journal(self.folder)
        self._snapshot, self._begun = None, self._journal.marker.begun
        earlier.close()
        self._vacate()

    def unchecked(self) -> Snapshot:
        """The current state on new maps, so that all of it is checked again when it is read."""
        self.require_open()
        while (snapshot := self._load(self._journal.read(None), None, warn=False)) is None:
            pass
        return snapshot

    def _sweep_work(self) -> None:
        clear_work(self.folder)
        with suppress(VStoreError):
            remove_unlisted(self.folder, self._catch_up().manifest.files(), INDEX_FILES)

    def _sweep_rows(self, spared: set[str]) -> None:
        # Asks LMDB what is committed: an interrupted commit may have gone through.
        with suppress(VStoreError):
            manifest = self._catch_up().manifest
            remove_unlisted(self.folder, manifest.files() | spared, ROW_FILES)
            trim_columns(self.folder, manifest)

    def _catch_up(self) -> Snapshot:
        self.require_open()
        known = self._snapshot
        while True:
            news = self._journal.read(known.head if known else None)
            if news.manifest is None and known:
                if news.head == known.head:
                    return known
                snapshot: Snapshot | None = known.with_tail(
                    news.head, Tail(known.tail, news.changes)
                )
            else:
                snapshot = self._load(news, known, self._warns)
            if snapshot:
                return self._adopt(snapshot)

    def _adopt(self, snapshot: Snapshot) -> Snapshot:
        snapshot.residence = self.residence
        self._snapshot = snapshot
        return snapshot

    def _vacate(self) -> None:
        if self.residence:
            self.residence.clear()

    def _load(self, news: News, known: Snapshot | None, warn: bool) -> Snapshot | None:
        """None if a file is gone because a later commit has replaced it."""
        assert news.manifest
        if known is None:
            if not os.path.isdir(self.folder):
                raise StorageError(f"{self.folder} was moved or removed while it was open")
            marker = self._journal.marker
            marker.require_same(files.require_size(marker.path, 0))

        def outdated() -> bool:
            return self._journal.read(news.head).manifest is not None

        tail = Tail(None, news.changes)
        try:
            snapshot = Snapshot.load(self.folder, news.head, news.manifest, tail, known)
        except CorruptionError:
            if outdated():
                return None
            raise
        seen = known.saved_indexes() if known else []
        lost = [index for index in snapshot.saved_indexes() if index.problem and index not in seen]
        if (lost or any(part.problem for part in snapshot.filed.all_parts())) and outdated():
            return None
        for index in lost if warn else ():
            index.warn()
        return snapshot


class Pinned:
    """Stands in for an engine, but always gives the same snapshot."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._snapshot: Snapshot | None = engine.current()

    def current(self) -> Snapshot:
        self._engine.require_open()
        if self._snapshot is None:
            raise ClosedError("the snapshot has ended")
        return self._snapshot

    def close(self) -> None:
        self._snapshot = None
