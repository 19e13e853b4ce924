"""A store's committed state: the manifest, and the tail of small changes made since.

head        the commit's number, the commit that wrote the manifest, the tail's length
manifest    see manifest.py
tail<n>     the n-th change that is not in the files yet
"""

import os
import struct
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from vstore.errors import CorruptionError, StorageError
from vstore.storage import files
from vstore.storage.database import DATA_FILE, Database, Get
from vstore.storage.manifest import Manifest
from vstore.storage.marker import Marker
from vstore.storage.spare import write_spare

_HEAD_KEY = b"head"
MANIFEST_KEY = b"manifest"
_HEAD = struct.Struct("<QQQ")


def tail_key(position: int) -> bytes:
    return b"tail" + position.to_bytes(4, "big")


class Head(NamedTuple):
    commit: int
    manifest_commit: int
    tail_length: int


class News(NamedTuple):
    """With a manifest, `changes` is its whole tail; without, what follows the known tail."""

    head: Head
    manifest: Manifest | None
    changes: list[bytes]


def read_head(get: Get) -> Head:
    return Head(*_HEAD.unpack(get(_HEAD_KEY)))


def write_first_commit(folder: str, commit: int, manifest: Manifest, tail: Sequence[bytes]) -> None:
    puts = {tail_key(n): change for n, change in enumerate(tail)}
    puts |= {_HEAD_KEY: _HEAD.pack(commit, commit, len(tail)), MANIFEST_KEY: manifest.encode()}
    database = Database.acquire(folder, object())
    try:
        database.write({}, puts, ())
    finally:
        database.release()
    write_spare(folder, commit, puts[MANIFEST_KEY])


class Journal:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.marker = Marker(folder)
        # LMDB would take a missing or empty file for a new one, and crash on a short one.
        files.require_size(os.path.join(folder, DATA_FILE), max(self.marker.finished()[1], 1))
        self._database = Database.acquire(folder, self.marker.identity)
        self.close = weakref.finalize(self, self._database.release)
        self.close.atexit = False

    def read(self, known: Head | None) -> News:
        def read_news(get: Get) -> News:
            head = self._head(get, finished)
            manifest, start = None, 0
            if known and known.manifest_commit == head.manifest_commit:
                start = known.tail_length
            else:
                manifest = Manifest.decode(get(MANIFEST_KEY), self._folder)
            return News(head, manifest, [get(tail_key(n)) for n in range(start, head.tail_length)])

        finished, _ = self.marker.finished()
        return self._database.read(read_news)

    def manifest(self) -> Manifest:
        """Without reading the tail."""

        def read_manifest(get: Get) -> Manifest:
            self._head(get, finished)
            return Manifest.decode(get(MANIFEST_KEY), self._folder)

        finished, _ = self.marker.finished()
        return self._database.read(read_manifest)

    def _head(self, get: Get, finished: int) -> Head:
        """`finished` was noted before the transaction began."""
        head = read_head(get)
        if head.commit < finished:
            raise CorruptionError(
                f"{self._database.path} has lost commits: "
                f"expected number {finished}, found {head.commit}"
            )
        return head

    def commit(
        self, last: Head, manifest: Manifest | None, kept: int, changes: Sequence[bytes]
    ) -> Head:
        """Keeps the first `kept` changes of the tail and adds `changes`. Needs the write lock."""
        number = last.commit + 1
        head = Head(number, number if manifest else last.manifest_commit, kept + len(changes))
        puts = {tail_key(n): change for n, change in enumerate(changes, kept)}
        puts[_HEAD_KEY] = _HEAD.pack(*head)
        if manifest:
            puts[MANIFEST_KEY] = manifest.encode()
        self.marker.note_begun(number)
        stale = map(tail_key, range(head.tail_length, last.tail_length))
        self._database.write({_HEAD_KEY: _HEAD.pack(*last)}, puts, stale)
        with suppress(StorageError, OSError):  # The commit stands, with or without its notes.
            self.marker.note_finished(number, os.path.getsize(self._database.path))
            if manifest:
                write_spare(self._folder, number, puts[MANIFEST_KEY])
        return head
