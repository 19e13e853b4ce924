"""The settings of a graph's build."""

from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.sizing import meet_neighbours
from vstore.kernels.found import distances_of
from vstore.kernels.rows import COSINE, DOT, EUCLIDEAN, Rows
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# An edge is dropped for another that is nearer to its end by this factor, in squared distance.
_SLACK: Final = 1.1
_SPARE_CANDIDATES: Final = 96
_DENSE_THINNING: Final = 128
_EVERY_LEVEL: Final = 64
_DEGREE, _HIGH_DEGREE = 32, 64
# The higher degree pays from this many rows on, where they have this many dimensions close up.
_MANY_ROWS, _MANY_DIMENSIONS = 20_000, 30
_NEAR: Final = 10


class Linking(NamedTuple):
    width: int  # how many candidates a node has
    new_edges: int  # the most that it chooses
    degree: int  # the most that it keeps, with reverse edges
    slack: float


@dataclass(frozen=True)
class Shape:
    base: Linking
    upper: Linking
    thinning: int
    # Layers above this one only help to build.
    max_level: int
    seed: int
    # Whether the base is linked all at once, from blocked products, and not by insertion.
    dense: bool = False


def inserted_shape(connections: int, width: int, max_level: int, seed: int) -> Shape:
    width = max(width, connections)
    base = Linking(width, connections, 2 * connections, _SLACK)
    return Shape(base, Linking(width, connections, connections, 1.0), connections, max_level, seed)


def usual_degree(rows: Rows, numbers: Array, workers: Workers) -> int:
    """In d dimensions, the count of rows within a radius grows as its d-th power."""
    if len(numbers) < _MANY_ROWS:
        return _DEGREE
    rows = rows._replace(metric=EUCLIDEAN) if rows.metric == DOT else rows
    distances = distances_of(meet_neighbours(rows, numbers, workers)[1]).astype(np.float64)
    radii = np.sqrt(distances) if rows.metric == COSINE else distances
    growth = (radii.shape[1] / _NEAR) ** (1 / _MANY_DIMENSIONS)
    return _HIGH_DEGREE if (radii[:, -1] < growth * radii[:, _NEAR - 1]).mean() > 0.5 else _DEGREE


def dense_shape(degree: int, seed: int) -> Shape:
    base = Linking(_SPARE_CANDIDATES + 2 * degree, min(degree, 16 + degree // 2), degree, _SLACK)
    return Shape(base, base._replace(slack=1.0), _DENSE_THINNING, _EVERY_LEVEL, seed, dense=True)
