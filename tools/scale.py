"""Measures stores that outgrow memory: time and private memory by size, and a cold page cache.

It needs Linux, for /proc and posix_fadvise.
"""

import gc
import itertools
import json
import multiprocessing
import os
import resource
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

import vstore
from bench.contender import timed
from bench.corpus import Corpus, load_corpus
from bench.synthetic import unit_clusters

K, RECALL, DIM = 10, 0.95, 128
_QUERIES = 200
_POLL_SECONDS = 0.005
_LANCE_INDEXES = {
    "IVF_RQ, 1 bit": ("IvfRq", {"num_bits": 1}),
    "IVF_RQ, 5 bits": ("IvfRq", {"num_bits": 5}),
    "IVF_SQ": ("IvfSq", {}),
    "IVF_PQ": ("IvfPq", {"num_sub_vectors": 32}),
}
_REFINEMENTS = (None, 1, 2, 4, 8, 16)

Search = Callable[[np.ndarray], np.ndarray]
_folder_option = click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="On the disk to measure. Inputs are kept there for the next run.",
)


@click.group()
def scale() -> None:
    """Measure vstore past memory."""


def evict(folder: Path) -> None:
    """Drops these files alone from the page cache. Pages that a process has mapped stay."""
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb") as opened:
            os.fsync(opened.fileno())
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def bytes_read() -> int:
    return 512 * resource.getrusage(resource.RUSAGE_SELF).ru_inblock


def generate(folder: Path, rows: int) -> None:
    """Writes the rows, some queries, and their true neighbours as NumPy finds them."""
    folder.mkdir(parents=True, exist_ok=True)
    blocks = unit_clusters(_QUERIES + rows, DIM)
    queries, first = np.split(next(blocks), [_QUERIES])
    best, truth = np.full((_QUERIES, K), -np.inf), np.zeros((_QUERIES, K), np.int64)
    with (folder / "rows.npy").open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (rows, DIM)}
        np.lib.format.write_array_header_1_0(file, header)
        start = 0
        for block in itertools.chain([first], blocks):
            file.write(block.data)
            products = queries @ block.T  # Among unit vectors, the largest is the nearest.
            for n in np.flatnonzero(products.max(axis=1) > best.min(axis=1)):
                scores = np.append(best[n], products[n])
                top = np.argpartition(scores, -K)[-K:]
                best[n], truth[n] = (
                    scores[top],
                    np.where(top < K, truth[n, top % K], top - K + start),
                )
            start += len(block)
    np.savez(folder / "queries.npz", queries=queries, truth=truth)


def _import(folder: Path) -> str:
    vstore.import_file(folder / "store", folder / "rows.npy")
    return f"{sum(file.stat().st_size for file in (folder / 'store').iterdir()) / 1e6:,.0f} MB"


def _build(folder: Path, kind: str, memory: int) -> str:
    with vstore.open(folder / "store") as store:
        built = store.build(kind, recall=RECALL, memory=memory, upkeep="manual")
    lists = ", ".join(f"{name}={built.parameters.get(name)}" for name in ("partitions", "probes"))
    return f"{built.kind}, {lists}, {built.disk_bytes / 1e6:,.0f} MB"


def _search(folder: Path) -> str:
    saved, before = np.load(folder / "queries.npz"), bytes_read()
    queries, truth = saved["queries"], saved["truth"]
    with vstore.open(folder / "store", readonly=True) as store:
        found, cold = timed(lambda: [store.search(query, K).ids for query in queries])
        read = (bytes_read() - before) / len(queries)
        warm = timed(lambda: [store.search(query, K).ids for query in queries])[1]
    recall = np.mean([np.isin(*pair).mean() for pair in zip(found, truth, strict=True)])
    return (
        f"recall {recall:.3f}, {len(queries) / cold:,.0f} queries/s, {read / 1e3:,.0f} kB each; "
        f"repeated, {len(queries) / warm:,.0f} queries/s"
    )


