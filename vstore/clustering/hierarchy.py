"""Hierarchical k-means: sqrt(k) groups, each split by its size. A pass costs sqrt(k), not k."""

import math
from typing import Final

import numpy as np

from vstore.clustering.lloyd import Clustering, IterationStats, Rules, label, run
from vstore.clustering.points import Points
from vstore.kernels.scratch import aligned_zeros
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# With fewer centroids than this, a pass over all of them costs little more than reading the points.
FEWEST_CENTROIDS: Final = 256
_GROUP_ITERATIONS: Final = 8
SPLIT_ITERATIONS: Final = 5
# The groups are trained on this many points each, at most.
_POINTS_PER_GROUP: Final = 384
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
    rules: Rules,
    iterations: int,
    rng: np.random.Generator,
    workers: Workers,
) -> Clustering:
    """k centroids, and each point's label within its own group."""
    count, quiet = round(math.sqrt(k)), Workers(workers.threads)
    drawn = points.draw(count * _POINTS_PER_GROUP, rng)
    groups = Clustering.at_random(points.at(drawn), count, rng)
    groups = run(groups, rules, _GROUP_ITERATIONS, rng, quiet).widened(points, drawn)
    label(groups, rules.assigner, workers, "grouping")

    sizes, members = groups.sizes(), groups.members()
    shares = _shares(sizes, k)
    firsts, rngs = np.cumsum(shares) - shares, rng.spawn(count)
    whole = Clustering.at(points, aligned_zeros((k, points.rows.padded_dim), np.float32))

    histories: list[list[IterationStats]] = [[] for _ in range(count)]

    def split(group: int, workers: Workers) -> None:
        part = Clustering.at_random(points.at(members[group]), shares[group], rngs[group])
        histories[group] = run(part, rules, iterations, rngs[group], workers).history
        whole.centroids[firsts[group] : firsts[group] + shares[group]] = part.centroids
        whole.labels[members[group]] = part.labels + firsts[group]

    large = sizes * points.rows.padded_dim > _LARGE_GROUP
    for group in np.flatnonzero(large).tolist():
        split(group, quiet)
    others = np.flatnonzero(~large & (sizes > 0))
    workers.run(lambda at, _: split(others[at], Workers()), len(others), 1, "splitting")
    whole.history = _summed([history for history in histories if history])
    return whole


def _summed(histories: list[list[IterationStats]]) -> list[IterationStats]:
    """A group that stopped early keeps its last objective."""
    summed = []
    for done in range(max(map(len, histories))):
        running = [history[done] for history in histories if done < len(history)]
        objective = sum(history[: done + 1][-1].obj for history in histories)
        shift, moved = sum(each.shift for each in running), sum(each.nsplit for each in running)
        summed.append(IterationStats(done + 1, objective, shift, moved))
    return summed
