"""Builds the five indexes in a temporary store, reopens it, and times `Store.search`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import Final

import numpy as np

import vstore
from vstore.benchmark.progress import Milestones
from vstore.benchmark.quality import Answer, check_answers, score_answers
from vstore.benchmark.report import bytes_line, index_line, workload_line
from vstore.benchmark.settings import SETTINGS
from vstore.benchmark.workload import DIM, SIFT1M, K, Sizes, load_workload
from vstore.vectors import Array

_WARM_UP_QUERIES: Final = 20
_COMPILING_ROWS: Final = 2_000


def run_benchmark(
    folder: Path, smoke: bool, progress: Milestones, sizes: Sizes = SIFT1M
) -> list[str]:
    """The report's lines, returned only once every answer has been checked."""
    workload = load_workload(folder, smoke, sizes, progress)
    with tempfile.TemporaryDirectory(prefix="vstore-recall-") as scratch:
        progress.note("compiling", "start")
        _compile_kernels(Path(scratch, "tiny"), workload.base, workload.queries)
        progress.note("compiling", "complete")

        build_s = _build_indexes(Path(scratch, "store"), workload.base, progress)
        with vstore.open(Path(scratch, "store"), readonly=True) as store:
            search_rounds(store, workload.queries[:_WARM_UP_QUERIES], "warm-up", progress)
            latencies_s, answers = search_rounds(store, workload.queries, "searching", progress)
            ivf_pq = store.info().indexes["ivf_pq"]

    lines = [workload_line(workload)]
    for kind in SETTINGS:
        check_answers(kind, answers[kind], workload)
        quality = score_answers(answers[kind], workload.truth)
        lines.append(index_line(kind, build_s[kind], latencies_s[kind], quality))
    return [*lines, bytes_line(ivf_pq)]


def search_rounds(
    store: vstore.Store, queries: Array, phase: str, progress: Milestones
) -> tuple[dict[str, list[float]], dict[str, list[Answer]]]:
    """Puts each query to every index. Only the call to `search` is inside a sample."""
    latencies_s: dict[str, list[float]] = {kind: [] for kind in SETTINGS}
    answers: dict[str, list[Answer]] = {kind: [] for kind in SETTINGS}
    for block in progress.count(phase, len(queries)):
        for number, query in enumerate(queries[block], block.start):
            for kind in _rotated_kinds(number):
                start = perf_counter()
                hits = store.search(query, K, using=kind)
                latencies_s[kind].append(perf_counter() - start)
                answers[kind].append(Answer(hits.ids, hits.distances))
    return latencies_s, answers


def _rotated_kinds(query_number: int) -> Iterator[str]:
    """No index always runs first, or always after the same number of others."""
    kinds = list(SETTINGS)
    return (kinds[(query_number + offset) % len(kinds)] for offset in range(len(kinds)))


def _build_indexes(path: Path, base: Array, progress: Milestones) -> dict[str, float]:
    build_s = {}
    with vstore.open(path, dim=DIM, metric="euclidean") as store:
        store.add(np.arange(len(base)), base)
        for kind, parameters in SETTINGS.items():
            progress.note(f"building {kind}", "start")
            start = perf_counter()
            store.build(kind, name=kind, **parameters)
            build_s[kind] = perf_counter() - start
            progress.note(f"building {kind}", "complete")
    return build_s


def _compile_kernels(path: Path, base: Array, queries: Array) -> None:
    """A rehearsal on a few rows, so that no measured build or search waits for the compiler."""
    silent = Milestones(None)
    _build_indexes(path, base[:_COMPILING_ROWS], silent)
    with vstore.open(path, readonly=True) as store:
        search_rounds(store, queries[:1], "", silent)