def _compact(folder: Path) -> str:
    with vstore.open(folder / "store") as store:
        store.delete(range(0, len(store), 50))
        store.compact()
    return "2% deleted; with the new index"


def _rehearse(kind: str) -> int:
    """Loads the kernels, and names the process."""
    with tempfile.TemporaryDirectory() as scratch, vstore.open(scratch, dim=DIM) as store:
        store.add(range(20_000), next(unit_clusters(20_000, DIM)))
        store.build(kind, memory=4 << 20)
        store.search(store.get(0).vector)
    return os.getpid()


def _private_bytes(process: int) -> int:
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(status.partition("RssAnon:")[2].split()[0])


def measure(step: Callable[[], str], kind: str) -> tuple[str, float, int]:
    """In a new process: the step's note, its seconds, and the peak of the whole private memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        process, peak = pool.submit(_rehearse, kind).result(), 0
        running = pool.submit(timed, step)
        while not running.done():
            peak = max(peak, _private_bytes(process))
            time.sleep(_POLL_SECONDS)
        return *running.result(), peak


@scale.command()
@click.argument("sizes", metavar="ROWS...", type=int, nargs=-1, required=True)
@_folder_option
@click.option("--memory", default=10**9, show_default=True)
@click.option("--index", "kinds", multiple=True, default=["ivf_rabitq"], show_default=True)
@click.option("--compact", is_flag=True, help="Also delete some rows and compact.")
def growth(
    sizes: tuple[int, ...], folder: Path, memory: int, kinds: tuple[str, ...], compact: bool
) -> None:
    """Import, build and search synthetic rows. The files leave the cache before each step."""
    click.echo("| rows | step | s | s a million | peak private MB | |\n" + "| --- " * 6 + "|")
    for rows in sizes:
        own = folder / str(rows)
        if not (own / "queries.npz").exists():
            generate(own, rows)
        shutil.rmtree(own / "store", ignore_errors=True)
        steps = [("import", partial(_import, own))]
        for kind in kinds:
            steps += [("build", partial(_build, own, kind, memory))]
            steps += [("search", partial(_search, own))]
        for name, step in [*steps, *[("compact", partial(_compact, own))] * compact]:
            evict(own)
            note, seconds, peak = measure(step, "ivf_pq" if "ivf_pq" in kinds else "ivf_rabitq")
            figures = f"{seconds:.2f} | {seconds * 1e6 / rows:.2f} | {peak / 1e6:,.0f}"
            click.echo(f"| {rows:,} | {name} | {figures} | {note} |")
        shutil.rmtree(own / "store")


class Entrant(NamedTuple):
    name: str
    folder: Path
    # Opens the files anew, with no cache of its own.
    open: Callable[[], Search]


def _open_ours(folder: Path) -> Search:
    store = vstore.open(folder, readonly=True)
    return lambda query: store.search(query, K).ids


def _open_lance(folder: Path, probes: int, refinement: int | None) -> Search:
    import lancedb

    table = lancedb.connect(folder, session=lancedb.Session.default()).open_table("rows")

    def search(query: np.ndarray) -> np.ndarray:
        request = table.search(query).select(["id", "_distance"]).limit(K).nprobes(probes)
        request = request.refine_factor(refinement) if refinement else request
        return request.to_arrow()["id"].to_numpy()

    return search


def _load_lance(folder: Path, base: np.ndarray, index: str, partitions: int) -> None:
    import lancedb
    import pyarrow as pa

    vectors = pa.FixedSizeListArray.from_arrays(base.ravel(), base.shape[1])
    rows = pa.table({"id": np.arange(len(base)), "vector": vectors})
    table = lancedb.connect(folder).create_table("rows", rows, mode="overwrite")
    kind, options = _LANCE_INDEXES[index]
    training = {"num_partitions": partitions, "max_iterations": 10, "sample_rate": 80}
    table.create_index("vector", config=getattr(lancedb.index, kind)(**training, **options))


def _lance_settings(folder: Path, corpus: Corpus, partitions: int) -> Iterator[list[Any]]:
    """For each refinement that needs fewer than the last, the fewest probes that reach RECALL."""

    def reaches(probes: int, refinement: int | None) -> bool:
        search = _open_lance(folder, probes, refinement)
        return corpus.recall(np.array([search(query) for query in corpus.queries]), K) >= RECALL

    ceiling = max(partitions // 16, 16)
    for refinement in _REFINEMENTS:
        if ceiling and reaches(ceiling, refinement):
            low, high = 0, ceiling
            while high - low > 1 + high // 16:
                middle = (low + high) // 2
                low, high = (low, middle) if reaches(middle, refinement) else (middle, high)
            yield [high, refinement]
            ceiling = high * 7 // 8


def _lance_entrants(folder: Path, corpus: Corpus, index: str, partitions: int) -> list[Entrant]:
    own = folder / f"{corpus.name}, {index}, {partitions}"
    saved = own / "settings.json"
    if not saved.exists():
        _load_lance(own, corpus.base, index, partitions)
        saved.write_text(json.dumps(list(_lance_settings(own, corpus, partitions))))
    name = f"LanceDB {index}, {partitions} lists"
    return [
        Entrant(f"{name}, {probes} probes, refine {n}", own, partial(_open_lance, own, probes, n))
        for probes, n in json.loads(saved.read_text())
    ]


def _from_cold(entrant: Entrant, queries: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The ids, and the seconds and the bytes read for each query, with the opening."""
    gc.collect()  # Unmaps the files of earlier handles.
    evict(entrant.folder)
    before = bytes_read()
    found, seconds = timed(lambda: np.array(list(map(entrant.open(), queries))))
    return found, seconds / len(queries), (bytes_read() - before) / len(queries)


