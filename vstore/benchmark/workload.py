"""Validates the three SIFT1M files, and selects the rows, queries and truth of a mode."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np

from vstore.benchmark.progress import Milestones
from vstore.errors import InvalidInputError
from vstore.formats import read_vectors
from vstore.vectors import Array

K: Final = 100
DIM: Final = 128


@dataclass(frozen=True)
class Sizes:
    """The rows that the files must hold, and how many of the first ones smoke mode keeps."""

    rows: int
    queries: int
    smoke_rows: int
    smoke_queries: int


SIFT1M: Final = Sizes(rows=1_000_000, queries=10_000, smoke_rows=10_000, smoke_queries=100)


@dataclass(frozen=True, eq=False)
class Workload:
    smoke: bool
    base: Array
    queries: Array
    # The exact nearest K rows of each query, nearest first.
    truth: Array

    def squared_distances(self, query_number: int, rows: Array) -> Array:
        return _squared_distances(self.base[rows], self.queries[query_number])


# Given a block of rows, names the first bad one and what is wrong with it.
_FindFault = Callable[[Array], tuple[int, str] | None]


def load_workload(folder: Path, smoke: bool, sizes: Sizes, progress: Milestones) -> Workload:
    """Both modes check every row of all three files."""
    base = _load(folder / "sift_base.fvecs", (sizes.rows, DIM), _non_finite, progress)
    queries = _load(folder / "sift_query.fvecs", (sizes.queries, DIM), _non_finite, progress)
    truth = _load(
        folder / "sift_groundtruth.ivecs",
        (sizes.queries, K),
        lambda block: _bad_neighbour(block, sizes.rows),
        progress,
    )
    if smoke:
        base, queries = base[: sizes.smoke_rows], queries[: sizes.smoke_queries]
        truth = _exact_neighbours(base, queries, progress)
    return Workload(smoke, base, np.array(queries, np.float32, order="C"), truth)


def _load(path: Path, shape: tuple[int, int], find: _FindFault, progress: Milestones) -> Array:
    rows = read_vectors(path)
    if rows.shape != shape:
        raise InvalidInputError(
            f"{path}: expected {shape[0]} rows of dimension {shape[1]}; "
            f"got {rows.shape[0]} rows of dimension {rows.shape[1]}"
        )
    for block in progress.count(f"loading {path.name}", len(rows)):
        if fault := find(rows[block]):
            row, cause = fault
            raise InvalidInputError(f"{path}: row {block.start + row}: {cause}")
    return rows


def _first(flags: Array) -> tuple[int, int]:
    return divmod(int(flags.argmax()), int(flags.shape[1]))


def _non_finite(block: Array) -> tuple[int, str] | None:
    finite = np.isfinite(block)
    if finite.all():
        return None
    row, column = _first(~finite)
    return row, f"expected finite values; got {block[row, column]} in component {column}"


def _bad_neighbour(block: Array, base_rows: int) -> tuple[int, str] | None:
    outside = (block < 0) | (block >= base_rows)
    if outside.any():
        row, column = _first(outside)
        return row, f"expected ids from 0 to {base_rows - 1}; got {block[row, column]}"
    ordered = np.sort(block, axis=1)
    repeated = ordered[:, 1:] == ordered[:, :-1]
    if repeated.any():
        row, column = _first(repeated)
        return row, f"expected distinct ids; got {ordered[row, column]} twice"
    return None


def _squared_distances(rows: Array, query: Array) -> Array:
    offsets = np.subtract(rows, query, dtype=np.float64)
    squared: Array = np.einsum("ij,ij->i", offsets, offsets)
    return squared


def _exact_neighbours(base: Array, queries: Array, progress: Milestones) -> Array:
    """Computed apart from the store, so that it can judge `flat`. Ties go to the lower row."""
    return np.array(
        [
            np.argsort(_squared_distances(base, query), kind="stable")[:K]
            for block in progress.count("recomputing truth", len(queries))
            for query in queries[block]
        ]
    )
