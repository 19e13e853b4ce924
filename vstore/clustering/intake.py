"""Checks the rows that a caller passes, and presents them as points without a copy in memory."""

import tempfile
from collections.abc import Iterable, Iterator
from typing import Any, Final

import numpy as np

from vstore.clustering.points import Points
from vstore.errors import InvalidInputError
from vstore.kernels.rows import rows_for
from vstore.matrices import as_matrix, checked_blocks
from vstore.storage.spool import spooled
from vstore.vectors import Array, Vectors

_MAX_ROWS: Final = 2**31 - 1
# Kernels read these as they lie. Other rows are converted: beyond this size, into a file.
_READABLE: Final = (np.dtype(np.float32), np.dtype(np.float16))
_MOST_COPIED_BYTES: Final = 2**25
# Wide enough for unit vectors that were stored as float16.
_UNIT_TOLERANCE: Final = 2e-3


def take_points(x: Any, dim: int, spherical: bool, fewest: int) -> tuple[Points, Array]:
    """The points and, if spherical, each one's (1 - |x|^2) / 2: 1 - <x, c> less |x - c|^2 / 2."""
    matrix = as_matrix(x, dim, "x")
    if len(matrix) < fewest:
        raise InvalidInputError(
            f"k must be at most the number of rows, {len(matrix)}; got {fewest}"
        )
    if len(matrix) > _MAX_ROWS:
        raise InvalidInputError(f"x may have {_MAX_ROWS} rows at most; got {len(matrix)}")
    blocks = checked_blocks(matrix, "float32", "euclidean", "x")
    shortfalls = np.empty(len(matrix) if spherical else 0, np.float32)
    if spherical:
        blocks = _of_unit_length(blocks, shortfalls)
    if matrix.dtype in _READABLE and matrix.flags.c_contiguous:
        for _ in blocks:
            pass
    elif matrix.size * np.dtype(np.float32).itemsize <= _MOST_COPIED_BYTES:
        matrix = np.concatenate([np.empty((0, dim), np.float32), *blocks])
    else:
        matrix = spooled(tempfile.gettempdir(), blocks)
    return Points(rows_for(Vectors.of(matrix, "euclidean")), np.arange(len(matrix))), shortfalls


def _of_unit_length(blocks: Iterable[Array], shortfalls: Array) -> Iterator[Array]:
    start = 0
    for block in blocks:
        squares = np.einsum("ij,ij->i", block, block, dtype=np.float64)
        for row in np.flatnonzero(np.abs(np.sqrt(squares) - 1) > _UNIT_TOLERANCE)[:1]:
            raise InvalidInputError(
                f"row {start + row} of x: spherical clustering needs normalised rows, "
                f"of length 1; got {np.sqrt(squares[row]):.6g}"
            )
        shortfalls[start : start + len(block)] = (1 - squares) / 2
        start += len(block)
        yield block
