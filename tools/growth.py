"""Measures how an index's build time grows from a tenth of a corpus to all of it."""

import tempfile
from pathlib import Path

import click

from bench.corpus import load_corpus
from bench.ours import build_index, load_store, rehearse
from vstore.indexes.registry import KINDS


@click.command()
@click.argument("corpus_name", metavar="CORPUS")
@click.argument("kind", type=click.Choice(list(KINDS)))
def growth(corpus_name: str, kind: str) -> None:
    """Print both build times and their ratio."""
    corpus, seconds = load_corpus(corpus_name, queries=100), []
    with tempfile.TemporaryDirectory() as scratch:
        rehearse(Path(scratch, "rehearsal"), corpus, kind, {})
        for rows in (len(corpus.base) // 10, len(corpus.base)):
            load_store(Path(scratch, str(rows)), corpus.base[:rows])
            seconds.append(build_index(Path(scratch, str(rows)), kind, {}))
            click.echo(f"{rows:,} rows: {seconds[-1]:.2f} s")
    click.echo(f"growth: {seconds[1] / seconds[0]:.1f}x")


if __name__ == "__main__":
    growth()
