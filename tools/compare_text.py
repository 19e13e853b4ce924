"""Measures keyword search against SQLite's FTS5, and checks its scores against bm25s."""

import sqlite3
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import click
import numpy as np

import vstore
from bench.contender import timed
from bench.sources import gloss_texts
from bench.tables import markdown_table
from vstore.text.words import words_of

_K = 10
_ROWS = 110_000
_QUERIES = 200
_REPEATS = 3


def load_ours(path: Path, texts: Sequence[str]) -> None:
    """A whole write: ids, the shortest vectors, the texts, and their postings for filters too."""
    with vstore.open(path, dim=1) as store:
        store.add(np.arange(len(texts)), np.ones((len(texts), 1)), [{"text": t} for t in texts])


def load_fts5(path: Path, texts: Sequence[str]) -> None:
    database = sqlite3.connect(path)
    database.execute("CREATE VIRTUAL TABLE rows USING fts5(text)")
    database.executemany("INSERT INTO rows VALUES (?)", zip(texts))
    database.commit()
    database.close()


def split(text: str) -> list[str]:
    return [word.decode() for word in words_of(text)]


def query_sets(held_out: Sequence[str]) -> dict[str, list[list[str]]]:
    whole = [split(text) for text in held_out[:_QUERIES]]
    longest = [sorted(words, key=len, reverse=True) for words in whole]
    return {
        "one word": [words[:1] for words in longest],
        "three words": [words[:3] for words in longest],
        "a whole definition": whole[: _QUERIES // 5],
    }


def _call_each(search: Callable[[str], object], queries: Sequence[str]) -> None:
    for query in queries:
        search(query)


def largest_score_gap(store: vstore.Store, texts: Sequence[str], queries: list[list[str]]) -> float:
    """Relative, over the best hits of each query. Both get the same words."""
    import bm25s

    reference = bm25s.BM25()
    reference.index([split(text) for text in texts], show_progress=False)
    gap = 0.0
    for words in queries:
        hits, scores = store.search_text(" ".join(words), _K), reference.get_scores(words)
        best = np.sort(scores[scores > 0])[::-1][:_K]
        for expected in (scores[hits.ids], best):
            gap = max(gap, np.abs(hits.scores / expected - 1).max(initial=0))
    return gap


@click.command()
def compare_text() -> None:
    """Print load times and queries/s on WordNet's definitions, with the hits' texts read."""
    texts = gloss_texts()
    texts, sets = texts[:_ROWS], query_sets(texts[_ROWS:])
    with tempfile.TemporaryDirectory() as scratch:
        turns = [(Path(scratch, f"ours{n}"), Path(scratch, f"fts{n}")) for n in range(_REPEATS)]
        loads = [(timed(load_ours, a, texts)[1], timed(load_fts5, b, texts)[1]) for a, b in turns]
        ours, theirs = np.min(loads, axis=0)
        rows = [["load and index, s", f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.2f}x"]]
        store, database = vstore.open(turns[0][0]), sqlite3.connect(turns[0][1])
        database.execute("INSERT INTO rows(rows) VALUES ('optimize')")
        database.commit()
        sql = f"SELECT rowid, text FROM rows WHERE rows MATCH ? ORDER BY bm25(rows) LIMIT {_K}"

        def search_ours(query: str) -> object:
            return [(hit.id, hit.metadata) for hit in store.search_text(query, _K)]

        def search_fts5(query: str) -> object:
            return database.execute(sql, (query,)).fetchall()

        search_ours("first")
        for label, queries in sets.items():
            plain = [" ".join(words) for words in queries]
            quoted = [" OR ".join(f'"{word}"' for word in words) for words in queries]
            pairs = ((search_ours, plain), (search_fts5, quoted))
            seconds = [[timed(_call_each, *pair)[1] for pair in pairs] for _ in range(_REPEATS)]
            ours, theirs = len(queries) / np.min(seconds, axis=0)
            cells = f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}x"
            rows.append([f"{label}, queries/s", *cells])
        click.echo(markdown_table(["", "vstore", "SQLite FTS5", "ratio"], rows))
        gap = largest_score_gap(store, texts, [words for each in sets.values() for words in each])
        click.echo(f"\nlargest relative difference from the scores of bm25s: {gap:.1e}")


if __name__ == "__main__":
    compare_text()
