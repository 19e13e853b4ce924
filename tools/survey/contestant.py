"""Keeps one store in a process of its own, and times its calls there."""

import ctypes
import gc
import mmap
import multiprocessing
import os
import signal
import time
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np

from survey.calls import BY_NAME
from survey.chroma import Chroma
from survey.data import SCENARIOS, Data
from survey.face import Face
from survey.lance import Lance
from survey.ours import Ours
from survey.zvec import Zvec

FACES: dict[str, type[Face]] = {"vstore": Ours, "zvec": Zvec, "lancedb": Lance, "chroma": Chroma}
_SAMPLE_SECONDS = 0.02
_WATCH_SECONDS = 0.005
# Before a `warmed` call, memory is touched for this many times the size of the rows.
_TOUCHED_SHARE = 2
_MOST_TOUCHED_BYTES = 4 << 30
_TELEMETRY = ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2", "ANONYMIZED_TELEMETRY")


class Contestant:
    """After a crash or a timeout it is not `alive`."""

    def __init__(self, store: str) -> None:
        self.store, self.alive = store, True
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._process = self._pool.submit(_start).result()
        # How far private memory rose during the last job.
        self.memory = 0

    def begin(self, job: Callable[..., Any], *arguments: object) -> Future[Any]:
        return self._pool.submit(job, *arguments)

    def run(self, deadline: float, job: Callable[..., Any], *arguments: object) -> Any:
        before = peak = self._private_bytes()
        running = self.begin(job, *arguments)
        while not wait([running], _WATCH_SECONDS).done:
            if time.monotonic() > deadline:
                self.close()
                raise TimeoutError("it took too long, and left this case")
            peak = max(peak, self._private_bytes())
        self.memory = peak - before
        self.alive = not isinstance(running.exception(), BrokenExecutor)
        return running.result()

    def close(self) -> None:
        if self.alive:
            os.kill(self._process, signal.SIGKILL)
        self.alive = False
        self._pool.shutdown()

    def _private_bytes(self) -> int:
        try:
            _, resident, shared, *_ = Path(f"/proc/{self._process}/statm").read_text().split()
        except OSError:  # It has crashed, which its job reports.
            return 0
        return (int(resident) - int(shared)) * mmap.PAGESIZE


# The jobs below run in a contestant's process, which has one face open at a time.
_faces: list[Face] = []


def _start() -> int:
    os.environ.update(dict.fromkeys(_TELEMETRY, "false"))
    warnings.simplefilter("ignore", DeprecationWarning)
    return os.getpid()


def open_case(store: str, scenario: str, rows: int, folder: Path) -> None:
    data = Data(SCENARIOS[scenario], rows)
    _ = data.ids, data.vectors, data.metadata, data.queries
    gc.freeze()
    folder.mkdir()
    _faces[:] = [FACES[store](folder, data)]


def close_case() -> None:
    gc.unfreeze()
    _faces.pop().close()


def prepare(name: str, turn: int) -> None:
    call = BY_NAME[name]
    _faces[0].prepare(call.method, call.arguments)
    if call.power and not turn:  # The first round shows all the memory that the call takes.
        ctypes.CDLL(None).malloc_trim(0)
    if call.power and call.warmed:
        _touch_memory(_faces[0].data)


def _touch_memory(data: Data) -> None:
    """Leaves free pages that were just in use, for the call's arrays and its page cache.

    A virtual machine's host may take back pages that lie free. Their next use is then over ten
    times slower, whoever makes it, and a large call would meet far more of them than a small one.
    """
    np.ones(
        min(_TOUCHED_SHARE * data.rows * data.scenario.row_bytes, _MOST_TOUCHED_BYTES), np.uint8
    )


def sample(name: str, turn: int) -> tuple[float, int] | None:
    """The mean time of some turns, and the next turn. None if the store lacks the call."""
    call = BY_NAME[name]
    method, first = getattr(_faces[0], call.method), turn
    start = time.perf_counter()
    if method(turn, *call.arguments) is NotImplemented:
        return None
    seconds = time.perf_counter() - start
    if call.turns == 1:
        return seconds, turn + 1
    # That turn is not counted: it found the caches full of another store's data.
    start = now = time.perf_counter()
    while turn - first < call.turns and now - start < _SAMPLE_SECONDS:
        turn += 1
        method(turn, *call.arguments)
        now = time.perf_counter()
    return (now - start) / (turn - first), turn + 1


def tune() -> float:
    return _faces[0].tune()
