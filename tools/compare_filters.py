"""Measures filtered search against the embedded stores: one call a query, hits' metadata read."""

import itertools
import shutil
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import click
import numpy as np

import vstore
from bench.contender import OURS, timed
from bench.corpus import DATA_ROOT, Corpus, load_corpus
from bench.stores import RECALL, STORES, Condition, K, Ours
from bench.tables import markdown_table

_SHARES = (0.0001, 0.001, 0.01, 0.1, 0.3, 0.9)
_TENANTS = 10_000
_FIRST_SECOND, _SECONDS_APART = 1_700_000_000, 30
_QUERIES, _SCORED_QUERIES, _FEWEST_QUERIES = 2000, 200, 10
_SAMPLE_SECONDS = 0.15
_REPEATS = 3
_WRITES = 100


def make_columns(base: np.ndarray) -> dict[str, np.ndarray]:
    """`topic` ranks the rows along their main direction, so its ranges are slabs of the space."""
    rng, sample = np.random.default_rng(0), base[:10_000].astype(np.float64)
    direction = np.linalg.eigh(np.cov(sample.T))[1][:, -1].astype(np.float32)
    direction *= np.sign(direction[np.abs(direction).argmax()])
    return {
        "tenant": np.char.add("tenant-", rng.integers(_TENANTS, size=len(base)).astype(str)),
        "created": _FIRST_SECOND + _SECONDS_APART * rng.permutation(len(base)),
        "topic": (base @ direction).argsort().argsort(),
    }


def date_range(start: int, rows: float) -> Condition:
    low = _FIRST_SECOND + _SECONDS_APART * start
    return Condition("created", low, low + _SECONDS_APART * round(rows))


def fixed_filters(rows: int) -> Iterator[tuple[str, Condition | None]]:
    yield "none", None
    for share in _SHARES:
        yield f"{share:.2%} random", date_range(0, share * rows)._replace(low=0)
    for share in _SHARES:
        yield f"{share:.2%} correlated", Condition("topic", 0, round(share * rows))


class Judge:
    """Recall@10 of the first queries, from NumPy. A hit as near as the true tenth counts."""

    def __init__(self, corpus: Corpus, columns: dict[str, np.ndarray]) -> None:
        base, self._columns = corpus.base, columns
        self._scores = corpus.queries[:_SCORED_QUERIES] @ base.T
        np.subtract(0.5 * np.einsum("ij,ij->i", base, base), self._scores, out=self._scores)
        self._tie = 1e-6 * np.abs(self._scores[0]).max()

    def set_filter(self, condition: Condition | None) -> None:
        self._allowed = np.ones(self._scores.shape[1], bool)
        if condition:
            values = self._columns[condition.field]
            self._allowed = (values >= condition.low) & (values < condition.high)
        rows = np.flatnonzero(self._allowed)
        self._limits = [np.partition(s.take(rows), K - 1)[K - 1] + self._tie for s in self._scores]

    def recall(self, answers: Sequence[Sequence[tuple[str, Any]]]) -> float:
        hits = 0
        for answer, scores, limit in zip(answers, self._scores, self._limits, strict=False):
            rows = np.unique(np.array([int(id) for id, _ in answer], int))
            hits += np.count_nonzero(self._allowed[rows] & (scores[rows] <= limit))
        return hits / (K * min(len(answers), _SCORED_QUERIES))


def run(
    store: Any, queries: np.ndarray, filters: Iterator[Any], effort: Any, seconds: float
) -> tuple[float, list[Any]]:
    """Queries/s and the first answers, over the queries that fit the time."""
    answers, done, start = [], 0, perf_counter()
    for query, where in zip(queries, filters, strict=False):
        answer, done = store.search(query, where, effort), done + 1
        if done <= _SCORED_QUERIES:
            answers.append(answer)
        if done >= _FEWEST_QUERIES and perf_counter() - start > seconds:
            break
    return done / (perf_counter() - start), answers


def measure(store: Any, corpus: Corpus, judge: Judge, condition: Condition | None) -> tuple:
    """Queries/s and recall at the least effort that reaches the recall, or else the greatest."""
    filters = itertools.repeat(condition and store.spell(condition))
    store.search(corpus.queries[-1], next(filters), store.efforts[0])
    for effort in store.efforts:
        qps, answers = run(store, corpus.queries[:_SCORED_QUERIES], filters, effort, 0.5)
        if (recall := judge.recall(answers)) >= RECALL:
            break
    # A store too slow to finish that sample is not timed again.
    for _ in range(_REPEATS if len(answers) == _SCORED_QUERIES else 0):
        qps = max(qps, run(store, corpus.queries[::-1], filters, effort, _SAMPLE_SECONDS)[0])
    return qps, recall