@scale.command()
@click.argument("corpus_name", metavar="CORPUS")
@_folder_option
@click.option(
    "--lance",
    "indexes",
    type=(click.Choice(list(_LANCE_INDEXES)), int),
    multiple=True,
    help="An index of LanceDB's, and its number of lists.",
)
@click.option("--rounds", default=3, show_default=True)
def cold(corpus_name: str, folder: Path, indexes: tuple[tuple[str, int], ...], rounds: int) -> None:
    """Evict, open and search: once, and 200 times. Prints the medians of the rounds."""
    corpus = load_corpus(corpus_name, _QUERIES)
    own = folder / f"{corpus.name}, vstore"
    with vstore.open(own, dim=corpus.base.shape[1]) as store:
        if not store.info().indexes:
            store.upsert(range(len(corpus.base)), corpus.base)
            store.build("ivf_rabitq", recall=RECALL)
    entrants = [Entrant("vstore ivf_rabitq", own, partial(_open_ours, own))]
    for index, partitions in indexes:
        entrants += _lance_entrants(folder, corpus, index, partitions)
    for entrant in entrants:
        entrant.open()(corpus.queries[0])  # Loads the code.
    firsts, runs = ({entrant.name: [] for entrant in entrants} for _ in range(2))
    for n, entrant in itertools.product(range(rounds), entrants):
        runs[entrant.name].append(_from_cold(entrant, corpus.queries))
        firsts[entrant.name] += [_from_cold(entrant, q[None]) for q in corpus.queries[5 * n :][:5]]
    click.echo("| | recall | queries/s | kB read a query | first query, ms | kB read |")
    click.echo("| --- " * 6 + "|")
    for name, own_runs in runs.items():
        (seconds, read), (first, first_read) = (
            [statistics.median(run[n] for run in each) for n in (1, 2)]
            for each in (own_runs, firsts[name])
        )
        click.echo(
            f"| {name} | {corpus.recall(own_runs[0][0], K):.3f} | {1 / seconds:,.0f} | "
            f"{read / 1e3:,.0f} | {first * 1e3:.1f} | {first_read / 1e3:,.0f} |"
        )


if __name__ == "__main__":
    scale()
