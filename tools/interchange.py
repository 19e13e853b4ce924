"""Measures, on Linux, the ways in from outside: files, LangChain, the command line, the demo."""

import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import click
import numpy as np
import pyarrow as pa
from pyarrow import parquet

import vstore
from bench.contender import timed
from bench.corpus import load_corpus
from bench.tables import markdown_table
from vstore.formats.vecs import write_vecs

_REPEATS = 3
_QUICKSTART = Path(__file__).parents[1] / "examples/quickstart.py"


@click.group()
def interchange() -> None:
    pass


def _in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def _peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) / 1000


def _import(file: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        return timed(vstore.import_file, folder, file)[1], _peak_megabytes()


def _upsert(scratch: Path, base: np.ndarray) -> float:
    def load(folder: str) -> None:
        with vstore.open(folder, dim=base.shape[1]) as store:
            store.upsert(np.arange(len(base)), base)

    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        return timed(load, folder)[1]


def _write_files(folder: Path, base: np.ndarray) -> dict[str, Path]:
    folder.mkdir()
    names = {
        "npy": "a.npy",
        "fvecs": "a.fvecs",
        "Parquet, as pyarrow writes it by default": "a.parquet",
        "Parquet, plain and uncompressed, as vstore exports it": "b.parquet",
    }
    np.save(folder / "a.npy", base)
    write_vecs(folder / "a.fvecs", base)
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(base.ravel()), base.shape[1])
    table = pa.table({"id": np.arange(len(base)), "vector": vectors})
    parquet.write_table(table, folder / "a.parquet")
    parquet.write_table(table, folder / "b.parquet", 16_384, use_dictionary=False, compression=None)
    return {label: folder / name for label, name in names.items()}


