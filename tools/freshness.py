"""Measures how well an index follows writes, and what the writes pay for it."""

import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import lmdb
import numpy as np

import vstore
from bench.contender import timed
from bench.corpus import Corpus, load_corpus
from bench.stores import STORES
from bench.tables import markdown_table
from vstore.clustering import KMeans

_K = 10
_RECALL = 0.95
_CLUSTERS = 100
_CHECKS = 10
_UPSERTS = 1500

Row = list[str]


def _recall(store: vstore.Store, queries: np.ndarray) -> float:
    with store.snapshot() as view:
        reach = view.search_many(queries, _K, exact=True).distances[:, -1:]
        return float((view.search_many(queries, _K).distances <= reach).mean())


def _qps(store: vstore.Store, queries: np.ndarray) -> float:
    def search_each() -> None:
        for query in queries:
            store.search(query, _K)

    return len(queries) / min(timed(search_each)[1] for _ in range(5))


def _settle(store: vstore.Store) -> None:
    """Waits until background upkeep has nothing left to do."""
    while store._upkeep._thread:
        time.sleep(0.01)


def _compare(label: str, store: vstore.Store, queries: np.ndarray) -> Row:
    start = time.perf_counter()
    at_once = _recall(store, queries[:200])
    while store._upkeep._thread and store.info().indexes["default"].newer_rows:
        time.sleep(0.05)
    indexed = time.perf_counter() - start
    _settle(store)
    seconds = time.perf_counter() - start
    recall, qps = _recall(store, queries), _qps(store, queries)
    store.rebuild()
    share = qps / _qps(store, queries)
    times = f"{indexed:.1f}", f"{seconds:.1f}"
    return [label, f"{at_once:.3f}", *times, f"{recall:.3f}", f"{share:.2f}"]


def _write(call: Callable[..., None], vectors: np.ndarray, start: int, size: int) -> list[float]:
    batches = (
        (range(at, min(at + size, len(vectors))), vectors[at : at + size])
        for at in range(start, len(vectors), size)
    )
    return [timed(call, np.array(ids), batch)[1] for ids, batch in batches]


