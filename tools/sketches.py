"""Measures sketches on one corpus: hyperplanes against width, and bootstrapped graphs."""

import json
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import click
import numpy as np

import vstore
from bench.contender import timed
from bench.corpus import Corpus, load_corpus
from bench.tables import markdown_table
from vstore.codes.nodes import FLOAT_BITS
from vstore.codes.projection import projection_onto
from vstore.codes.sizing import CodePlan
from vstore.codes.sketching import METHODS, MODES, WIDTHS

_K = 10
_REHEARSAL_ROWS = 2000


@contextmanager
def _store_of(rows: np.ndarray) -> Iterator[vstore.Store]:
    with tempfile.TemporaryDirectory() as folder, vstore.open(folder, dim=rows.shape[1]) as store:
        store.add(np.arange(len(rows)), rows)
        yield store


@click.group()
def main() -> None:
    """Run nothing else meanwhile."""


@main.command()
@click.argument("corpus_name", metavar="CORPUS")
@click.option("--bytes", "sizes", type=int, multiple=True, default=(16, 64, 256), help="Of a code.")
@click.option("--method", "methods", type=click.Choice(METHODS), multiple=True, default=["qr"])
@click.option("--mode", type=click.Choice(MODES), default=MODES[0])
def widths(corpus_name: str, sizes: Sequence[int], methods: Sequence[str], mode: str) -> None:
    """Print the recall@10 of the codes alone, for each way to spend a code's bytes."""
    corpus, lines = load_corpus(corpus_name, 300), []
    with _store_of(corpus.base) as store:
        for method in methods:
            for size in sizes:
                lines.append([method, str(size)])
                for width in WIDTHS:
                    shape = {"nbits": 8 * size // width, "width": width}
                    store.build("sketch", method=method, mode=mode, candidates=_K, **shape)
                    found = store.search_many(corpus.queries, _K).ids
                    lines[-1].append(f"{corpus.recall(found, _K):.3f}")
    title = f"{corpus.name}, {corpus.base.shape[1]} dimensions"
    click.echo(markdown_table([title, "bytes", *(f"width {width}" for width in WIDTHS)], lines))


def _float_plan(rows: Any, *_: Any) -> CodePlan:
    origin = np.zeros(rows.padded_dim, np.float32)
    return CodePlan(projection_onto(origin, origin[None][:0]), rows.dim, FLOAT_BITS)


def _build(store: vstore.Store, way: str, recall: float) -> vstore.IndexInfo:
    with ExitStack() as stack:
        if way == "float":
            stack.enter_context(mock.patch("vstore.indexes.graph.plan_codes", _float_plan))
        settings = None if way in ("float", "default") else json.loads(way)
        return store.build("hnsw", recall=recall, bootstrap=settings)


def _search(store: vstore.Store, corpus: Corpus) -> list[str]:
    hits = store.search_many(corpus.queries, _K)
    seconds = min(timed(store.search_many, corpus.queries)[1] for _ in range(3))
    return [f"{corpus.recall(hits.ids, _K):.3f}", hits[0].plan, f"{len(hits) / seconds:,.0f}"]


@main.command()
@click.argument("corpus_name", metavar="CORPUS")
@click.argument("ways", nargs=-1)
@click.option("--recall", default=0.95)
def bootstrap(corpus_name: str, ways: Sequence[str], recall: float) -> None:
    """Build and calibrate hnsw in each way: float, default, or a bootstrap in JSON."""
    corpus, lines = load_corpus(corpus_name, 1000), []
    with _store_of(corpus.base[:_REHEARSAL_ROWS]) as small, _store_of(corpus.base) as store:
        for way in ways or ("float", "default", "{}"):
            _build(small, way, recall)
            start = time.perf_counter()
            _build(store, way, recall)
            lines.append([way, f"{time.perf_counter() - start:.2f}", *_search(store, corpus)])
    title = f"{corpus.name}, {len(corpus.base):,} x {corpus.base.shape[1]}"
    click.echo(markdown_table([title, "build s", "recall@10", "plan", "batch queries/s"], lines))


if __name__ == "__main__":
    main()