@interchange.command()
@click.argument("corpus_name", metavar="CORPUS")
def files(corpus_name: str) -> None:
    """Import against an upsert from memory. Peak memory counts mapped pages."""
    base = load_corpus(corpus_name, queries=1).base
    with tempfile.TemporaryDirectory(prefix="vstore-interchange-") as scratch:
        tenths = _write_files(Path(scratch, "tenth"), base[: len(base) // 10])
        wholes = _write_files(Path(scratch, "whole"), base)
        os.sync()
        upserts: list[float] = []
        runs: dict[str, list[tuple[float, float]]] = {label: [] for label in wholes}
        for turn in range(len(wholes)):
            upserts.append(_upsert(Path(scratch), base))
            for label in np.roll(list(wholes), turn).tolist():
                runs[label].append(_in_new_process(_import, wholes[label]))
        rows = [["`upsert` from memory", f"{min(upserts):.2f}", "", "", ""]]
        for label, (seconds, peak) in ((label, min(each)) for label, each in runs.items()):
            small_peak = _in_new_process(_import, tenths[label])[1]
            ratio = f"{seconds / min(upserts):.2f}x"
            rows.append([label, f"{seconds:.2f}", ratio, f"{small_peak:.0f}", f"{peak:.0f}"])
    title = f"{len(base):,} x {base.shape[1]}"
    click.echo(markdown_table([title, "s", "/ upsert", "peak MB, a tenth", "peak MB, all"], rows))


@interchange.command()
@click.argument("corpus_name", metavar="CORPUS")
@click.option("--rows", default=20_000, show_default=True)
@click.option("--recall", default=0.998, show_default=True, help="Ask at least Chroma's.")
def langchain(corpus_name: str, rows: int, recall: float) -> None:
    """Both adapters on disk, with embeddings looked up in a list."""
    for name in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2", "ANONYMIZED_TELEMETRY"):
        os.environ[name] = "false"
    from chromadb.config import Settings
    from langchain_chroma import Chroma
    from langchain_core.embeddings import Embeddings

    from vstore.integrations.langchain import VStore

    corpus = load_corpus(corpus_name, queries=200)
    base = corpus.base[:rows]
    vectors, queries = base.tolist(), corpus.queries.tolist()
    squared = np.square(base).sum(axis=1) - 2 * corpus.queries @ base.T
    truth = squared.argsort(axis=1)[:, :4]

    class Lookup(Embeddings):
        def embed_documents(self, texts: list[str]) -> list[list[float]]:
            return [vectors[int(text.split()[0])] for text in texts]

        def embed_query(self, text: str) -> list[float]:
            return queries[int(text)]

    def add(store: Any, span: range) -> None:
        texts = [f"{row} {'some words ' * 20}" for row in span]
        store.add_texts(texts, [{"part": row % 10} for row in span], ids=list(map(str, span)))

    def search(store: Any, count: int, **options: Any) -> list[list[Any]]:
        return [store.similarity_search(str(number), 4, **options) for number in range(count)]

    def measure(store: Any, step: int) -> Iterator[float]:
        batches = [range(start, min(start + step, rows)) for start in range(0, rows, step)]
        yield rows / sum(timed(add, store, span)[1] for span in batches)
        for count, options in ((len(queries), {}), (40, {"filter": {"part": 3}})):
            search(store, 2, **options)
            yield count / min(timed(search, store, count, **options)[1] for _ in range(_REPEATS))
        found = zip(search(store, len(queries)), truth, strict=True)
        share = statistics.mean(int(doc.id) in exact for docs, exact in found for doc in docs)
        yield 50 / sum(timed(add, store, range(row, row + 1))[1] for row in range(50))
        yield share

    with tempfile.TemporaryDirectory(prefix="vstore-langchain-") as scratch:
        options: dict[str, Any] = {"metric": "euclidean", "recall": recall}
        add(VStore(Path(scratch, "compiling"), Lookup(), **options), range(min(rows, 10_000)))
        ours = list(measure(VStore(Path(scratch, "ours"), Lookup(), **options), rows))
        private = Settings(anonymized_telemetry=False, is_persistent=True)
        chroma = Chroma("documents", Lookup(), f"{scratch}/chroma", client_settings=private)
        theirs = list(measure(chroma, 5000))  # It refuses much more in one call.
    labels = [
        "documents/s, with the index",
        "searches/s",
        "with a 10% filter",
        "one-document adds/s",
    ]
    table = [
        [label, f"{our:,.0f}", f"{their:,.0f}", f"{our / their:.1f}x"]
        for label, our, their in zip(labels, ours, theirs, strict=False)
    ]
    table.append(["recall@4", f"{ours[-1]:.3f}", f"{theirs[-1]:.3f}", ""])
    title = f"{rows:,} x {base.shape[1]}"
    click.echo(markdown_table([title, "vstore", "langchain-chroma", "ratio"], table))


@interchange.command()
def commands() -> None:
    """Whole processes: short commands, and the demo with no kernel cached."""

    def run(*arguments: object, **environment: str) -> float:
        command = [sys.executable, *map(str, arguments)]
        options = {"stdout": subprocess.DEVNULL, "env": os.environ | environment}
        return timed(subprocess.run, command, check=True, **options)[1]

    with tempfile.TemporaryDirectory(prefix="vstore-commands-") as scratch:
        path = Path(scratch, "store")
        with vstore.open(path, dim=128) as store:
            store.add(range(100_000), np.random.default_rng(0).random((100_000, 128), np.float32))
        rows = []
        for words in (["--help"], ["info", path], ["get", path, 7]):
            seconds = statistics.median(run("-m", "vstore", *words) for _ in range(7))
            rows.append([f"`vstore {words[0]}`", f"{seconds:.2f}"])
        cache = str(Path(scratch, "cache"))
        rows += [
            [label, f"{run(_QUICKSTART, NUMBA_CACHE_DIR=cache):.1f}"]
            for label in ("the demo, compiling", "the demo, again")
        ]
    click.echo(markdown_table(["command", "s"], rows))


if __name__ == "__main__":
    interchange()
