"""Labels points against only the centroids near their region, where a sample shows that is enough.

The regions are sqrt(k) clusters of the centroids. Each ranks all the centroids by how little they
prefer another region, and the sample says how far down a ranking the true labels reach.
"""

import math
from typing import Final

import numpy as np
from threadpoolctl import threadpool_limits

from vstore.clustering.exact import assign_exactly
from vstore.clustering.lloyd import Clustering, Rules, label, run
from vstore.clustering.points import UNLABELLED, Assigner, Points
from vstore.codes.centres import middle
from vstore.kernels.rows import rows_for
from vstore.kernels.scratch import take_aligned
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

_FEWEST_CENTROIDS: Final = 1024
_REGION_ITERATIONS: Final = 5
_TRIAL_POINTS: Final = 4096
_COVERED_SHARE: Final = 0.995
# With more of the centroids than this, finding the regions costs what it saves.
_LARGEST_SHARE: Final = 0.5


def label_nearby(
    state: Clustering, assigner: Assigner, rng: np.random.Generator, workers: Workers
) -> None:
    k, quiet = len(state.centroids), Workers(workers.threads)
    if k >= _FEWEST_CENTROIDS and len(state.points) > _TRIAL_POINTS:
        regions, ranks = _rank_by_region(state.centroids, rng, quiet)
        trial = state.points.at(state.points.draw(_TRIAL_POINTS, rng))
        own, true = (_labelled(trial, each, quiet).labels for each in (regions, state.centroids))
        reach = np.quantile(ranks[own, true], _COVERED_SHARE)
        if reach < _LARGEST_SHARE * k:
            members = _labelled(state.points, regions, quiet).members()
            for region, positions in enumerate(members):
                workers.report("assigning", region, len(members))
                _label_among(state, positions, ranks[region] <= reach, assigner, quiet)
            workers.report("assigning", len(members), len(members))
            return
    label(state, assigner, workers, "assigning")


def _labelled(points: Points, centroids: Array, workers: Workers) -> Clustering:
    state = Clustering.at(points, centroids)
    label(state, assign_exactly, workers)
    return state


def _rank_by_region(
    centroids: Array, rng: np.random.Generator, workers: Workers
) -> tuple[Array, Array]:
    """The regions' centres, and each centroid's place in each region's ranking."""
    points = Points(rows_for(Vectors.of(centroids, "euclidean")), np.arange(len(centroids)))
    state = Clustering.at_random(points, round(math.sqrt(len(centroids))), rng)
    regions = run(state, Rules(assign_exactly), _REGION_ITERATIONS, rng, workers).centroids
    origin = middle(regions)
    centred = regions - origin
    # BLAS sums in another order on more threads.
    with threadpool_limits(1):
        scores = np.square(centred).sum(axis=1)[:, None] - 2 * centred @ (centroids - origin).T
    order = np.argsort(scores - scores.min(axis=0), axis=1)
    return regions, np.argsort(order, axis=1)


def _label_among(
    state: Clustering, positions: Array, near: Array, assigner: Assigner, workers: Workers
) -> None:
    """`near` marks the centroids to try, beside the points' last labels."""
    last = state.labels[positions]
    near[last[last != UNLABELLED]] = True
    numbers, places = np.flatnonzero(near), np.cumsum(near, dtype=np.int32) - 1
    hints = np.where(last == UNLABELLED, last, places[last])
    part = Clustering.at(state.points.at(positions), take_aligned(state.centroids, numbers), hints)
    label(part, assigner, workers)
    state.labels[positions], state.distances[positions] = numbers[part.labels], part.distances
