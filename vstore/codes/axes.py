"""The directions along which a sample of rows varies most."""

from typing import Final

import numpy as np

from vstore.kernels.rows import Rows, working_matrix
from vstore.vectors import Array

_SAMPLE_ROWS, _MEDIAN_ROWS = 8192, 128
# Finding the axes takes time by the cube of the sample's shorter side.
_QUICK_SIDE, _LONGEST_SIDE = 1024, 2048
# A row this many times as far from the centre as the median row is left out of the sample.
_OUTLIER: Final = 8
# An axis with less than this share of the first one's variance is lost in float32's rounding.
_LEAST_VARIANCE: Final = 1e-6


def usual_rows(rows: Rows, numbers: Array) -> Array:
    count = _SAMPLE_ROWS if rows.dim <= _LONGEST_SIDE else _LONGEST_SIDE
    sample = working_matrix(rows, numbers[:: 1 + len(numbers) // count])
    centre = np.median(sample[:: 1 + len(sample) // _MEDIAN_ROWS], axis=0)
    spread = np.abs(sample - centre).sum(axis=1)
    usual: Array = sample[spread <= _OUTLIER * np.median(spread)]
    return usual


def principal_axes(sample: Array) -> Array:
    """Orthonormal rows, the most telling first. Few long rows give only the axes that they span."""
    sample = sample / max(np.abs(sample).max(), np.finfo(np.float32).tiny)
    if sample.shape[1] <= max(len(sample), _QUICK_SIDE):
        return np.linalg.eigh(sample.T @ sample)[1].T[::-1]
    variances, weights = np.linalg.eigh(sample @ sample.T)
    kept = np.flatnonzero(variances > _LEAST_VARIANCE * variances[-1])[::-1]
    axes: Array = (weights[:, kept] / np.sqrt(variances[kept])).T @ sample
    return axes
