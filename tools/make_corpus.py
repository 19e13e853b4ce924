"""Makes the benchmark corpora. Needs the `bench` extra, and Debian's apt after `apt-get update`."""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from bench.corpus import DATA_ROOT
from bench.sources import SOURCES
from vstore.formats.vecs import write_vecs

_NEIGHBOURS = 100
_SHORTLIST = 2 * _NEIGHBOURS
_QUERY_BLOCK = 250
# The shortlist of this many rows bounds that of all, and is far cheaper to find.
_BOUNDING_ROWS = 50_000


def exact_neighbours(base: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Shortlists in float32 and orders in float64. Ties go to the lower row."""
    half_norms = 0.5 * np.einsum("ij,ij->i", base, base)
    truth = np.empty((len(queries), _NEIGHBOURS), np.int32)
    for start in range(0, len(queries), _QUERY_BLOCK):
        block = queries[start : start + _QUERY_BLOCK] @ base.T
        np.subtract(half_norms, block, out=block)
        for number, scores in enumerate(block, start):
            bound = np.partition(scores[:_BOUNDING_ROWS], _SHORTLIST)[_SHORTLIST]
            near = np.flatnonzero(scores <= bound)
            near = near[np.argsort(scores[near], kind="stable")[:_SHORTLIST]]
            squared = np.square(base[near].astype(np.float64) - queries[number]).sum(axis=1)
            truth[number] = near[np.lexsort((near, squared))[:_NEIGHBOURS]]
    return truth


def write_corpus(folder: Path, stem: str, base: np.ndarray, queries: np.ndarray) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_vecs(folder / f"{stem}_base.fvecs", base)
    write_vecs(folder / f"{stem}_query.fvecs", queries)
    # The ground truth appears last and whole, so it marks the corpus as complete.
    write_vecs(folder / "partial.ivecs", exact_neighbours(base, queries))
    (folder / "partial.ivecs").replace(folder / f"{stem}_groundtruth.ivecs")


@click.command()
@click.argument("names", nargs=-1, required=True, type=click.Choice(list(SOURCES)))
def make_corpus(names: Sequence[str]) -> None:
    """Write each corpus to $VSTORE_DATA/NAME (default ~/.cache/vstore-data), and print the path.

    A corpus is *_base.fvecs, *_query.fvecs and *_groundtruth.ivecs, the exact Euclidean top 100.
    One that is already there is left alone.
    """
    for name in names:
        folder = DATA_ROOT / name
        # photo-sift takes SIFT1M's file names, so that `vstore recall` reads it.
        stem = "sift" if name == "photo-sift" else name
        if not (folder / f"{stem}_groundtruth.ivecs").exists():
            write_corpus(folder, stem, *SOURCES[name]())
        click.echo(folder)


if __name__ == "__main__":
    make_corpus()
