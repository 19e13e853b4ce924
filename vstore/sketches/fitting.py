"""Fits a model and a range to stored rows."""

from collections.abc import Mapping
from typing import Any, Final

import numpy as np

from vstore.codes.axes import usual_rows
from vstore.kernels.rows import Rows, rows_for
from vstore.kernels.workers import Workers
from vstore.sketches import models
from vstore.sketches.levels import Coder, coder_for, value_range
from vstore.sketches.planes import values_of
from vstore.vectors import Array, Vectors

_RANGE_ROWS: Final = 2048


def fit_coder(rows: Rows, numbers: Array, settings: Mapping[str, Any], workers: Workers) -> Coder:
    """`settings` has `method`, `nbits`, `width` and `seed`. There must be a row."""
    method, nbits, width, seed = (settings[name] for name in ("method", "nbits", "width", "seed"))
    sample = np.ascontiguousarray(usual_rows(rows, numbers)[:, : rows.dim])
    make = getattr(models, method)
    if method in ("pca", "hyperplanes"):
        model = make(sample if len(sample) > 1 else sample[[0, 0]], nbits, seed)
    else:
        model = make(rows.dim, nbits, seed, centre=sample.mean(axis=0, dtype=np.float64))
    some = np.arange(0, len(sample), 1 + len(sample) // _RANGE_ROWS)
    sampled = rows_for(Vectors.of(sample, "euclidean"))
    values = values_of(sampled, some, model.planes, Workers(workers.threads))
    return coder_for(model.planes, width, *value_range(values, width))
