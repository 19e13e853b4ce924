"""Runs upkeep on a background thread of a handle that wrote, for as long as any is due."""

import atexit
import logging
import math
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Final

from vstore.engine.draft import Draft
from vstore.engine.engine import Engine
from vstore.engine.snapshot import Snapshot
from vstore.errors import BusyError
from vstore.kernels.workers import Workers
from vstore.tuning.care import do_round
from vstore.tuning.freshness import Due, Lag, due_by_itself

# A round waits for a burst of writes to end, but not for ever.
_QUIET_SECONDS: Final = 0.05
_PATIENCE_SECONDS: Final = 1.0
# A round rewrites whole indexes. One for this share of the rows follows a rest as long as the last
# round took; a smaller one, a rest that much longer, up to a limit.
_PROMPT_SHARE: Final = 1 / 32
_LONGEST_REST: Final = 50
# The last round may have been a full build, or have rewritten far more than the next one will.
_MOST_SECONDS_PER_ROW: Final = 30e-6
_RETRY_SECONDS: Final = 30.0
# Other processes may go on writing, so a close stops after this many rounds.
_LAST_ROUNDS: Final = 3

_log = logging.getLogger(__name__)


class _Abandoned(BaseException):
    """Ends a round at its next report of progress."""


class Upkeep:
    def __init__(self, engine: Engine, threads: int) -> None:
        # Why the last round failed, until one succeeds.
        self.failure: str | None = None
        self._engine = engine
        self._threads = threads
        self._last_write = self._last_round = self._retry_at = -math.inf
        self._round_seconds = 0.0
        self._start_afresh()
        _handles[id(self)] = self

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()
        self._abandoning = False
        # While there are any, no thread starts.
        self._holds = 0
        # Whether this handle's writes have left work that is not done yet.
        self._owed = False

    @contextmanager
    def writing(self) -> Iterator[Draft]:
        with self._engine.writing() as draft:
            yield draft
            written = draft.snapshot
        self._last_write = time.monotonic()
        with self._failures_noted():
            if due_by_itself(written):
                self._wake()

    @contextmanager
    def held(self, abandon: bool = True) -> Iterator[None]:
        """Keeps the thread away while the caller does such work itself."""
        with self._lock:
            self._holds += 1
            self._abandoning |= abandon
            self._stopping.set()
            thread = self._thread
        try:
            if thread and thread is not threading.current_thread():
                thread.join()
            yield
        finally:
            with self._lock:
                self._holds = max(self._holds - 1, 0)
                if self._owed:
                    self._wake()

    @contextmanager
    def maintaining(self, workers: Workers, timeout: float | None = None) -> Iterator[None]:
        """The turn for work that the user asked for. Writes made during it may leave more."""
        self._engine.require_free()
        with self.held(abandon=timeout is None):
            with self._engine.maintaining(workers.progress, timeout):
                yield
            self._retry_at, self.failure = -math.inf, None
            self._owed = True

    def finish(self, wait: bool, threads: int | None = None) -> None:
        """Ends the upkeep for good: after what is due, or else at once."""
        wait = wait and not self._engine.closed and not self._engine.is_in_transaction()
        try:
            with self.held(abandon=not wait):
                self._holds += 1
                for _ in range(_LAST_ROUNDS if wait and self._owed else 0):
                    if not self._try_round(Workers(threads or self._threads)):
                        break
        finally:
            self._abandoning, self._owed = True, False

    def _wake(self) -> None:
        with self._lock:
            self._owed = True
            if self._thread or self._holds or self._engine.closed:
                return
            self._stopping.clear()
            self._abandoning = False
            with self._failures_noted():
                if self._owed_work():
                    thread = threading.Thread(target=self._run, name="vstore-upkeep", daemon=True)
                    thread.start()
                    self._thread = thread

    def _owed_work(self) -> Due:
        due = due_by_itself(self._engine.current())
        self._owed = bool(due)
        return due

    def _run(self) -> None:
        workers, since = Workers(self._threads, self._check_abandoned), time.monotonic()
        with suppress(_Abandoned), self._failures_noted():
            while not self._stopping.wait(_QUIET_SECONDS):
                with self._lock:
                    # After a failure, it takes another write to try again.
                    is_stuck = self.failure and self._last_write < self._retry_at - _RETRY_SECONDS
                    if not self._owed_work() or is_stuck:
                        self._thread = None
                        return
                if self._is_time(self._engine.current(), since) and self._try_round(workers):
                    since = time.monotonic()
        with self._lock:
            self._thread = None
            if self._stopping.is_set() and self._owed:
                self._wake()

    def _is_time(self, snapshot: Snapshot, since: float) -> bool:
        now = time.monotonic()
        if now < self._retry_at:
            return False
        if now - self._last_write < _QUIET_SECONDS and now - since < _PATIENCE_SECONDS:
            return False
        due, lags = due_by_itself(snapshot), {n: Lag.of(snapshot, n) for n in snapshot.indexes}
        rests = [self._rest_before(snapshot.live, lags[n].changes) for n in due.indexes]
        rests += [self._rest_before(lags[n].newer, lags[n].unindexed) for n in due.deltas]
        return due.compaction or now >= self._last_round + min(rests, default=0)

    def _rest_before(self, rewritten: int, changes: int) -> float:
        rounds = min(_PROMPT_SHARE * rewritten / max(changes, 1), _LONGEST_REST)
        return rounds * min(self._round_seconds, _MOST_SECONDS_PER_ROW * rewritten)

    def _try_round(self, workers: Workers) -> bool:
        """False if nothing was done. Whoever else holds the lock looks for work when it ends."""
        with self._failures_noted(), ExitStack() as turn:
            if not due_by_itself(self._engine.current()):
                return False
            try:
                turn.enter_context(self._engine.maintaining(timeout=0))
            except BusyError:
                return False
            start = time.monotonic()
            do_round(self._engine, due_by_itself, workers)
            self._last_round, self.failure = time.monotonic(), None
            self._round_seconds = self._last_round - start
            return True
        return False

    def _check_abandoned(self, phase: str, done: int, total: int) -> None:
        if self._abandoning:
            raise _Abandoned

    @contextmanager
    def _failures_noted(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # Closing cuts a round short.
            if not self._engine.closed:
                self.failure = str(error) or type(error).__name__
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                _log.warning("upkeep of %s failed: %s", self._engine.folder, self.failure)


_handles: weakref.WeakValueDictionary[int, Upkeep] = weakref.WeakValueDictionary()
# For each thread that is forking, the holds that it took.
_forking: dict[int, ExitStack] = {}


def _hold_all() -> None:
    # A child would inherit, locked for ever, whatever a round had locked: imports, the compiler.
    holds = _forking[threading.get_ident()] = ExitStack()
    for upkeep in _live_handles():
        holds.enter_context(upkeep.held())


def _live_handles() -> list[Upkeep]:
    return [upkeep for reference in _handles.valuerefs() if (upkeep := reference())]


def _resume_in_parent() -> None:
    _forking.pop(threading.get_ident()).close()


def _forget_in_child() -> None:
    for upkeep in _live_handles():
        upkeep._start_afresh()
    while _forking:
        _forking.popitem()[1].close()


@atexit.register
def _finish_at_exit() -> None:
    # No thread can start by now, and a program that failed should not linger.
    for upkeep in _live_handles():
        upkeep.finish(wait=not hasattr(sys, "last_value"), threads=1)


os.register_at_fork(
    before=_hold_all, after_in_parent=_resume_in_parent, after_in_child=_forget_in_child
)
