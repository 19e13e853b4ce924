"""Races vstore's k-means against its peers on one corpus. Needs the `bench` extra."""

import os

# These hold BLAS to an old kernel, which would slow the peers. It reads them when first loaded.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import tracemalloc
from collections.abc import Sequence

import click
import numpy as np

from bench.clusterers import OURS, PEERS, Clusterer, quality
from bench.contender import timed
from bench.corpus import load_corpus
from bench.tables import markdown_table

_ROWS_PER_CENTROID = 256
_METHODS = OURS | PEERS
# Enough for every method to compile the kernels that it will use.
_REHEARSAL_ROWS, _REHEARSAL_CENTROIDS = 2_000, 256


def _extra_memory(cluster: Clusterer, base: np.ndarray, k: int) -> str:
    """The peak of what Python and NumPy allocate, the results included, against the input."""
    tracemalloc.start()
    cluster(base, k)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{peak / base.nbytes:.1%}"


@click.command()
@click.argument("corpus_name", metavar="CORPUS")
@click.argument("methods", nargs=-1, type=click.Choice(list(_METHODS)))
@click.option(
    "--rows",
    multiple=True,
    type=click.IntRange(min=_REHEARSAL_ROWS),
    help="Use the first rows only. Repeatable.",
)
@click.option("--memory", is_flag=True, help="Run ours again, to trace their memory.")
def kmeans(corpus_name: str, methods: Sequence[str], rows: Sequence[int], memory: bool) -> None:
    """Print the time and quality of the methods named, or of all, with k = rows / 256.

    The clock covers training and labelling every row, on every core. Run nothing else meanwhile.
    """
    corpus = load_corpus(corpus_name, 1000)
    for count in rows or [len(corpus.base)]:
        base = corpus.base[:count]
        k, lines = len(base) // _ROWS_PER_CENTROID, []
        for name in methods or _METHODS:
            if name in OURS:
                OURS[name](base[:_REHEARSAL_ROWS], _REHEARSAL_CENTROIDS)
            (centroids, labels), seconds = timed(_METHODS[name], base, k)
            error, recall = quality(corpus, np.asarray(centroids), np.ravel(labels).astype(int))
            extra = _extra_memory(OURS[name], base, k) if memory and name in OURS else "-"
            found = "-" if recall is None else f"{recall:.4f}"
            lines.append([name, f"{seconds:.2f}", f"{error:.5g}", found, extra])
            click.echo(" ".join(lines[-1]), err=True)
        title = f"{corpus.name}, {len(base):,} x {base.shape[1]}, k = {k:,}"
        headings = [title, "seconds", "mean squared error", "recall@100", "extra memory"]
        click.echo(markdown_table(headings, lines) + "\n")


if __name__ == "__main__":
    kmeans()
