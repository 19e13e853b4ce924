"""Hierarchical k-means: sqrt(k) groups, each split by its size. A pass costs sqrt(k), not k."""

import math
from collections.abc import Callable
from typing import Final

import numpy as np

from vstore.clustering.lloyd import Clustering, Rules, label, run
from vstore.clustering.points import Points
from vstore.codes.lists import grouping_order
from vstore.kernels.scratch import aligned_zeros
from vstore.kernels.workers import Workers
from vstore.vectors import Array

_GROUP_ITERATIONS: Final = 3
SPLIT_ITERATIONS: Final = 5
# The groups are trained on this many points each, at most.
_POINTS_PER_GROUP: Final = 512
# A group with more values than this is split by all threads together, where Ctrl-C can land.
_LARGE_GROUP: Final = 2**25


def _shares(sizes: Array, k: int) -> Array:
    """Deals k centroids out by size: from one a group up to one a point."""
    shares = np.minimum(sizes, 1)
    spare, room = k - shares.sum(), sizes - shares
    marks = np.cumsum(room) * spare // max(room.sum(), 1)
    dealt: Array = shares + np.diff(marks, prepend=0)
    return dealt


def split_hierarchically(
    points: Points,
    k: int,
    rules_for: Callable[[], Rules],
    iterations: int,
    rng: np.random.Generator,
    workers: Workers,
) -> Clustering:
    """k centroids, and each point's label within its own group."""
    count, quiet = round(math.sqrt(k)), Workers(workers.threads)
    drawn = points.draw(count * _POINTS_PER_GROUP, rng)
    groups = Clustering.at_random(points.at(drawn), count, rng)
    groups = run(groups, rules_for(), _GROUP_ITERATIONS, rng, quiet).widened(points, drawn)
    label(groups, rules_for().assigner, workers, "grouping")

    sizes = groups.sizes()
    members = np.split(grouping_order(groups.labels, count), np.cumsum(sizes)[:-1])
    shares = _shares(sizes, k)
    firsts, rngs = np.cumsum(shares) - shares, rng.spawn(count)
    whole = Clustering.at(points, aligned_zeros((k, points.rows.padded_dim), np.float32))

    def split(group: int, workers: Workers) -> None:
        part = Clustering.at_random(points.at(members[group]), shares[group], rngs[group])
        run(part, rules_for(), iterations, rngs[group], workers)
        whole.centroids[firsts[group] : firsts[group] + shares[group]] = part.centroids
        whole.labels[members[group]] = part.labels + firsts[group]

    large = sizes * points.rows.padded_dim > _LARGE_GROUP
    for group in np.flatnonzero(large):
        split(group, quiet)
    others = np.flatnonzero(~large & (sizes > 0))
    workers.run(lambda at, _: split(others[at], Workers()), len(others), 1, "splitting")
    return whole
