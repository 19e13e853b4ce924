"""The fresh process in which `advise` builds and searches one index, through the public calls.

It reads a `Task` from standard input and prints a `Reading` for each of its stores, both as JSON.
"""

import itertools
import json
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Final

import numpy as np

from vstore.advice import readings
from vstore.advice.readings import Point, Reading, Task
from vstore.engine.curves import Rung
from vstore.engine.planner import DEFAULT_INDEX, searcher_for, strictest_rung
from vstore.indexes.registry import implementation
from vstore.kernels.compiler import Kernel
from vstore.store import Store
from vstore.store import open as open_store
from vstore.tuning.on_device import curves_of
from vstore.vectors import Array

_CUSHION: Final = 0.02
_WARM_UPS, _TIMINGS = 2, 5
# The quick pass warms up once and times thrice, or stops once it has spent this long.
_QUICK_RUNS, _QUICK_SECONDS = 4, 0.1
# One timing is the mean of as many calls as fill this long, each with the next queries.
_TIMING_SECONDS: Final = 0.005
_STATUS: Final = Path("/proc/self/status")


def _peak_bytes() -> int:
    if _STATUS.exists():
        # On Linux, getrusage would count the parent's peak too.
        return 1024 * int(_STATUS.read_bytes().partition(b"VmHWM:")[2].split()[0])
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _goal(task: Task, target: float) -> float:
    return target + min(_CUSHION, (1 - target) / 2) if task.thorough else target


class _Rehearsal:
    def __init__(self, task: Task, store: Store) -> None:
        self.task, self.store = task, store
        self.queries: Array = np.load(Path(task.folder, readings.CONFIRMING_FILE))
        self.compiling = 0.0
        self.point = cache(self._point)

    def reading(self) -> Reading:
        task, seconds, size = self.task, 0.0, 0
        on_device = task.device != "cpu"
        if on_device:
            self._warm_device()
        if task.kind:
            implementation(task.kind)  # Its imports are no part of a build.
            seconds = self._timed(partial(self._build, task.kind))
            size = self.store.info().indexes[DEFAULT_INDEX].disk_bytes
        uploaded = self._upload() if on_device else ()
        if on_device and task.kind:
            seconds += self._timed(self._curves)
        if task.kind and not readings.is_exact(task.kind):
            points = list(self._tuned_points(task.kind))
        else:
            points = [self.point(None)]
        compiling = self.compiling
        return Reading(len(self.store), seconds, size, _peak_bytes(), points, compiling, *uploaded)

    def _warm_device(self) -> None:
        """Starts cuBLAS and loads the kernels that a build uses, but keeps no memory."""
        self.store.search(self.queries[0], exact=True)
        self.store._current().residence.clear()

    def _upload(self) -> tuple[float, int]:
        """The seconds and the bytes that it takes to make a search's arrays resident."""
        snapshot = self.store._current()
        index = snapshot.indexes[DEFAULT_INDEX].data() if self.task.kind else None
        searcher, residence = searcher_for(snapshot, index), snapshot.residence
        searcher.one(self.queries[0], 1, 1)  # Loads the index's kernel.
        residence.clear()
        seconds = self._timed(searcher.load)
        residence.device.release()
        return seconds, residence.device.held_bytes()

    def _curves(self) -> list[list[Rung]]:
        snapshot = self.store._current()
        curves = curves_of(snapshot, snapshot.indexes[DEFAULT_INDEX])
        return [list(map(Rung._make, curve)) for curve in curves]

    def _timed(self, call: Callable[[], object]) -> float:
        """Without the time spent compiling kernels or loading them."""
        before, start = Kernel.preparing_seconds, time.perf_counter()
        call()
        seconds, compiling = time.perf_counter() - start, Kernel.preparing_seconds - before
        self.compiling += compiling
        return seconds - compiling

    def _build(self, kind: str) -> None:
        task, tuning = self.task, Path(self.task.folder, readings.TUNING_FILE)
        queries = np.load(tuning) if tuning.exists() else None
        recall = _goal(task, max(task.targets))
        self.store.build(kind, recall=recall, queries=queries, upkeep="manual", **task.parameters)

    def _tuned_points(self, kind: str) -> Iterator[Point]:
        task, curves = self.task, self._curves()
        if task.thorough:
            # The fixed cushion stands in for the one that a build works out.
            curves = [[rung._replace(promised=rung.measured) for rung in each] for each in curves]
        curve = curves[-1]
        rungs = (strictest_rung(kind, curves, _goal(task, aim), task.k) for aim in task.targets)
        nearest = min((rung.k for rung in curve), key=lambda k: abs(k - task.k), default=0)
        best = max((rung.measured for rung in curve if rung.k == nearest), default=0)
        for effort in task.efforts or [rung and rung.effort for rung in rungs]:
            yield self.point(effort) if effort else Point(None, best, [])

    def _point(self, effort: int | None) -> Point:
        k, exact = self.task.k, self.task.kind is None
        one = partial(self.store.search, k=k, effort=effort, exact=exact)
        many = partial(self.store.search_many, k=k, effort=effort, exact=exact)
        recall = 1.0
        self._timed(partial(one, self.queries[0]))
        if self.task.kind:
            farthest = np.load(self.store.path + readings.TRUTH_SUFFIX)
            recall = float((many(self.queries).distances <= farthest).mean())
        seconds = [self._seconds(one if size == 1 else many, size) for size in self.task.batches]
        return Point(effort, recall, seconds)

    def _seconds(self, search: Callable[[Array], object], size: int) -> float:
        count = -(-len(self.queries) // size)
        batches = np.resize(self.queries, (count, size, self.store.dim))
        upcoming, calls = itertools.cycle(list(batches[:, 0] if size == 1 else batches)), 0

        def run() -> None:
            nonlocal calls
            calls, end = 0, time.perf_counter() + _TIMING_SECONDS
            while not calls or time.perf_counter() < end:
                search(next(upcoming))
                calls += 1

        if self.task.thorough:
            timings = [self._timed(run) / calls for _ in range(_WARM_UPS + _TIMINGS)]
            return statistics.median(timings[_WARM_UPS:])
        timings = []
        while len(timings) < _QUICK_RUNS and sum(timings) < _QUICK_SECONDS:
            timings.append(self._timed(run) / calls)
        return statistics.median(timings[1:] or timings)


def _rehearse(task: Task, path: str) -> Reading:
    with open_store(
        path, readonly=task.kind is None, threads=task.threads, device=task.device
    ) as store:
        reading = _Rehearsal(task, store).reading()
        if task.kind:
            store.drop_index()
    return reading


if __name__ == "__main__":
    given = Task(*json.load(sys.stdin))
    print(json.dumps([_rehearse(given, path) for path in given.stores]))
