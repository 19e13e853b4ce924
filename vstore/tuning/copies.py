"""Tells which of a stored row's nearest rows are copies of it: exact, near or loose.

A row that stands in as a query would find those with little effort, and real queries may have none.
Loose copies, such as the chunks or crops of one source, need not end in a gap. They show as a
crowd: the rows within a radius grow as a power of it, and a crowd is far more than that allows.
"""

from typing import Final

import numpy as np

from vstore.kernels.found import distances_of, rows_of
from vstore.metrics import Metric
from vstore.vectors import Array

# A larger group is a topic, which queries are taken to share.
MOST_COPIES: Final = 100
# The rows from MOST_COPIES on, up to this many, give the power.
NEIGHBOURS: Final = 2 * MOST_COPIES
# Near copies are this many times as near as the next row, in squared distance.
_GAP: Final = 9
# As a share of the squared length, what rounding leaves of the distance between equal rows.
_PRODUCT_NOISE: Final = 1e-6
# In standard errors. Natural rows crowd a little too, so one row's crowd must be beyond doubt,
_CLEAR_CROWD: Final = 15
# unless half of the rows have one of this size. Then any that is unlikely to be chance counts.
_USUAL_CROWD, _LIKELY_CROWD = 3.6, 3
# The cushion covers the flattery of crowds around this share of the rows.
_FEW_CROWDED: Final = 0.1
# A copy is in the crowds of its few sampled fellows. A row in more is a hub, near to any query.
_MOST_CROWDS: Final = 30
# A crowd ends where it has faded to this share of its peak.
_FRINGE: Final = 0.4


def _squares(distances: Array, rows: Array, metric: Metric) -> Array:
    """In proportion to squared Euclidean distances; under dot, between rows of one length."""
    if metric != "dot":
        return distances.astype(np.float64) ** (1 if metric == "cosine" else 2)
    own = np.einsum("ij,ij->i", rows, rows, dtype=np.float64)[:, None]
    gaps = np.abs(distances + own)
    return np.where(gaps > _PRODUCT_NOISE * own, gaps, 0)


def _crowding(radii: Array) -> Array:
    """By how many standard errors the count of rows within each radius exceeds the expected."""
    logs, counts = np.log(np.maximum(radii, np.finfo(float).tiny)), np.arange(1, MOST_COPIES + 1)
    inner, edge = logs[:, :MOST_COPIES], logs[:, MOST_COPIES - 1, None]
    doubling = logs[:, NEIGHBOURS - 1, None] - edge
    # Ties, or a group out there, would make the power seem endless.
    doubling = np.maximum(doubling, np.median(doubling) or np.inf)
    expected = np.log(MOST_COPIES) + np.log(2) * (inner - edge) / doubling
    errors: Array = (np.log(counts) - expected) * np.sqrt(counts)
    return errors


def _in_crowds(radii: Array, neighbours: Array) -> Array:
    """A mask whose last mark in each line ends that row's crowd."""
    crowding = _crowding(radii)
    members, crowds = np.unique(neighbours[crowding > _LIKELY_CROWD], return_counts=True)
    is_hub = np.isin(neighbours, members[crowds > _MOST_CROWDS])
    crowding[np.logical_or.accumulate(is_hub, axis=1)] = 0
    peaks = crowding.max(axis=1, keepdims=True)
    least = _LIKELY_CROWD if np.median(peaks) > _USUAL_CROWD else _CLEAR_CROWD
    are_many = (peaks > least).mean() > _FEW_CROWDED
    is_within: Array = are_many & (crowding > np.clip(_FRINGE * peaks, least, _CLEAR_CROWD))
    return is_within


def copies_among(found: Array, rows: Array, metric: Metric) -> Array:
    """`found` has the nearest others of each of the rows. The mask is over the first few."""
    squares = _squares(distances_of(found[:, :, :NEIGHBOURS]), rows, metric)
    radii = np.maximum.accumulate(squares, axis=1)
    squares, inner = squares[:, :MOST_COPIES], radii[:, :MOST_COPIES]
    is_last = inner == 0
    is_last[:, :-1] |= squares[:, 1:] > _GAP * inner[:, :-1]
    if radii.shape[1] == NEIGHBOURS:
        is_last |= _in_crowds(radii, rows_of(found[:, :, :MOST_COPIES]))
    return np.logical_or.accumulate(is_last[:, ::-1], axis=1)[:, ::-1]
