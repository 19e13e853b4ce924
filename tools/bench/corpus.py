"""A corpus in the TexMex layout, and recall against its ground truth."""

import os
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np

from vstore.formats import read_vectors

DATA_ROOT = Path(os.environ.get("VSTORE_DATA", Path.home() / ".cache/vstore-data"))

# Squared distances this close to the k-th neighbour's are ties: float32 cannot order them.
_TIE_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Corpus:
    name: str
    base: np.ndarray
    queries: np.ndarray
    truth: np.ndarray

    def recall(self, found: np.ndarray, k: int) -> float:
        """The share of distinct results no farther than the true k-th neighbour: ties count.

        `found` holds the ids for the first queries, and may be padded with ids out of range.
        """
        hits = 0
        for ids, query, exact in zip(found, self.queries, self.truth, strict=False):
            rows = np.unique(ids[(ids >= 0) & (ids < len(self.base))]).astype(np.int64)
            squared = np.square(self.base[np.append(rows, exact[k - 1])] - query).sum(axis=1)
            hits += np.count_nonzero(squared[:-1] <= squared[-1] * (1 + _TIE_TOLERANCE))
        return float(hits / (k * len(found)))


def load_corpus(name_or_folder: str, queries: int) -> Corpus:
    """Reads a folder, or the corpus of that name in $VSTORE_DATA, into memory."""
    folder = Path(name_or_folder)
    if not folder.is_dir():
        folder = DATA_ROOT / name_or_folder

    def read(ending: str, rows: int | None = None) -> np.ndarray:
        files = list(folder.glob(f"*_{ending}"))
        if len(files) != 1:
            raise click.ClickException(
                f"{folder}: expected one *_{ending}; got {len(files)} (see tools/make_corpus.py)"
            )
        return np.array(read_vectors(files[0])[:rows], order="C")

    return Corpus(
        folder.resolve().name,
        read("base.fvecs"),
        read("query.fvecs", queries),
        read("groundtruth.ivecs", queries),
    )
