"""Fits a dense graph's degree and layers to how the rows lie around a few of their own."""

from typing import Final

import numpy as np

from vstore.codes.sizing import meet_neighbours
from vstore.graphs.shapes import THINNING
from vstore.kernels.found import distances_of
from vstore.kernels.rows import COSINE, DOT, EUCLIDEAN, Rows
from vstore.kernels.workers import Workers
from vstore.vectors import Array

_DEGREE, _HIGH_DEGREE = 32, 64
# The higher degree pays from this many rows on, where they have this many dimensions close up.
_MANY_ROWS, _MANY_DIMENSIONS = 20_000, 30
# Nearest neighbours give no edges between islands of rows, so the layers above must lead to each.
_ISLAND_THINNING: Final = 16
# A row is on an island if one doubling of its neighbours covers this share of the way to the
# farthest. The data has islands if the second share of the rows is.
_JUMP_SHARE, _ISLANDERS = 0.4, 0.1
# These ranks, among every row and then among thinner samples, double from one to the next.
_RANKS: Final = np.array([8, 16, 32, 64])
_STRIDES: Final = (1, 16, 256)


def _radii(rows: Rows, numbers: Array, workers: Workers) -> Array:
    rows = rows._replace(metric=EUCLIDEAN) if rows.metric == DOT else rows
    strides = [stride for stride in _STRIDES if len(numbers) > 2 * stride * _RANKS[-1]]
    found = [meet_neighbours(rows, numbers, workers, stride)[1] for stride in strides]
    distances = np.hstack([distances_of(each)[:, _RANKS - 1] for each in found]).astype(np.float64)
    return np.sqrt(distances) if rows.metric == COSINE else distances


def is_hard_to_walk(rows: int, degree: int, thinning: int) -> bool:
    """Whether the survey that gave these settings found crowds or islands."""
    return rows >= _MANY_ROWS and (degree, thinning) != (_DEGREE, THINNING)


def survey(rows: Rows, numbers: Array, workers: Workers) -> tuple[int, int]:
    """The degree and the thinning that suit the numbered rows."""
    if len(numbers) < _MANY_ROWS:
        return _DEGREE, _ISLAND_THINNING
    radii = _radii(rows, numbers, workers)
    # In d dimensions, the count of rows within a radius grows as its d-th power.
    growth = (_RANKS[-1] / _RANKS[0]) ** (1 / _MANY_DIMENSIONS)
    crowded = radii[:, len(_RANKS) - 1] < growth * radii[:, 0]
    jumps = np.diff(radii).max(axis=1) > _JUMP_SHARE * np.ptp(radii, axis=1)
    degree = _HIGH_DEGREE if crowded.mean() > 0.5 else _DEGREE
    return degree, _ISLAND_THINNING if jumps.mean() > _ISLANDERS else THINNING
