"""Turn-taking among threads and processes, by file locks that die with their holder."""

import fcntl
import os
import struct
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps

from vstore.errors import BusyError, InvalidInputError
from vstore.kernels.workers import Progress
from vstore.storage.files import storage_errors

_FIRST_PAUSE_SECONDS = 0.00005
_LONGEST_PAUSE_SECONDS = 0.002
# A lock that is handed on in order lies idle for a pause, so a short wait joins no queue.
_UNQUEUED_SECONDS = 0.25
# This often a waiter tries out of turn, in case a process ahead of it is suspended.
_JUMP_SECONDS = 1.0
_PLACE_KEPT_NANOSECONDS = 10**9
# Linux's F_OFD_GETLK, F_OFD_SETLK and struct flock.
_TEST_RANGE, _LOCK_RANGE = 36, 37
_RANGE = struct.Struct("hhqqi4x")


class Turn:
    """One thread's wait for a lock, and then its hold."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor, self.status = descriptor, os.fstat(descriptor)
        self.key = _key(self.status)

    @property
    def has_ended(self) -> bool:
        return _turns.get(self.key) is not self

    def end(self) -> None:
        """May be called again, wherever Ctrl-C cut it short."""
        if not self.has_ended:
            fcntl.flock(self.descriptor, fcntl.LOCK_UN)
            del _turns[self.key]
            os.close(self.descriptor)


# This process's, by thread and file.
_turns: dict[tuple[int, int, int], Turn] = {}


def _drop_inherited_locks() -> None:
    # A child's copy of a descriptor would keep the lock held after its parent died.
    while _turns:
        os.close(_turns.popitem()[1].descriptor)


os.register_at_fork(after_in_child=_drop_inherited_locks)


def _key(status: os.stat_result) -> tuple[int, int, int]:
    return threading.get_ident(), status.st_dev, status.st_ino


def is_held_by_this_thread(path: str) -> bool:
    with suppress(OSError):
        return _key(os.stat(path)) in _turns
    return False


def refusal_inside(holder: str) -> InvalidInputError:
    return InvalidInputError(f"this thread is inside a {holder} on this store; end that first")


@contextmanager
def file_lock(
    path: str, timeout: float, holder: str, waiting: Progress | None = None
) -> Iterator[Turn]:
    """Holds the lock on a file or folder. `holder` names the work that takes it, for errors.

    `waiting` is called between tries, and may give up by raising.
    """
    with storage_errors("lock", path):
        turn = Turn(os.open(path, os.O_RDONLY))
    if turn.key in _turns:
        os.close(turn.descriptor)
        raise refusal_inside(holder)
    try:
        _turns[turn.key] = turn
        _wait_for_turn(turn.descriptor, path, timeout, holder, waiting)
        yield turn
    finally:
        try:
            turn.end()
        finally:
            turn.end()  # Ctrl-C may have landed in the first call.


def leaving_no_lock[**Arguments, Result](
    call: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Ctrl-C on the way into or out of a `with` block skips its exit, and so its unlocking."""

    @wraps(call)
    def guarded(*args: Arguments.args, **options: Arguments.kwargs) -> Result:
        before = _turns.copy()
        try:
            return call(*args, **options)
        except BaseException:
            for key, turn in _turns.copy().items():
                if key[0] == threading.get_ident() and key not in before:
                    turn.end()
            raise

    return guarded


def _wait_for_turn(
    descriptor: int, path: str, timeout: float, holder: str, waiting: Progress | None
) -> None:
    # Polled, because a blocking flock has no timeout.
    place, start = _Place(descriptor), time.monotonic()
    pause, waited, next_jump = _FIRST_PAUSE_SECONDS, 0.0, _JUMP_SECONDS
    with storage_errors("lock", path):
        while True:
            if waited >= next_jump or place.is_first():
                with suppress(BlockingIOError):
                    return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                next_jump = waited + _JUMP_SECONDS
            if waited >= timeout:
                raise BusyError(f"another {holder} held {path} for over {timeout} s")
            if waited >= _UNQUEUED_SECONDS:
                place.take()
            if waiting:
                waiting("waiting for its turn", 0, 1)
            time.sleep(pause)
            pause, waited = min(pause * 2, _LONGEST_PAUSE_SECONDS), time.monotonic() - start


class _Place:
    """A place in a lock's queue: a shared lock on the bytes whose offsets span the wait.

    It ends with its descriptor, and a suspended waiter's holds up no later arrival. Without
    Linux's locks of that kind, everyone is first.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._arrival = descriptor, time.time_ns()

    def take(self) -> None:
        span = max(time.time_ns() - self._arrival, 0) + _PLACE_KEPT_NANOSECONDS
        self._ask(_LOCK_RANGE, fcntl.F_RDLCK, self._arrival, span)

    def is_first(self) -> bool:
        return self._ask(_TEST_RANGE, fcntl.F_WRLCK, self._arrival - 1, 1) == fcntl.F_UNLCK

    def _ask(self, command: int, kind: int, start: int, length: int) -> int:
        answer = fcntl.F_UNLCK
        if sys.platform == "linux":
            with suppress(OSError):
                request = _RANGE.pack(kind, os.SEEK_SET, start, length, 0)
                answer = _RANGE.unpack(fcntl.fcntl(self._descriptor, command, request))[0]
        return answer
