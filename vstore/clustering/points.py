"""The points being clustered, and what every way of assigning them shares.

Points are read where they lie, a few at a time, so they need not fit in memory. Centroids are in
working form: float32, padded with zeros.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.lists import PADDING, Lists
from vstore.kernels.across import total
from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.lanes import convert, load, multiply_add, splat, store
from vstore.kernels.pointers import Doubles, Floats, Ints, Longs
from vstore.kernels.rows import (
    WIDTH,
    Rows,
    prefetch_bytes,
    read_working,
    vector_at,
    working_matrix,
)
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.structs import Pinned
from vstore.vectors import Array

UNLABELLED: Final = -1
_LOOKAHEAD: Final = 4


@dataclass(frozen=True, eq=False)
class Points:
    rows: Rows
    numbers: Array  # ascending, int64

    def __len__(self) -> int:
        return len(self.numbers)

    def at(self, positions: Array) -> "Points":
        return Points(self.rows, self.numbers[positions])

    def matrix(self) -> Array:
        return working_matrix(self.rows, self.numbers)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """The ascending positions of a sample: all the points, where there are no more."""
        if count >= len(self):
            return np.arange(len(self))
        return np.sort(rng.choice(len(self), count, replace=False, shuffle=False))


class Labelling(NamedTuple):
    rows: Rows
    numbers: Longs
    size: int
    centroids: Floats
    labels: Ints  # on entry each point's last label, or UNLABELLED
    distances: Floats  # squared, to the labelled centroid


# Labels the points from `start` to `stop` of a pinned Labelling.
Assign = Callable[[Pinned, int, int], object]
# Prepares for a set of centroids.
Assigner = Callable[[Array], Assign]


def distinct(centroids: Array) -> Lists:
    """Each centroid in the slot of its number, but for repeats, which could never be nearer."""
    whole_rows = centroids.view(f"V{centroids[0].nbytes}").ravel()
    firsts = np.unique(whole_rows, return_index=True)[1]
    numbers = np.full(len(centroids), PADDING)
    numbers[firsts] = firsts
    return Lists.single(numbers)


@step
def read_point(task: Labelling, position: int, point: Floats) -> None:
    upcoming = task.numbers[min(position + _LOOKAHEAD, task.size - 1)]
    prefetch_bytes(vector_at(task.rows, upcoming), task.rows.row_bytes)
    read_working(task.rows, task.numbers[position], point)


@routine
def _precise_square_gap(a: Floats, b: Floats, padded_dim: int) -> float:
    squares = splat(0, np.float64, WIDTH)
    for at in range(0, padded_dim, WIDTH):
        gaps = convert(load(a + at, WIDTH), np.float64) - convert(load(b + at, WIDTH), np.float64)
        squares = multiply_add(gaps, gaps, squares)
    return total(squares)


@step
def consider(task: Labelling, position: int, point: Floats, number: int, least: Doubles) -> None:
    """Takes a centroid if it is nearer than `least[0]`, or as near with a lower number."""
    dim = task.rows.padded_dim
    square = _precise_square_gap(point, task.centroids + number * dim, dim)
    if square < least[0] or (square == least[0] and number < task.labels[position]):
        least[0], task.distances[position], task.labels[position] = square, square, number


@step
def start_point(task: Labelling, position: int, point: Floats, least: Doubles) -> None:
    """Reads a point, whose last label is the one to beat."""
    read_point(task, position, point)
    least[0] = np.inf
    if task.labels[position] != UNLABELLED:
        consider(task, position, point, task.labels[position], least)


@kernel
def add_to_sums(task: Labelling, start: int, stop: int, low: int, high: int, sums: Doubles) -> None:
    """Adds up the points whose label is in a range, in their order, so threads change no sum."""
    scratch = open_scratch()
    rows, dim = task.rows, task.rows.padded_dim
    point, own = reserve(scratch, np.float32, dim), reserve(scratch, np.int64, stop - start + 1)
    count = 0
    for position in range(start, stop):
        own[count] = position
        count += (low <= task.labels[position]) & (task.labels[position] < high)
    for i in range(count):
        upcoming = task.numbers[own[min(i + _LOOKAHEAD, count - 1)]]
        prefetch_bytes(vector_at(rows, upcoming), rows.row_bytes)
        read_working(rows, task.numbers[own[i]], point)
        target = sums + task.labels[own[i]] * dim
        for at in range(0, dim, WIDTH):
            store(
                target + at, load(target + at, WIDTH) + convert(load(point + at, WIDTH), np.float64)
            )
    close_scratch(scratch)