def fixed_table(stores: dict[str, Any], corpus: Corpus, columns: dict[str, np.ndarray]) -> str:
    judge, rows, unfiltered = Judge(corpus, columns), [], None
    for label, condition in fixed_filters(len(corpus.base)):
        judge.set_filter(condition)
        results = [measure(store, corpus, judge, condition) for store in stores.values()]
        (ours, _), *peers = results
        unfiltered = unfiltered or ours
        best = max((qps for qps, recall in peers if recall >= RECALL), default=None)
        cells = [f"{qps:,.0f} ({recall:.3f})" for qps, recall in results]
        rows.append(
            [label, *cells, f"{ours / best:.1f}x" if best else "-", f"{ours / unfiltered:.2f}"]
        )
    headings = ["filter keeps", *stores, f"vs best peer at {RECALL}", "vs unfiltered"]
    return markdown_table(headings, rows)


def changing_table(store: Ours, corpus: Corpus) -> str:
    rng, count, rows = np.random.default_rng(1), len(corpus.base), []
    kinds = {"tenant": lambda: Condition("tenant", f"tenant-{rng.integers(_TENANTS)}")}
    for share in (0.01, 0.3):
        kinds[f"date range, {share:.0%}"] = lambda share=share: date_range(
            int(rng.integers(count * (1 - share))), share * count
        )
    for label, draw in kinds.items():
        same = fresh = 0.0
        for _ in range(_REPEATS):
            filters = [draw().as_dict() for _ in corpus.queries]
            same = max(same, run(store, corpus.queries, itertools.repeat(filters[0]), None, 1)[0])
            fresh = max(fresh, run(store, corpus.queries, iter(filters), None, 1)[0])
        rows.append([label, f"{same:,.0f}", f"{fresh:,.0f}", f"{fresh / same:.2f}"])
    return markdown_table(["filter", "repeated", "new on each query", "ratio"], rows)


def call_table(path: Path, corpus: Corpus) -> str:
    """Median microseconds, with filters that the store does not remember. Works on a copy."""
    count, rows = len(corpus.base), []
    filters = {
        "one tenant": lambda n: {"tenant": f"tenant-{n}"},
        "30% date range": lambda n: date_range(n, 0.3 * count).as_dict(),
        "two fields, 30% and 50%": lambda n: {
            **date_range(n, 0.3 * count).as_dict(),
            "topic": {"$lt": count // 2 + n},
        },
    }
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(path, scratch, dirs_exist_ok=True)
        with vstore.open(scratch) as store:
            for label, draw in filters.items():
                counts = [timed(store.count, draw(n))[1] for n in range(_WRITES)]
                # Maps the copy's pages, which a process does only once.
                for n, query in enumerate(corpus.queries[:_WRITES], _WRITES):
                    store.search(query, where=draw(n))
                searches = []
                for n, query in enumerate(corpus.queries[:_WRITES], _WRITES):
                    store.upsert(str(n), corpus.base[n], store.get(str(n)).metadata)
                    searches.append(timed(store.search, query, where=draw(n))[1])
                rows.append(
                    [label, *(f"{statistics.median(s) * 1e6:,.0f}" for s in (counts, searches))]
                )
    return markdown_table(["filter", "count, µs", "search after a one-row write, µs"], rows)


@click.command()
@click.argument("corpus_name")
@click.argument("peers", nargs=-1, type=click.Choice([name for name in STORES if name != OURS]))
@click.option("--folder", type=click.Path(path_type=Path), default=DATA_ROOT / "stores")
def compare_filters(corpus_name: str, peers: Sequence[str], folder: Path) -> None:
    """Print queries/s, with recall@10, for vstore and each of PEERS.

    Each store is loaded once and kept in the folder; remove it there to load it again.
    """
    corpus = load_corpus(corpus_name, _QUERIES)
    columns, stores = make_columns(corpus.base), {}
    folder.mkdir(parents=True, exist_ok=True)
    for name in (OURS, *peers):
        path = folder / f"{corpus.name}-{name}"
        if not path.exists():
            lists = {field: values.tolist() for field, values in columns.items()}
            _, seconds = timed(STORES[name].load, path, corpus.base, lists)
            click.echo(f"{name}: loaded and indexed in {seconds:.1f} s", err=True)
        stores[name] = STORES[name](path)
    click.echo(fixed_table(stores, corpus, columns) + "\n")
    click.echo(changing_table(stores[OURS], corpus) + "\n")
    stores[OURS].store.close()
    click.echo(call_table(folder / f"{corpus.name}-{OURS}", corpus))


if __name__ == "__main__":
    compare_filters()