def _changes(scratch: Path, corpus: Corpus, kind: str) -> Iterator[Row]:
    base, rng = corpus.base, np.random.default_rng(0)
    middle = len(base) * 10 // 11
    built = middle * 20 // 21
    with vstore.open(scratch / "changed", dim=base.shape[1]) as store:
        store.add(np.arange(built), base[:built])
        store.build(kind, recall=_RECALL)
        _write(store.add, base[:middle], built, 100)
        yield _compare("adding 5% in commits of 100", store, corpus.queries)
        _write(store.add, base, middle, 100)
        yield _compare("adding 10% more", store, corpus.queries)
        _write(store.upsert, base[rng.permutation(len(base))], 0, 1000)
        yield _compare("replacing every row", store, corpus.queries)
        for ids in np.array_split(rng.permutation(len(base))[: len(base) * 3 // 10], 30):
            store.delete(ids)
        yield _compare("deleting 30%", store, corpus.queries)


def _in_cluster_order(corpus: Corpus) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, their clusters, and the queries' clusters."""
    model = KMeans(corpus.base.shape[1], _CLUSTERS, niter=3)
    model.train(corpus.base[:: 1 + len(corpus.base) // 20_000])
    labels = model.assign(corpus.base)
    order = np.argsort(labels, kind="stable")
    return corpus.base[order], labels[order], model.assign(corpus.queries)


def _growth(scratch: Path, corpus: Corpus, kind: str) -> Iterator[Row]:
    base, dim = _in_cluster_order(corpus)[0], corpus.base.shape[1]
    start = time.perf_counter()
    with vstore.open(scratch / "loaded", dim=dim) as store:
        store.add(np.arange(len(base)), base)
        store.build(kind, recall=_RECALL)
        loaded = time.perf_counter() - start
        fresh = _qps(store, corpus.queries)

    start = time.perf_counter()
    with vstore.open(scratch / "loaded") as store:
        store.add(-1 - np.arange(1000), corpus.queries[:1000])
    yield ["opening, adding 1,000 rows and closing", f"{time.perf_counter() - start:.2f} s"]

    start = time.perf_counter()
    with vstore.open(scratch / "grown", dim=dim) as store:
        store.build(kind, recall=_RECALL)
        writes = _write(store.add, base, 0, 1000)
    grown = time.perf_counter() - start
    with vstore.open(scratch / "grown") as store:
        recall, qps = _recall(store, corpus.queries), _qps(store, corpus.queries)
    median = statistics.median(writes)
    yield [
        "growth and `close`, against one load and build",
        f"{grown:.1f} s, {grown / loaded:.2f}x",
    ]
    yield ["its slowest write", f"{max(writes) / median:.1f}x the median of {1000 * median:.1f} ms"]
    yield ["at its end", f"recall {recall:.3f}, {qps / fresh:.2f} of the fresh queries/s"]


def _pauses(scratch: Path, corpus: Corpus, kind: str) -> Iterator[Row]:
    """The same growth, paused so that each check finds the index in use and not its newer rows."""
    (base, labels, query_labels), dim = _in_cluster_order(corpus), corpus.base.shape[1]
    recalls, stops = [], np.linspace(0, len(base), _CHECKS + 1).astype(int)
    with vstore.open(scratch / "checked", dim=dim) as store:
        store.build(kind, recall=_RECALL)
        for first, stop in itertools.pairwise(stops):
            _write(store.add, base[:stop], first, 1000)
            _settle(store)
            recalls.append(_recall(store, corpus.queries[query_labels <= labels[stop - 1]]))
    yield [f"the lowest recall at {_CHECKS} pauses, for the clusters so far", f"{min(recalls):.3f}"]


def _one_row(scratch: Path, corpus: Corpus, kind: str) -> Iterator[Row]:
    base = corpus.base
    for rows in (1000, len(base)):
        with (
            vstore.open(scratch / f"upserted-{rows}", dim=base.shape[1]) as store,
            lmdb.open(str(scratch / f"bare-{rows}"), map_size=1 << 30, lib_version=0) as bare,
        ):

            def commit(row: int) -> None:
                with bare.begin(write=True) as transaction:
                    transaction.put(row.to_bytes(8, "big"), base[row].tobytes())

            store.add(np.arange(rows), base[:rows])
            turns = np.random.default_rng(0).integers(rows, size=_UPSERTS).tolist()
            pairs = [(timed(store.upsert, n, base[n])[1], timed(commit, n)[1]) for n in turns]
        ours, theirs = np.mean(pairs, axis=0)
        yield [
            f"one upsert among {rows:,} rows, mean",
            f"{1e6 * ours:.0f} µs, {ours / theirs:.2f}x a bare LMDB commit",
        ]


def _loads(scratch: Path, corpus: Corpus, kind: str) -> Iterator[Row]:
    columns = {"group": (np.arange(len(corpus.base)) % 100).tolist()}
    for name, store in STORES.items():
        store.load(
            scratch / f"{name}-rehearsal", corpus.base[:5000], {"group": columns["group"][:5000]}
        )
        seconds = timed(store.load, scratch / name, corpus.base, columns)[1]
        yield [f"{name}: loading and indexing, with string ids and a field", f"{seconds:.1f} s"]


_PARTS = {"growth": _growth, "pauses": _pauses, "upsert": _one_row, "loads": _loads}


@click.command()
@click.argument("corpus_name", metavar="CORPUS")
@click.argument("parts", nargs=-1, type=click.Choice(["changes", *_PARTS]))
@click.option("--index", "kind", default="auto")
def freshness(corpus_name: str, parts: tuple[str, ...], kind: str) -> None:
    """Print the measurements named, or all of them. Run `vstore warmup` first."""
    corpus = load_corpus(corpus_name, queries=2000)
    wanted = parts or ("changes", *_PARTS)
    with tempfile.TemporaryDirectory(prefix="vstore-freshness-") as scratch:
        if "changes" in wanted:
            columns = [
                "recall at once",
                "s to index",
                "s to settle",
                "recall",
                "share of fresh speed",
            ]
            rows = _changes(Path(scratch), corpus, kind)
            click.echo(markdown_table([corpus.name, *columns], rows))
        measures = [measure for name, measure in _PARTS.items() if name in wanted]
        others = [row for measure in measures for row in measure(Path(scratch), corpus, kind)]
    if others:
        click.echo(markdown_table([corpus.name, "measured"], others))


if __name__ == "__main__":
    freshness()
