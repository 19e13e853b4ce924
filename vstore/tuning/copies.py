"""Tells which of a stored row's nearest rows are copies of it, exact or nearly so.

A row that stands in as a query would find those with no effort, and real queries have none.
"""

from typing import Final

import numpy as np

from vstore.metrics import Metric
from vstore.vectors import Array

# Copies are this many times as near as the next row, in squared distance.
_GAP: Final = 9
# As a share of the squared length, what rounding leaves of the distance between equal rows.
_PRODUCT_NOISE: Final = 1e-6


def _squares(distances: Array, rows: Array, metric: Metric) -> Array:
    """In proportion to squared Euclidean distances; under dot, between rows of one length."""
    if metric != "dot":
        return distances.astype(np.float64) ** (1 if metric == "cosine" else 2)
    own = np.einsum("ij,ij->i", rows, rows, dtype=np.float64)[:, None]
    gaps = np.abs(distances + own)
    return np.where(gaps > _PRODUCT_NOISE * own, gaps, 0)


def copies_among(distances: Array, rows: Array, metric: Metric) -> Array:
    """A mask over the distances from each of the rows to its nearest others."""
    squares = _squares(distances, rows, metric)
    farthest = np.maximum.accumulate(squares, axis=1)
    is_last = farthest == 0
    is_last[:, :-1] |= squares[:, 1:] > _GAP * farthest[:, :-1]
    return np.logical_or.accumulate(is_last[:, ::-1], axis=1)[:, ::-1]
