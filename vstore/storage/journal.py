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

_HEAD_KEY = b"head"
_MANIFEST_KEY = b"manifest"
_HEAD = struct.Struct("<QQQ")


def _tail_key(position: int) -> bytes:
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


def write_first_commit(folder: str, manifest: Manifest) -> None:
    database = Database.acquire(folder, object())
    try:
        database.write({}, {_HEAD_KEY: _HEAD.pack(0, 0, 0), _MANIFEST_KEY: manifest.encode()}, ())
    finally:
        database.release()


class Journal:
    def __init__(self, folder: str) -> None:
        self.marker = Marker(folder)
        # LMDB would take a missing or empty file for a new one, and crash on a short one.
        files.require_size(os.path.join(folder, DATA_FILE), max(self.marker.finished()[1], 1))
        self._database = Database.acquire(folder, self.marker.identity)
        self.close = weakref.finalize(self, self._database.release)
        self.close.atexit = False

    def read(self, known: Head | None) -> News:
        def read_news(get: Get) -> News:
            head = Head(*_HEAD.unpack(get(_HEAD_KEY)))
            manifest, start = None, 0
            if known and known.manifest_commit == head.manifest_commit:
                start = known.tail_length
            else:
                manifest = Manifest.decode(get(_MANIFEST_KEY))
            return News(head, manifest, [get(_tail_key(n)) for n in range(start, head.tail_length)])

        finished, _ = self.marker.finished()
        news = self._database.read(read_news)
        if news.head.commit < finished:
            raise CorruptionError(
                f"{self._database.path} has lost commits: "
                f"expected number {finished}, found {news.head.commit}"
            )
        return news

    def commit(
        self, last: Head, manifest: Manifest | None, kept: int, changes: Sequence[bytes]
    ) -> Head:
        """Keeps the first `kept` changes of the tail and adds `changes`. Needs the write lock."""
        number = last.commit + 1
        head = Head(number, number if manifest else last.manifest_commit, kept + len(changes))
        puts = {_tail_key(n): change for n, change in enumerate(changes, kept)}
        puts[_HEAD_KEY] = _HEAD.pack(*head)
        if manifest:
            puts[_MANIFEST_KEY] = manifest.encode()
        self.marker.note_begun(number)
        stale = map(_tail_key, range(head.tail_length, last.tail_length))
        self._database.write({_HEAD_KEY: _HEAD.pack(*last)}, puts, stale)
        with suppress(StorageError, OSError):  # The commit stands, with or without its note.
            self.marker.note_finished(number, os.path.getsize(self._database.path))
        return head
