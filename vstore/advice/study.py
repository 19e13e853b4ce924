"""Copies rows into a scratch store, and has a fresh process measure each build on that.

The copy keeps the user's store unchanged, holds still while others write, and lacks the rows that
serve as queries.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from vstore.advice import readings
from vstore.advice.readings import Reading, Task
from vstore.advice.results import EXACT, Advice, Setting, Shortfall
from vstore.advice.verdict import Option, Workload, judge, recommend
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError, VStoreError
from vstore.indexes.registry import KINDS
from vstore.kernels.workers import Workers
from vstore.tuning.trial import Trial
from vstore.vectors import Array

TARGETS: Final = (0.8, 0.9, 0.95, 0.99)
BATCHES: Final = (1, 32, 256, 1024)
SAMPLE_ROWS: Final = 100_000
_QUERIES: Final = 1024
_FEWEST_TO_WITHHOLD: Final = 10
# The small sample has one of this many of the large one's rows.
_THINNING: Final = 4
_THOROUGH_BUILDS: Final = 3
_COMPACT_PART_DIMS: Final = 8
_COPY_BYTES: Final = 2**26
# A process that spent longer than this compiling has the compiler's memory in its peak.
_COLD_SECONDS: Final = 2


@dataclass(frozen=True, eq=False)
class Question:
    workload: Workload
    kinds: Sequence[str]
    k: int
    queries: Array | None
    thorough: bool
    # The most rows to build on.
    sample: int
    device: str = "cpu"


class _FailedError(VStoreError):
    """A measuring process did not finish."""


def _options(kinds: Sequence[str], dim: int) -> Iterator[Option]:
    for kind in kinds:
        if kind == "ivf_pq":
            yield Option("ivf_pq compact", kind, {"subquantizers": -(-dim // _COMPACT_PART_DIMS)})
        yield Option("ivf_pq balanced" if kind == "ivf_pq" else kind, kind, {})


def _launch(task: Task) -> list[Reading]:
    # A module run by name imports neither the caller's script nor anything from its folder.
    command = [sys.executable, "-P", "-m", "vstore.rehearsal"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    done = subprocess.run(
        command,
        input=json.dumps(task),
        env=environment,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        lines = done.stderr.strip().splitlines() if done.returncode > 0 else []
        raise _FailedError(
            lines[-1] if lines else f"its process ended with status {done.returncode}"
        )
    return list(map(Reading.decode, json.loads(done.stdout.splitlines()[-1])))


def _run(task: Task) -> list[Reading]:
    found = _launch(task)
    return _launch(task) if sum(r.compile_seconds for r in found) > _COLD_SECONDS else found


def _measure(task: Task, rows: int) -> Reading:
    runs = [_run(task)]
    for seed in range(1, _THOROUGH_BUILDS if task.thorough else 1):
        seeded = {"seed": seed} if task.kind and "seed" in KINDS[task.kind].parameters else {}
        efforts = [point.effort for point in runs[0][-1].points]
        runs.append(_run(task._replace(parameters={**task.parameters, **seeded}, efforts=efforts)))
    *small, large = map(readings.combined, zip(*runs, strict=True))
    return readings.extrapolated(task.kind, small[0], large, rows) if task.kind and small else large


def _draw(snapshot: Snapshot, question: Question, folder: str, threads: int) -> tuple[Array, Array]:
    """Saves the queries. Returns those that confirm, and the other rows in random order."""
    rng, given = np.random.default_rng(0), question.queries
    if given is None and snapshot.live < _FEWEST_TO_WITHHOLD:
        given = snapshot.vectors(checked=False).take(snapshot.live_rows()).astype(np.float32)
    elif given is None:
        trial = Trial.of_rows(snapshot.detached(), 2 * _QUERIES, 1, Workers(threads))
        given, snapshot = trial.queries, trial.snapshot
        if not len(given):
            raise InvalidInputError("advise needs queries: the stored rows have too many copies")
    rows = rng.permutation(snapshot.live_rows())
    confirming, tuning = np.split(rng.permutation(given), [min(-(-len(given) // 2), _QUERIES)])
    if len(tuning):
        np.save(os.path.join(folder, readings.TUNING_FILE), tuning)
    np.save(os.path.join(folder, readings.CONFIRMING_FILE), confirming)
    return confirming, rows


def _copy(snapshot: Snapshot, rows: Array, store: Any, queries: Array, k: int) -> str:
    vectors, rows = snapshot.vectors(checked=True), np.sort(rows)
    step = 1 + _COPY_BYTES // snapshot.row_bytes
    with store:
        for start in range(0, len(rows), step):
            store.add(rows[start : start + step], vectors.take(rows[start : start + step]))
        np.save(store.path + readings.TRUTH_SUFFIX, store.search_many(queries, k).distances[:, -1:])
    return str(store.path)


def _notes(question: Question, queries: int, sizes: Sequence[int], rows: int) -> list[str]:
    withheld = ", withheld from the builds" if rows >= _FEWEST_TO_WITHHOLD else ""
    source = f"stored rows{withheld}" if question.queries is None else "of your queries"
    builds = "the lowest of three builds, " if question.thorough else ""
    notes = [f"Recall@{question.k} is {builds}confirmed on {queries:,} {source}."]
    if question.device != "cpu":
        notes.append(
            "Searches ran on the GPU, and each time ends with the hits on the host. A build "
            "includes its calibration there. Uploads count towards neither builds nor break-even."
        )
    if len(sizes) > 1:
        notes.append(
            f"Exact search was measured on all {rows:,} rows. Each index's times, size and "
            f"memory are extrapolated from {sizes[0]:,} and {sizes[1]:,} rows, and so are "
            f"its speed-up and break-even. Its effort and recall are those on {sizes[1]:,}."
        )
    return notes


def advise(
    snapshot: Snapshot,
    path: str,
    question: Question,
    create: Callable[[str], Any],
    workers: Workers,
) -> Advice:
    """`snapshot` is of the store at `path`, and `create` makes an empty store like it."""
    workload, k, dim = question.workload, question.k, snapshot.manifest.dim
    targets = sorted({*TARGETS, workload.recall} - {1})
    batches = sorted({*BATCHES, workload.batch})
    workers.report("copying", 0, 1)
    with tempfile.TemporaryDirectory(prefix="vstore-advise-") as folder:
        queries, rows = _draw(snapshot, question, folder, workers.threads)
        is_sampled, sample = len(rows) > question.sample, rows[: question.sample]
        samples = [sample[::_THINNING], sample] if is_sampled else [sample]
        stores = [
            _copy(snapshot, some, create(os.path.join(folder, str(len(some)))), queries, k)
            for some in samples
        ]
        workers.report("copying", 1, 1)
        notes = _notes(question, len(queries), list(map(len, samples)), snapshot.live)
        task = Task(
            folder, stores, None, {}, k, targets, batches, workers.threads, question.thorough
        )._replace(device=question.device)
        options = [Option(EXACT, None, {}), *_options(question.kinds, dim)]
        outcomes: list[Setting | Shortfall] = []
        for done, option in enumerate(options):
            workers.report("measuring", done, len(options))
            try:
                if option.kind is None:
                    scanned = [path] if is_sampled else stores
                    exact = reading = _measure(task._replace(stores=scanned), snapshot.live)
                else:
                    build = task._replace(kind=option.kind, parameters=option.parameters)
                    reading = _measure(build, snapshot.live)
            except _FailedError as error:
                if option.kind is None:
                    raise VStoreError(f"could not measure exact search: {error}") from None
                notes.append(f"{option.name} could not be measured: {error}")
                continue
            outcomes += judge(option, reading, exact, targets, batches, workload.rate)
        workers.report("measuring", len(options), len(options))
    settings = [outcome for outcome in outcomes if isinstance(outcome, Setting)]
    unconfirmed = [outcome for outcome in outcomes if isinstance(outcome, Shortfall)]
    shape = snapshot.live, dim, k, question.thorough, is_sampled, len(sample)
    return Advice(
        *shape, settings, unconfirmed, notes, *recommend(settings, workload), question.device
    )
