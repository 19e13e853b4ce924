"""Turn-taking among threads and processes, by file locks that die with their holder."""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from vstore.errors import BusyError, InvalidInputError
from vstore.kernels.workers import Progress
from vstore.storage.files import storage_errors

_FIRST_PAUSE_SECONDS = 0.00005
_LONGEST_PAUSE_SECONDS = 0.002
_LATE_PAUSE_SECONDS = 0.00025

# The descriptor of each lock that this process holds or waits for, by thread and file.
_descriptors: dict[tuple[int, int, int], int] = {}


def _drop_inherited_locks() -> None:
    # A child's copy of a descriptor would keep the lock held after its parent died.
    while _descriptors:
        os.close(_descriptors.popitem()[1])


os.register_at_fork(after_in_child=_drop_inherited_locks)


def _key(status: os.stat_result) -> tuple[int, int, int]:
    return threading.get_ident(), status.st_dev, status.st_ino


def is_held_by_this_thread(path: str) -> bool:
    with suppress(OSError):
        return _key(os.stat(path)) in _descriptors
    return False


def refusal_inside(holder: str) -> InvalidInputError:
    return InvalidInputError(f"this thread is inside a {holder} on this store; end that first")


@contextmanager
def file_lock(
    path: str, timeout: float, holder: str, waiting: Progress | None = None
) -> Iterator[os.stat_result]:
    """Holds the lock on a file or folder. `holder` names the work that takes it, for errors.

    `waiting` is called between tries, and may give up by raising.
    """
    with storage_errors("lock", path):
        descriptor = os.open(path, os.O_RDONLY)
    process = os.getpid()
    status = os.fstat(descriptor)
    key = _key(status)
    if key in _descriptors:
        os.close(descriptor)
        raise refusal_inside(holder)
    try:
        _descriptors[key] = descriptor
        _wait_for_turn(descriptor, path, timeout, holder, waiting)
        yield status
    finally:
        if os.getpid() == process:
            _descriptors.pop(key, None)
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)


def _wait_for_turn(
    descriptor: int, path: str, timeout: float, holder: str, waiting: Progress | None
) -> None:
    # Polled, because a blocking flock has no timeout.
    deadline = time.monotonic() + timeout
    pause = _FIRST_PAUSE_SECONDS
    with storage_errors("lock", path):
        while True:
            try:
                return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise BusyError(f"another {holder} held {path} for over {timeout} s") from None
            if waiting:
                waiting("waiting for its turn", 0, 1)
            time.sleep(pause)
            # In a crowd, turns go to whoever asks most often; that should be who waited longest.
            is_late = time.monotonic() > deadline - timeout / 2
            pause = _LATE_PAUSE_SECONDS if is_late else min(pause * 2, _LONGEST_PAUSE_SECONDS)
