"""The Lloyd loop: label every point, move each centroid to its points' mean, and repeat."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

import numpy as np

from vstore.clustering.points import UNLABELLED, Assigner, Labelling, Points, add_to_sums
from vstore.kernels.scratch import aligned_copy, aligned_zeros
from vstore.kernels.structs import pin
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# Points are labelled and then summed a chunk at a time, so each pass reads them once, in order.
_CHUNK_VALUES_PER_THREAD: Final = 2**22
_SLICES_PER_THREAD: Final = 4
# The products in a slice, at most, and the fewest that repay handing it to a thread.
_MOST_PRODUCTS: Final = 2**31
_FEWEST_PRODUCTS: Final = 2**24
# Reading and coding a point takes about as long as this many centroids.
_POINT_COST: Final = 256
# Every slice starts at a multiple of this.
_ALIGNMENT: Final = 64
# Balancing moves the clusters below this share of the mean size.
_SMALL_SHARE: Final = 0.25
# How far from a large cluster's centroid, towards one of its points, a moved centroid starts.
_NUDGE: Final = 1 / 64


@dataclass(eq=False)
class Clustering:
    points: Points
    centroids: Array
    labels: Array
    distances: Array  # squared, as of the last labelling

    @classmethod
    def at(cls, points: Points, centroids: Array, hints: Array | None = None) -> "Clustering":
        labels = np.full(len(points), UNLABELLED, np.int32) if hints is None else hints
        return cls(points, centroids, labels, np.empty(len(points), np.float32))

    @classmethod
    def at_random(cls, points: Points, k: int, rng: np.random.Generator) -> "Clustering":
        return cls.at(points, points.at(points.draw(k, rng)).matrix())

    def widened(self, points: Points, positions: Array) -> "Clustering":
        """The same centroids over `points`, among which the present ones lie at `positions`."""
        wider = Clustering.at(points, self.centroids)
        wider.labels[positions] = self.labels
        return wider

    def sizes(self) -> Array:
        return np.bincount(self.labels, minlength=len(self.centroids))


@dataclass(frozen=True)
class Rules:
    assigner: Assigner
    # Keeps centroids at unit length.
    spherical: bool = False
    # Moves small clusters beside large ones, in all but the last two iterations.
    balanced: bool = False


def label(
    state: Clustering,
    assigner: Assigner,
    workers: Workers,
    phase: str = "",
    sums: Array | None = None,
) -> None:
    """Sets every label and distance, and adds each point to its cluster's row of `sums`."""
    points, (k, dim), threads = state.points, state.centroids.shape, workers.threads
    count, assign = len(points), assigner(state.centroids)
    task = pin(
        Labelling(
            points.rows, points.numbers, count, state.centroids, state.labels, state.distances
        )
    )
    products = (k + _POINT_COST) * dim
    chunk = count if sums is None else _aligned(threads * _CHUNK_VALUES_PER_THREAD // dim)
    even_share = min(chunk, count) // (_SLICES_PER_THREAD * threads) if threads > 1 else chunk
    size = _aligned(min(max(even_share, _FEWEST_PRODUCTS // products), _MOST_PRODUCTS // products))

    def label_chunk(first: int, last: int) -> None:
        workers.run(
            lambda start, stop: assign(task, first + start, first + stop), last - first, size, phase
        )
        if sums is not None:
            share = k if last - first <= size else -(-k // threads)
            workers.run(
                lambda low, high: add_to_sums.unchecked(task, first, last, low, high, sums),
                k,
                share,
            )

    for first in range(0, count, max(chunk, 1)):
        label_chunk(first, min(first + chunk, count))


def _aligned(count: int) -> int:
    return max(count // _ALIGNMENT, 1) * _ALIGNMENT


def iterate(
    state: Clustering, rules: Rules, iterations: int, rng: np.random.Generator, workers: Workers
) -> Iterator[int]:
    """Runs the loop on `state`. After each update, yields how many centroids were reseeded."""
    for done in range(iterations):
        workers.report("clustering", done, iterations)
        sums = aligned_zeros(state.centroids.shape, np.float64)
        label(state, rules.assigner, workers, sums=sums)
        sizes = state.sizes()
        centroids = aligned_copy(state.centroids)
        np.divide(sums, sizes[:, None], out=centroids, where=sizes[:, None] > 0)
        if rules.balanced and done < iterations - 2:
            moved = _balance(state, sizes, centroids, rng)
        else:
            moved = _reseed(state, sizes, centroids)
        if rules.spherical:
            _normalise(centroids, state.centroids)
        state.centroids = centroids
        yield moved
    workers.report("clustering", iterations, iterations)


def run(
    state: Clustering, rules: Rules, iterations: int, rng: np.random.Generator, workers: Workers
) -> Clustering:
    for _ in iterate(state, rules, iterations, rng, workers):
        pass
    return state


def _reseed(state: Clustering, sizes: Array, centroids: Array) -> int:
    """Puts the centroids of empty clusters on the points that lie farthest from their own."""
    empty = np.flatnonzero(sizes == 0)
    if not len(empty):
        return 0
    farthest = np.sort(np.argpartition(state.distances, -len(empty))[-len(empty) :])
    farthest = farthest[state.distances[farthest] > 0]
    centroids[empty[: len(farthest)]] = state.points.at(farthest).matrix()
    return len(farthest)


def _balance(state: Clustering, sizes: Array, centroids: Array, rng: np.random.Generator) -> int:
    """Moves the centroids of small clusters beside those of large ones, which they then split."""
    mean_size = len(state.points) / len(sizes)
    small = np.flatnonzero(sizes < _SMALL_SHARE * mean_size)
    if not len(small):
        return 0
    crowded = np.flatnonzero((sizes[state.labels] > mean_size) & (state.distances > 0))
    chosen = np.sort(rng.choice(crowded, min(len(small), len(crowded)), replace=False))
    large = centroids[state.labels[chosen]]
    centroids[small[: len(chosen)]] = large + _NUDGE * (state.points.at(chosen).matrix() - large)
    return len(chosen)


def _normalise(centroids: Array, previous: Array) -> None:
    """A mean of zero has no direction, so that centroid stays where it was."""
    lengths = np.sqrt(np.einsum("ij,ij->i", centroids, centroids, dtype=np.float64))[:, None]
    centroids[...] = np.divide(centroids, lengths, out=previous.copy(), where=lengths > 0)
