"""One handle's link to a store: the freshest snapshot, and turns at writing and building."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from vstore.engine.changes import Tail
from vstore.engine.draft import Draft
from vstore.engine.generation import COLUMNS
from vstore.engine.parts import PART_SUFFIX
from vstore.engine.saved_index import INDEX_SUFFIX
from vstore.engine.snapshot import Snapshot
from vstore.errors import ClosedError, CorruptionError, ReadOnlyError, StorageError, VStoreError
from vstore.kernels.workers import Workers
from vstore.storage.folder import remove_files, remove_unlisted, trim_columns
from vstore.storage.journal import Journal, News
from vstore.storage.locks import file_lock
from vstore.storage.lookup import LOOKUP_SUFFIX


class Engine:
    """Needs no lock among threads: one that stores an older snapshot only causes a catch-up."""

    def __init__(self, folder: str, readonly: bool, timeout: float, threads: int) -> None:
        self.folder = folder
        self.readonly = readonly
        self.closed = False
        self._timeout = timeout
        self._workers = Workers(threads)
        self._journal = Journal(folder)
        self._begun: Sequence[int] = self._journal.marker.begun
        self._snapshot: Snapshot | None = None
        try:
            self._catch_up()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.closed = True
        self._begun = (-1,)
        self._snapshot = None
        self._journal.close()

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

    @contextmanager
    def writing(self) -> Iterator[Draft]:
        """Commits the draft if the block ends normally."""
        self.require_writable()
        marker = self._journal.marker
        with file_lock(marker.path, self._timeout, "transaction") as locked:
            if (locked.st_dev, locked.st_ino) != marker.identity:
                raise StorageError(f"{self.folder} was replaced by another store; open it again")
            draft = Draft(self.current(), self._workers)
            try:
                yield draft
                self.require_open()
                self._snapshot = committed = draft.commit(self._journal)
                if committed.manifest is not draft.base.manifest:
                    dropped = draft.base.manifest.array_files() - committed.manifest.array_files()
                    remove_files(self.folder, dropped)
            finally:
                if draft.touched_files and draft.is_open:
                    self._sweep_rows()
                draft.end()

    @contextmanager
    def maintaining(self) -> Iterator[None]:
        """The turn to build. However it ends, no unlisted index file is left."""
        self.require_writable()
        with file_lock(self.folder, self._timeout, "build"):
            try:
                yield
            finally:
                with suppress(VStoreError):
                    remove_unlisted(self.folder, self._catch_up().manifest, INDEX_SUFFIX)

    def _sweep_rows(self) -> None:
        # Asks LMDB what is committed: an interrupted commit may have gone through.
        with suppress(VStoreError):
            manifest = self._catch_up().manifest
            for suffix in (LOOKUP_SUFFIX, PART_SUFFIX):
                remove_unlisted(self.folder, manifest, suffix)
            trim_columns(self.folder, manifest, COLUMNS)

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
                snapshot = self._load(news, known)
            if snapshot:
                self._snapshot = snapshot
                return snapshot

    def _load(self, news: News, known: Snapshot | None) -> Snapshot | None:
        """None if a file is gone because a later commit has replaced it."""
        assert news.manifest

        def outdated() -> bool:
            return self._journal.read(news.head).manifest is not None

        tail = Tail(None, news.changes)
        try:
            snapshot = Snapshot.load(self.folder, news.head, news.manifest, tail, known)
        except CorruptionError:
            if outdated():
                return None
            raise
        seen = list(known.indexes.values()) if known else []
        lost = [index for index in snapshot.indexes.values() if index.problem and index not in seen]
        if (lost or any(part.problem for part in snapshot.filed.all_parts())) and outdated():
            return None
        for index in lost:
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
