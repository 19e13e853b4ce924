"""The array that a search fills: int64, shaped (2, hits), or (queries, 2, hits) for a batch.

found[0]   each hit's value in the id column
found[1]   the row number in the low half, the float32 distance in the high half
"""

import numpy as np

from vstore.vectors import Array


def ids_of(found: Array) -> Array:
    return found[..., 0, :]


def rows_of(found: Array) -> Array:
    return found[..., 1, :].astype(np.int32)


def nearest_distance(found: Array) -> float:
    """Of one query with a hit. Several times as quick as `distances_of`."""
    return float(found[1, :1].view(np.float32).item(1))


def distances_of(found: Array) -> Array:
    return (found[..., 1, :] >> 32).astype(np.int32).view(np.float32)
