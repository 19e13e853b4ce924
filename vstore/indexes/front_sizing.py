"""Decides whether `ivf_flat` prunes dimensions, by counting the bytes that trial searches read."""

from typing import Final

import numpy as np

from vstore.clustering.exact import assign_exactly
from vstore.clustering.lloyd import Clustering, label
from vstore.codes.axes import principal_axes
from vstore.kernels.rows import DOT, WIDTH, round_up
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# Outside these, finding the axes would take a larger share of the build than searches gain.
_FEWEST_ROWS, _FEWEST_DIMS, _MOST_DIMS = 16_384, 64, 1536
_AXES_SAMPLE: Final = 4096
_SHARES: Final = (1 / 8, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 2 / 3)
_TRIALS, _TRIAL_ROWS, _K = 16, 512, 10
# The screen's slack, and a limit that starts loose, let in the rows up to this far past it.
_LOOSENESS: Final = 1.06
# In bytes scanned: a row's factors, a byte of a stored vector, and a byte of the axes.
_FACTOR_BYTES, _STORED_BYTES, _AXIS_BYTES = 16, 2, 0.4
_LEAST_GAIN: Final = 1.3


def choose_axes(state: Clustering, probes: int, rng: np.random.Generator) -> Array | None:
    """Orthonormal columns that span the fastest front; None where the whole screen is as fast."""
    rows = state.points.rows
    if (
        rows.metric == DOT
        or len(state.points) < _FEWEST_ROWS
        or not _FEWEST_DIMS <= rows.dim <= _MOST_DIMS
    ):
        return None
    sample = state.residuals(state.points.draw(_AXES_SAMPLE, rng))
    counts = np.array([round_up(round(share * rows.dim), WIDTH) for share in _SHARES])
    axes = np.ascontiguousarray(principal_axes(sample)[: counts[-1]].T)

    members, trials = state.members(), []
    for query in state.points.at(state.points.draw(_TRIALS, rng)).matrix():
        nearest = np.argsort(np.square(state.centroids - query).sum(axis=1))[:probes]
        probed = np.concatenate([members[number] for number in nearest])
        trials.append([len(probed), *_survivors(state, query, probed, axes, counts, rng)])
    scanned, *survivors = np.mean(trials, axis=0)

    fetch = rows.row_bytes * _STORED_BYTES
    whole = scanned * (rows.dim + _FACTOR_BYTES) + _K * fetch
    costs = scanned * (counts + _FACTOR_BYTES) + np.maximum(survivors, _K) * fetch
    costs += _AXIS_BYTES * axes.shape[0] * counts * axes.itemsize
    if costs.min() * _LEAST_GAIN > whole:
        return None
    # Mixed within the front, the axes carry like values, which suits 8-bit codes.
    count = counts[costs.argmin()]
    mixed: Array = axes[:, :count] @ np.linalg.qr(rng.standard_normal((count, count)))[0]
    return mixed.astype(np.float32)


def _survivors(
    state: Clustering,
    query: Array,
    probed: Array,
    axes: Array,
    counts: Array,
    rng: np.random.Generator,
) -> Array:
    """How many of the probed rows each length of front would leave, judged on a sample."""
    measured = Clustering.at(state.points.at(np.sort(probed)), query[None])
    label(measured, assign_exactly, Workers())
    # The query is one of the rows, so the k-th neighbour comes one place later.
    limit = np.sort(measured.distances)[: _K + 1][-1] * _LOOSENESS
    drawn = rng.choice(probed, min(_TRIAL_ROWS, len(probed)), replace=False)
    own, asked = state.residuals(drawn), query - state.centroids[state.labels[drawn]]
    own_fronts, asked_fronts = own @ axes, asked @ axes

    def up_to_counts(fronts: Array) -> Array:
        return np.square(fronts).cumsum(axis=1)[:, counts - 1]

    def tails(whole: Array, fronts: Array) -> Array:
        squares = np.square(whole).sum(axis=1, keepdims=True) - up_to_counts(fronts)
        lengths: Array = np.sqrt(np.maximum(squares, 0))
        return lengths

    gaps = tails(own, own_fronts) - tails(asked, asked_fronts)
    bounds = up_to_counts(own_fronts - asked_fronts) + np.square(gaps)
    left: Array = (bounds <= limit).mean(axis=0) * len(probed)
    return left
