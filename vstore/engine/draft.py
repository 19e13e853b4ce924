"""A transaction's private next state, made under the write lock."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from vstore.engine.appender import Appender
from vstore.engine.changes import Change, Tail
from vstore.engine.snapshot import Snapshot
from vstore.errors import ClosedError, CorruptionError, InvalidInputError
from vstore.kernels.workers import Workers
from vstore.storage import files
from vstore.storage.folder import remove_files
from vstore.storage.journal import Journal
from vstore.storage.manifest import Manifest

MAX_ROWS = 2**31 - 1
# Opening a store replays the tail, and each small write copies it.
MAX_TAIL_CHANGES = 256
MAX_TAIL_ENTRIES = 1024
MAX_TAIL_BYTES = 1 << 20


class Draft:
    """Each step either replaces `snapshot` or raises and leaves it as it was.

    Small changes gather in the tail. A change that does not fit goes to the files, after the
    tail, at once: so a transaction of any size needs little memory.
    """

    def __init__(self, base: Snapshot, workers: Workers) -> None:
        self.base = base
        self._workers = workers
        self.touched_files = self._is_loading = False
        self._process: int | None = os.getpid()
        # The state, and the changes of its tail that LMDB lacks. One value, so that
        # Ctrl-C cannot part them.
        self._state: tuple[Snapshot, tuple[bytes, ...]] = base, ()

    @property
    def is_open(self) -> bool:
        return self._process == os.getpid()

    @property
    def snapshot(self) -> Snapshot:
        if not self.is_open:
            raise ClosedError("the transaction has ended, or belongs to the parent process")
        return self._state[0]

    def apply(self, change: Change) -> None:
        snapshot, pending = self.snapshot, self._state[1]
        if not change.entries:
            return
        if snapshot.rows + len(change.ids) > MAX_ROWS:
            raise InvalidInputError(
                f"a store holds at most {MAX_ROWS} rows; "
                f"it has {snapshot.rows}, and got {len(change.ids)} more"
            )
        manifest, tail = snapshot.manifest, snapshot.tail
        if manifest.id_kind is None:
            manifest = replace(manifest, id_kind=change.ids.kind)
        if _fits(tail, change, snapshot.row_bytes):
            encoded = change.encode()
            self._advance(manifest, Tail(tail, [encoded]), (*pending, encoded))
        else:
            self._append_to_files(manifest, change)

    def _append_to_files(self, manifest: Manifest, change: Change) -> None:
        last, self.touched_files = self.snapshot, True
        appender = Appender(last.filed, self._workers)
        try:
            appender.append(last.tail.as_change())
            appender.append(change)
            grown, filed = appender.finish(manifest, posted=not self._is_loading)
        except CorruptionError as error:
            raise CorruptionError(
                f"{error}. This write builds on those bytes, so it changed nothing: "
                "run repair() or `vstore repair`, and then write again"
            ) from None
        self._state = Snapshot(last.head, grown, filed, Tail(), last.indexes, last.deltas), ()
        # No reader has seen the parts that this transaction made and has now merged.
        needed = self.base.manifest.array_files() | grown.array_files()
        remove_files(filed.folder, manifest.array_files() - needed)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Makes the postings of many writes once, at the end, which spares merging them.

        No filter may run meanwhile, and a failure must end the draft.
        """
        self._is_loading = True
        yield
        self._is_loading = False
        if self.touched_files:
            self._append_to_files(self.snapshot.manifest, Change())

    def set_manifest(self, manifest: Manifest) -> None:
        self._advance(manifest, self.snapshot.tail, self._state[1])

    def set_generation(self, manifest: Manifest) -> None:
        """The new generation holds every row, those of the tail too."""
        self._advance(manifest, Tail(), ())

    def commit(self, journal: Journal) -> Snapshot:
        snapshot, pending, base = self.snapshot, self._state[1], self.base
        if snapshot is base:
            return base
        manifest = None if snapshot.manifest is base.manifest else snapshot.manifest
        if manifest and (written := manifest.written_since(base.manifest)):
            files.sync_all(snapshot.filed.folder, written)
            files.sync(snapshot.filed.folder)
        head = journal.commit(base.head, manifest, snapshot.tail.length - len(pending), pending)
        return snapshot.with_tail(head, snapshot.tail)

    def end(self) -> None:
        self._process = None

    def _advance(self, manifest: Manifest, tail: Tail, pending: tuple[bytes, ...]) -> None:
        last = self.snapshot
        if manifest is last.manifest:
            self._state = last.with_tail(last.head, tail), pending
        else:
            self._state = Snapshot.load(last.filed.folder, last.head, manifest, tail, last), pending


def _fits(tail: Tail, change: Change, row_bytes: int) -> bool:
    return (
        tail.length < MAX_TAIL_CHANGES
        and tail.entries + change.entries <= MAX_TAIL_ENTRIES
        and tail.size + change.size(row_bytes) <= MAX_TAIL_BYTES
    )
