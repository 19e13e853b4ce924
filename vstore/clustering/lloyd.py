"""The Lloyd loop: label every point, move each centroid to its points' mean, and repeat."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Final

import numpy as np

from vstore.clustering.points import UNLABELLED, Assigner, Labelling, Points, add_to_sums
from vstore.codes.lists import grouping_order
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
# The last iterations do not balance, so that the moved centroids settle.
_SETTLING_ITERATIONS: Final = 2
# How far from a large cluster's centroid, towards one of its points, a moved centroid starts.
_NUDGE: Final = 1 / 64


@dataclass(frozen=True)
class IterationStats:
    iteration: int  # from 1
    obj: float  # the objective, before this iteration's update
    shift: float  # the squared distance that the centroids then moved, in all
    nsplit: int  # how many of them were reseeded


@dataclass(eq=False)
class Clustering:
    points: Points
    centroids: Array
    labels: Array
    distances: Array  # squared, as of the last labelling
    history: list[IterationStats] = field(default_factory=list)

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
        wider.labels[positions], wider.history = self.labels, self.history
        return wider

    def residuals(self, positions: Array) -> Array:
        gaps: Array = self.points.at(positions).matrix() - self.centroids[self.labels[positions]]
        return gaps

    def members(self) -> list[Array]:
        """The ascending positions of each cluster's points."""
        order = grouping_order(self.labels, len(self.centroids))
        return np.split(order, np.cumsum(self.sizes())[:-1])

    def sizes(self) -> Array:
        return np.bincount(self.labels, minlength=len(self.centroids))


@dataclass(frozen=True)
class Rules:
    assigner: Assigner
    # Keeps centroids at unit length.
    spherical: bool = False
    # Moves small clusters beside large ones.
    balanced: bool = False
    # Stops once the objective changes by this share, or less.
    early_stop: float = 0
    watch: Callable[[IterationStats], None] = lambda stats: None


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


def run(
    state: Clustering, rules: Rules, iterations: int, rng: np.random.Generator, workers: Workers
) -> Clustering:
    """Runs the loop on `state`, whose labels end one update behind its centroids."""
    if rules.spherical:
        _normalise(state.centroids, state.centroids)
    last = math.nan
    for done in range(iterations):
        workers.report("clustering", done, iterations)
        balancing = rules.balanced and done < iterations - _SETTLING_ITERATIONS
        stats = _iterate(state, rules, rng if balancing else None, workers)
        rules.watch(stats)
        state.history.append(stats)
        if abs(last - stats.obj) <= rules.early_stop * last:
            break
        last = stats.obj
    workers.report("clustering", iterations, iterations)
    return state


def _iterate(
    state: Clustering, rules: Rules, balancing: np.random.Generator | None, workers: Workers
) -> IterationStats:
    previous = state.centroids
    sums = aligned_zeros(previous.shape, np.float64)
    label(state, rules.assigner, workers, sums=sums)
    sizes, centroids = state.sizes(), aligned_copy(previous)
    np.divide(sums, sizes[:, None], out=centroids, where=sizes[:, None] > 0)
    if balancing:
        moved = _balance(state, sizes, centroids, balancing)
    else:
        moved = _reseed(state, sizes, centroids)
    if rules.spherical:
        _normalise(centroids, previous)
    state.centroids = centroids
    objective = state.distances.sum(dtype=np.float64)
    shift = np.square(centroids - previous).sum(dtype=np.float64)
    return IterationStats(len(state.history) + 1, float(objective), float(shift), moved)


def _reseed(state: Clustering, sizes: Array, centroids: Array) -> int:
    """Puts the centroids of empty clusters on the points that lie farthest from their own."""
    empty = np.flatnonzero(sizes == 0)
    if not len(empty):
        return 0
    # One point for each distance, or a point's duplicates would take all the centroids.
    least = np.unique(state.distances)[-len(empty) :][0]
    far = np.flatnonzero((state.distances >= least) & (state.distances > 0))
    chosen = np.sort(far[np.unique(state.distances[far], return_index=True)[1]])
    centroids[empty[: len(chosen)]] = state.points.at(chosen).matrix()
    return len(chosen)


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
