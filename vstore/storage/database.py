"""The store's LMDB environment: checksummed values, read and written in short transactions."""

import os
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping

import lmdb
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from vstore.errors import ClosedError, CorruptionError, StorageError, VStoreError
from vstore.storage.files import opened

DATA_FILE = "data.mdb"
LOCK_FILE = "lock.mdb"

_FIRST_MAP_BYTES = 32 << 20
_MAX_READERS = 1024
# A cache line for each reader, and a few for the header.
_LOCK_FILE_BYTES = 64 * (_MAX_READERS + 8)
_SUM_BYTES = 8
_DAMAGE = (
    lmdb.CorruptedError,
    lmdb.InvalidError,
    lmdb.PageNotFoundError,
    lmdb.VersionMismatchError,
)

Get = Callable[[bytes], bytes]


def _checksum(key: bytes, value: bytes) -> bytes:
    return xxh3_64_digest(value, xxh3_64_intdigest(key))


def checked_value(path: str, key: bytes, stored: bytes | memoryview | None) -> bytes:
    if stored is None:
        raise CorruptionError(f"{path} has lost its entry {key!r}")
    value = bytes(stored[_SUM_BYTES:])
    if _checksum(key, value) != stored[:_SUM_BYTES]:
        raise CorruptionError(f"{path} fails its checksum in the entry {key!r}")
    return value


def _reserve_lock_file(path: str) -> None:
    """LMDB writes it through a map, where a hole on a full disk would kill the process."""
    if hasattr(os, "posix_fallocate"):
        with opened(path, os.O_RDWR | os.O_CREAT) as descriptor:
            status = os.fstat(descriptor)
            if status.st_blocks * 512 < _LOCK_FILE_BYTES:
                os.posix_fallocate(descriptor, 0, _LOCK_FILE_BYTES)


class Database:
    """One environment, opened on demand. LMDB allows a process only one for each folder."""

    def __init__(self, folder: str, identity: Hashable) -> None:
        self.path = os.path.join(folder, DATA_FILE)
        self._folder = folder
        self._identity = identity
        self._users = 0
        self._map_bytes = _FIRST_MAP_BYTES
        self._environment: lmdb.Environment | None = None
        # Two locks, so that a read does not wait for a commit's sync. Closing takes both.
        self._writing = threading.Lock()
        self._reading = threading.Lock()

    @classmethod
    def acquire(cls, folder: str, identity: Hashable) -> "Database":
        with _registry_lock:
            database = _registry.get(identity) or cls(folder, identity)
            database._users += 1
            _registry[identity] = database
            return database

    def release(self) -> None:
        with _registry_lock:
            self._users -= 1
            if not self._users:
                self._reset()
                del _registry[self._identity]

    def read[T](self, job: Callable[[Get], T]) -> T:
        """Calls `job` with a function that gets values, all from one commit."""

        def attempt() -> T:
            with self._reading, self._open().begin() as transaction:
                return job(lambda key: checked_value(self.path, key, transaction.get(key)))

        return self._retrying(attempt)

    def write(
        self, expected: Mapping[bytes, bytes], puts: Mapping[bytes, bytes], deletes: Iterable[bytes]
    ) -> None:
        """Commits durably, on top of the `expected` values. The caller holds the write lock."""
        stale = list(deletes)

        def attempt() -> None:
            with self._writing:
                with self._reading:
                    environment = self._open()
                if stale:
                    environment.reader_check()  # A killed reader keeps pages from being reused.
                with environment.begin(write=True) as transaction:
                    for key, value in expected.items():
                        if checked_value(self.path, key, transaction.get(key)) != value:
                            raise CorruptionError(f"{self.path} changed outside the write lock")
                    for key in stale:
                        transaction.delete(key)
                    for key, value in puts.items():
                        transaction.put(key, _checksum(key, value) + value)

        self._retrying(attempt)

    def _retrying[T](self, attempt: Callable[[], T]) -> T:
        while True:
            try:
                return attempt()
            except (lmdb.MapFullError, lmdb.MapResizedError):
                self._map_bytes *= 2
                self._reset()
            except (lmdb.Error, OSError) as error:
                self._reset()  # After some failures an environment refuses all further work.
                kind: type[VStoreError] = (
                    CorruptionError if isinstance(error, _DAMAGE) else StorageError
                )
                raise kind(f"cannot use {self.path}: {error}") from error

    def _open(self) -> lmdb.Environment:
        if not self._users:
            raise ClosedError("the store is closed")
        if self._environment is None:
            # Read-only handles share the environment with writers, so it is writable if it can be.
            lock_path = os.path.join(self._folder, LOCK_FILE)
            lockable = os.access(lock_path if os.path.exists(lock_path) else self._folder, os.W_OK)
            writable = os.access(self.path, os.W_OK) or not os.path.exists(self.path)
            if lockable:
                _reserve_lock_file(lock_path)
            self._environment = lmdb.Environment(
                os.fsencode(self._folder),
                map_size=self._map_bytes,
                max_readers=_MAX_READERS,
                max_spare_txns=0,
                readonly=not (lockable and writable),
                lock=lockable,
                create=False,
                mode=0o666,
                lib_version=0,
            )
        return self._environment

    def _close(self) -> None:
        environment, self._environment = self._environment, None
        if environment is not None:
            environment.close()

    def _reset(self) -> None:
        with self._writing, self._reading:
            self._close()


_registry: dict[Hashable, Database] = {}
# Re-entrant, because the garbage collector may release a forgotten store at any moment.
_registry_lock = threading.RLock()
_paused: list[Database] = []


def _close_before_fork() -> None:
    # A child can neither use an inherited environment nor close it without harming its parent's.
    _registry_lock.acquire()
    _paused[:] = _registry.values()
    for database in _paused:
        database._users += 1
        database._writing.acquire()
        database._reading.acquire()
        database._close()


def _resume_after_fork() -> None:
    while _paused:
        database = _paused.pop()
        database._reading.release()
        database._writing.release()
        database.release()
    _registry_lock.release()


os.register_at_fork(
    before=_close_before_fork,
    after_in_parent=_resume_after_fork,
    after_in_child=_resume_after_fork,
)
