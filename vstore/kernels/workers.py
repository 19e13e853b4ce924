"""Runs slices of a job on threads. Kernels release the GIL, so Python threads are enough."""

import functools
import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

# Called with (phase, done, total), always on the thread that started the job.
Progress = Callable[[str, int, int], None]

_MAX_POOL_THREADS = 1024


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Deferred(Future[Any]):
    def __init__(self, job: Callable[[], Any]) -> None:
        super().__init__()
        self._job = job

    def result(self, timeout: float | None = None) -> Any:
        return self._job()


class Pool(ThreadPoolExecutor):
    """Still takes jobs once the main thread has ended, as in `atexit`: `result` then runs them."""

    def submit(self, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        try:
            return super().submit(job, *args, **kwargs)
        except RuntimeError as error:
            if "interpreter shutdown" not in str(error):
                raise
            return _Deferred(functools.partial(job, *args, **kwargs))


@functools.cache
def _pool() -> Pool:
    # Threads start on demand, so the ceiling costs nothing.
    return Pool(_MAX_POOL_THREADS, "vstore")


os.register_at_fork(after_in_child=_pool.cache_clear)

# Held while a kernel is compiled or loaded. A fork waits for it, or the child would inherit the
# compiler locked. It is registered here, before `tuning.upkeep` is, so that a fork takes it only
# after upkeep has stopped: that may need a kernel first.
preparing = threading.RLock()
os.register_at_fork(
    before=preparing.acquire, after_in_parent=preparing.release, after_in_child=preparing.release
)


@dataclass(frozen=True)
class Workers:
    """How many threads a job may use, and where it reports."""

    threads: int = 1
    progress: Progress | None = None
    # A `gpu.builds.BuildSteps`, where a GPU takes over some of a build's steps.
    device: Any = None

    def report(self, phase: str, done: int, total: int) -> None:
        if self.progress and phase:
            self.progress(phase, done, total)

    def run(
        self, job: Callable[[int, int], object], total: int, step: int, phase: str = ""
    ) -> None:
        """Calls job(start, stop) on each slice of range(total), in no fixed order.

        The calling thread works too. Ctrl-C lands between slices, so keep each one short.
        """
        starts = itertools.count(0, step)
        failed = False

        def drain(phase: str) -> None:
            nonlocal failed
            try:
                while not failed and (start := next(starts)) < total:
                    self.report(phase, start, total)
                    job(start, min(start + step, total))
            except BaseException:
                failed = True
                raise

        extra_threads = min(self.threads, -(-total // step)) - 1
        others = [_pool().submit(drain, "") for _ in range(extra_threads)]
        try:
            drain(phase)
        finally:
            # One that has not begun would find nothing left to do.
            if others := [other for other in others if not other.cancel()]:
                wait(others)
        for other in others:
            other.result()
        self.report(phase, total, total)
