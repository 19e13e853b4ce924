"""Measures, on Linux, what a store costs beyond its kernels: calls, loading, opening, memory."""

import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import numpy as np

import vstore
from bench.contender import timed
from bench.corpus import Corpus, load_corpus
from bench.ours import build_index, load_store, rehearse
from bench.tables import markdown_table
from vstore.indexes.registry import KINDS

_REPEATS = 3
_TINY_CALLS = 20_000
_FIRST_SEARCH = """
import sys, vstore
with vstore.open(sys.argv[1]) as store:
    store.search([1.0] * store.dim, using=sys.argv[2]).ids
"""

Row = tuple[str, str]


def _call_overhead(scratch: Path, kind: str) -> Iterator[Row]:
    """With almost nothing to search, the whole call bounds Python's share from above."""
    rows = np.eye(4, 16, dtype=np.float32)
    load_store(scratch, rows)
    build_index(scratch, kind, {})
    with vstore.open(scratch) as store:
        names = {"store": store, "query": rows[0]}
        for label, suffix in (("search", ""), ("search and its ids", ".ids")):
            call = f"store.search(query, 1, using={kind!r}){suffix}"
            seconds = min(timeit.repeat(call, call, repeat=5, number=_TINY_CALLS, globals=names))
            yield f"`{kind}`: one {label}, on 4 rows", f"{seconds / _TINY_CALLS * 1e6:.2f} µs"


def _write_and_sync(file: Path, arrays: Sequence[np.ndarray]) -> None:
    with file.open("wb") as output:
        output.writelines(array.data for array in arrays)
        output.flush()
        os.fsync(output.fileno())


def _loading(base: np.ndarray) -> Row:
    bare, ours = [], []
    for _ in range(_REPEATS):
        with tempfile.TemporaryDirectory() as scratch:
            arrays = (base, np.arange(len(base)))
            bare.append(timed(_write_and_sync, Path(scratch, "bare"), arrays)[1])
            ours.append(timed(load_store, Path(scratch, "store"), base)[1])
    return (
        f"loading {len(base):,} x {base.shape[1]} with int ids",
        f"{min(ours):.2f} s, {min(ours) / min(bare):.2f}x a bare write + sync ({min(bare):.2f} s)",
    )


def _opening(path: Path) -> Row:
    samples = []
    for _ in range(25):
        store, seconds = timed(vstore.open, path)
        store.close()
        samples.append(seconds)
    return "`open`, median", f"{1000 * statistics.median(samples):.2f} ms"


def _new_process(path: Path, kind: str) -> Iterator[Row]:
    def first_search(environment: Mapping[str, str]) -> float:
        command = [sys.executable, "-c", _FIRST_SEARCH, path, kind]
        return timed(subprocess.run, command, env=environment, check=True)[1]

    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
        compiling = first_search(environment)
        cached = min(first_search(environment) for _ in range(_REPEATS))
    yield f"`{kind}`: new process, import, open and first search", f"{cached:.2f} s"
    yield f"`{kind}`: the same, the first time ever", f"{compiling:.2f} s"


def _private_bytes_after_search(path: Path, kind: str, queries: np.ndarray) -> int:
    with vstore.open(path) as store:
        for query in queries:
            store.search(query, using=kind)
        status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(r"RssAnon:\s*(\d+) kB", status)[0])


def _private_memory(path: Path, small_path: Path, kind: str, corpus: Corpus) -> Row:
    """Each in a new process. The runtime's own is what searching a small store takes."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
        runtime, whole = (
            fresh.submit(_private_bytes_after_search, store, kind, corpus.queries).result()
            for store in (small_path, path)
        )
    extra = whole - runtime
    return (
        f"`{kind}`: private memory while searching, beyond the runtime's {runtime / 1e6:.0f} MB",
        f"{extra / 1e6:.1f} MB, {extra / corpus.base.nbytes:.2%} of the vectors",
    )


@click.command()
@click.argument("corpus_name", metavar="CORPUS")
@click.argument("kinds", nargs=-1, type=click.Choice(list(KINDS)))
@click.option(
    "--store",
    "kept_store",
    type=click.Path(exists=True, path_type=Path),
    help="Search the store that compare.py --keep-store left for this corpus; build none.",
)
def overheads(corpus_name: str, kinds: Sequence[str], kept_store: Path | None) -> None:
    """Print the overheads on CORPUS, for the index kinds named or for hnsw."""
    corpus = load_corpus(corpus_name, queries=500)
    rows = [_loading(corpus.base)]
    with tempfile.TemporaryDirectory(prefix="vstore-overheads-") as scratch:
        path = kept_store or Path(scratch, "store")
        if not kept_store:
            load_store(path, corpus.base)
        for kind in dict.fromkeys(kinds or ["hnsw"]):
            small_path = Path(scratch, f"small-{kind}")
            rehearse(small_path, corpus, kind, {})
            if not kept_store:
                build_index(path, kind, {})
            rows += _call_overhead(Path(scratch, f"tiny-{kind}"), kind)
            rows += _new_process(path, kind)
            rows.append(_private_memory(path, small_path, kind, corpus))
        rows.insert(1, _opening(path))
    click.echo(markdown_table([corpus.name, "measured"], rows))


if __name__ == "__main__":
    overheads()
