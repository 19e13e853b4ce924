"""Checks the recall that `build` promises on a corpus's own queries, which it has never seen."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import click
import numpy as np

import vstore
from bench.contender import timed
from bench.corpus import Corpus, load_corpus
from bench.tables import markdown_table

_KS = (1, 10, 100)
_ASKED = (0.8, 0.9, 0.95, 0.99)
_METRICS = ("euclidean", "cosine", "dot")
_TIMED_QUERIES = 300


def _build(store: vstore.Store, kind: str) -> tuple[float, float]:
    """The build's seconds, and those of its calibrations: `auto` may try two kinds."""
    reports = []

    def note(phase: str, done: int, total: int) -> None:
        reports.append((phase, time.perf_counter()))

    seconds = timed(store.build, kind, progress=note)[1]
    spans = [list(run) for phase, run in groupby(reports, itemgetter(0)) if phase == "calibrating"]
    return seconds, sum(span[-1][1] - span[0][1] for span in spans)


def _cell(store: vstore.Store, queries: np.ndarray, truth: np.ndarray, k: int, asked: float) -> str:
    """The recall reached, and the speed beside that of the least effort which is enough."""

    def recall(**options: float) -> float:
        distances = store.search_many(queries, k, **options).distances
        return float((distances <= truth[:, k - 1, None]).mean())

    def seconds(**options: float) -> float:
        return timed(store.search_many, queries[:_TIMED_QUERIES], k, threads=1, **options)[1]

    reached, plan = recall(recall=asked), store.search(queries[0], k, recall=asked).plan
    if "=" not in plan:
        return f"{reached:.3f}, exact"
    low, high = 0, int(plan.rpartition("=")[2])
    while high - low > max(1, high // 20) and reached >= asked:
        middle = (low + high) // 2
        low, high = (low, middle) if recall(effort=middle) >= asked else (middle, high)
    best, chosen = np.min([(seconds(effort=high), seconds(recall=asked)) for _ in range(3)], axis=0)
    cell = f"{reached:.3f}, {best / chosen:.2f}"
    return cell if reached >= asked else f"**{cell}**"


def _race(store: vstore.Store, queries: np.ndarray, rivals: Sequence[str]) -> str:
    """Single calls a second at recall 0.95, for the index that is there and for each rival."""

    def seconds(name: str) -> float:
        return timed(lambda: [store.search(query, using=name) for query in queries[:1000]])[1]

    for rival in rivals:
        store.build(rival, name=rival)
    indexes = store.info().indexes
    least = np.min([[seconds(name) for name in indexes] for _ in range(5)], axis=0)
    labels = [f"auto ({index.kind})" if n == "default" else n for n, index in indexes.items()]
    return ", ".join(f"{label} {1000 / s:,.0f}" for label, s in zip(labels, least, strict=True))


def _lines(corpus: Corpus, metric: str, kind: str, rivals: Sequence[str]) -> Iterator[list[str]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        vstore.open(folder, dim=corpus.base.shape[1], metric=metric) as store,
    ):
        store.add(np.arange(len(corpus.base)), corpus.base)
        truth = store.search_many(corpus.queries, max(_KS)).distances
        seconds, calibrating = _build(store, kind)
        for k in _KS:
            cells = [_cell(store, corpus.queries, truth, k, asked) for asked in _ASKED]
            share = f"{calibrating / seconds:.0%} of {seconds:.1f} s" if k == _KS[0] else ""
            yield [f"{corpus.name}, {metric}, k = {k}", *cells, share]
        if rivals and metric == _METRICS[0]:
            click.echo(f"{corpus.name}, queries/s: {_race(store, corpus.queries, rivals)}")


@click.command()
@click.argument("corpus_names", metavar="CORPUS...", nargs=-1, required=True)
@click.option("--index", "kind", default="auto", show_default=True)
@click.option("--metric", "metrics", multiple=True, type=click.Choice(_METRICS), default=_METRICS)
@click.option("--rival", "rivals", multiple=True, help="A kind to race, under the first metric.")
@click.option("--queries", default=2000, show_default=True)
def calibration(
    corpus_names: Sequence[str],
    kind: str,
    metrics: Sequence[str],
    rivals: Sequence[str],
    queries: int,
) -> None:
    """Print recall and relative speed for each recall asked. A miss is in bold."""
    lines = []
    for name in corpus_names:
        corpus = load_corpus(name, queries)
        lines += [line for metric in metrics for line in _lines(corpus, metric, kind, rivals)]
    click.echo(markdown_table(["asked", *map(str, _ASKED), "calibrating"], lines))


if __name__ == "__main__":
    calibration()
