"""Times one store's calls in a process of its own, while this one watches its memory."""

import bisect
import ctypes
import gc
import mmap
import multiprocessing
import os
import shutil
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

from survey.calls import BUILD, CALLS, CHURN, Call
from survey.chroma import Chroma
from survey.data import SCENARIOS, USUAL, Data
from survey.lance import Lance
from survey.ours import Ours
from survey.zvec import Zvec

FACES = {"vstore": Ours, "zvec": Zvec, "lancedb": Lance, "chroma": Chroma}
_SAMPLE_SECONDS = 0.06
_MOST_TURNS = 300
_WATCH_SECONDS = 0.005
# Enough that a build takes the paths of large stores.
_REHEARSED_ROWS = 10_000
_TELEMETRY = ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2", "ANONYMIZED_TELEMETRY")


class Figure(NamedTuple):
    store: str
    scenario: str
    rows: int
    call: str
    seconds: float
    # The bytes, commits and processes that it takes at least.
    needs: dict[str, float]
    # When the call began and ended, on the clock that all processes share.
    span: tuple[float, float] = (0, 0)
    # How far private memory rose.
    memory: int = 0


def _seconds(work: Callable[[int], object], repeated: bool) -> float | None:
    """The mean of a sample of turns after the first; None if the store lacks the call."""
    start = time.perf_counter()
    if work(0) is NotImplemented:
        return None
    first, samples = time.perf_counter() - start, [0.0]
    if not repeated:
        return first
    deadline = time.perf_counter() + _SAMPLE_SECONDS
    while len(samples) < _MOST_TURNS and (start := time.perf_counter()) < deadline:
        work(len(samples))
        samples.append(time.perf_counter() - start)
    return statistics.mean(samples[1:])


def _with_needed(calls: Sequence[Call], name: str, rows: int) -> list[Call]:
    """The calls that suit this case, and those that they depend on."""
    calls = [c for c in calls if rows <= c.most_rows and (c.everywhere or name == USUAL)]
    methods = {call.method for call in calls}
    needed = {"add"}
    if methods - {"add", "add_bare", "add_table", "export", "import_file", "scan", "to_arrow"}:
        needed |= {"build", "churn"}
    if any(method.startswith("chain") for method in methods):
        needed.add("chain_add")
    wanted = [call for call in CALLS if call in calls or call.method in needed]
    return [call for call in wanted if call is not CHURN or SCENARIOS[name].churned]


def _run_case(
    store: str, name: str, rows: int, calls: Sequence[Call], folder: Path
) -> Iterator[Figure]:
    data, calls = Data(SCENARIOS[name], rows), _with_needed(calls, name, rows)
    _ = data.ids, data.row_bytes, data.queries
    gc.freeze()
    folder.mkdir()
    face = FACES[store](folder, data)
    for call in calls:
        if method := getattr(face, call.method, None):
            face.prepare(call.method, call.arguments)
            ctypes.CDLL(None).malloc_trim(0)
            if call.power and rows > _REHEARSED_ROWS:
                time.sleep(2 * _WATCH_SECONDS)
            start = time.monotonic()
            seconds = _seconds(lambda turn, m=method, c=call: m(turn, *c.arguments), call.repeated)
            if seconds is not None:
                needs = dict(call.needs(data)) if call.needs else {}
                yield Figure(
                    store, name, rows, call.name, seconds, needs, (start, time.monotonic())
                )
        if call in (BUILD, CHURN):
            recall = face.tune()
            print(f"{store}, {name}, {rows:,}: recall {recall:.3f}", file=sys.stderr)
    face.close()
    gc.unfreeze()
    shutil.rmtree(folder)


def _run(
    store: str, cases: Sequence[tuple[str, int]], names: Sequence[str], scratch: Path
) -> list[Figure]:
    calls = [call for call in CALLS if call.name in names]
    os.environ.update(dict.fromkeys(_TELEMETRY, "false"))
    warnings.simplefilter("ignore", DeprecationWarning)
    # What a process does once, such as importing and loading kernels, is not a call's cost.
    rehearsed = [c for c in calls if c.method not in ("command", "advise", "first_search")]
    rehearsed = [c for c in rehearsed if c.arguments not in (("jsonl",), ("csv",))]
    size = _REHEARSED_ROWS if FACES[store] is Ours else 300
    list(_run_case(store, cases[0][0], size, rehearsed, scratch / f"{store}-rehearsal"))
    return [
        figure
        for name, rows in cases
        for figure in _run_case(store, name, rows, calls, scratch / f"{store}-{name}-{rows}")
    ]


def _private_bytes(process: int) -> int:
    _, resident, shared, *_ = Path(f"/proc/{process}/statm").read_text().split()
    return (int(resident) - int(shared)) * mmap.PAGESIZE


def measure(store: str, *arguments: Any) -> list[Figure]:
    """Takes the arguments of `_run`."""
    times, sizes = [], []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        process = pool.submit(os.getpid).result()
        running = pool.submit(_run, store, *arguments)
        while not wait([running], _WATCH_SECONDS).done:
            times.append(time.monotonic())
            sizes.append(_private_bytes(process))

    def with_memory(figure: Figure) -> Figure:
        first, stop = (bisect.bisect(times, moment) for moment in figure.span)
        seen = sizes[max(first - 1, 0) : stop] or [0]
        return figure._replace(memory=max(seen) - seen[0])

    return list(map(with_memory, running.result()))
