"""How indexes train their lists and codebooks: by the fastest method for the shape."""

from typing import Final

import numpy as np

from vstore.clustering.exact import assign_exactly
from vstore.clustering.hierarchy import FEWEST_CENTROIDS, SPLIT_ITERATIONS, split_hierarchically
from vstore.clustering.lloyd import Clustering, Rules, label, run
from vstore.clustering.points import Assigner, Points
from vstore.codes.product import even_cuts
from vstore.kernels.instructions import TABLE_ENTRIES
from vstore.kernels.rows import round_up, rows_for
from vstore.kernels.scratch import aligned_zeros
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

_POINTS_PER_CENTROID: Final = 80
_FEWEST_POINTS: Final = 16_384
_CODEBOOK_ITERATIONS: Final = 6


def usual_iterations(k: int) -> int:
    """A hierarchical start leaves little for iterations over all the centroids to do."""
    return 3 if k >= FEWEST_CENTROIDS else 8


def usual_sample(k: int) -> int:
    return max(k * _POINTS_PER_CENTROID, _FEWEST_POINTS)


def exact_assigner(workers: Workers) -> Assigner:
    return workers.device.assigner if workers.device else assign_exactly


def partition(
    points: Points, k: int, iterations: int, rng: np.random.Generator, workers: Workers
) -> Clustering:
    """Trains k centroids on a sample, and gives every point its nearest."""
    drawn = points.draw(usual_sample(k), rng)
    sample, rules = points.at(drawn), Rules(assign_exactly, balanced=True)
    if k >= FEWEST_CENTROIDS:
        state = split_hierarchically(sample, k, rules, SPLIT_ITERATIONS, rng, workers)
    else:
        state = Clustering.at_random(sample, k, rng)
    assigner = exact_assigner(workers)
    state = run(state, Rules(assigner, balanced=True), iterations, rng, workers)
    state = state.widened(points, drawn)
    label(state, assigner, workers, "assigning")
    return state


def train_codebook(
    sample: Array, parts: int, entries: int, rng: np.random.Generator, workers: Workers
) -> Array:
    """A codebook as `codes.product` draws it. Spare columns repeat the real entries."""
    count, dim = sample.shape
    codebook = aligned_zeros((dim, round_up(entries, TABLE_ENTRIES)), np.float32)
    cuts, rngs, entries = even_cuts(dim, parts), rng.spawn(parts), min(entries, count)

    def train(part: int, _: int) -> None:
        span = slice(cuts[part], cuts[part + 1])
        vectors = Vectors.of(np.ascontiguousarray(sample[:, span]), "euclidean")
        points = Points(rows_for(vectors), np.arange(count))
        state = Clustering.at_random(points, entries, rngs[part])
        run(state, Rules(assign_exactly), _CODEBOOK_ITERATIONS, rngs[part], Workers())
        codebook[span] = state.centroids[np.arange(codebook.shape[1]) % entries, : vectors.dim].T

    workers.run(train, parts, 1, "training codebooks")
    return codebook
