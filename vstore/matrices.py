"""Checks the vectors and queries that a caller passes."""

import struct
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from vstore.errors import InvalidInputError
from vstore.metrics import MAX_MAGNITUDE, Metric
from vstore.vectors import Array

# Large enough that most of a block is written without a copy, small enough to stay in cache.
_BLOCK_BYTES = 4 << 20
_LIMITS = {"float32": MAX_MAGNITUDE, "float16": float(np.finfo(np.float16).max)}


def as_matrix(value: Any, dim: int, name: str) -> Array:
    """Rows of real numbers, in the caller's own dtype and memory. One vector makes one row."""
    if type(value) is list and value and (matrix := _from_floats(value, dim)) is not None:
        return matrix
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and np.any(value.mask):
        raise InvalidInputError(f"{name} must have no masked values; fill them or drop their rows")
    try:
        array = np.asarray(value.detach() if hasattr(value, "detach") else value)
        if array.dtype == object:
            array = _from_objects(array)
    except (ValueError, TypeError, OverflowError, RuntimeError) as error:
        _refuse_ragged(value, dim, name, error)
    if array.dtype.kind not in "biuf":
        raise InvalidInputError(f"{name} must hold real numbers; got the dtype {array.dtype}")
    if array.shape in ((dim,), (0,)):
        return array.reshape(-1, dim)
    if array.ndim != 2 or array.shape[1] != dim:
        raise InvalidInputError(
            f"{name} must have the shape ({dim},) or (rows, {dim}); got {array.shape}"
        )
    return array


def as_queries(value: Any, dim: int, name: str = "queries") -> Array:
    """Contiguous float32 rows. The search kernel checks their values."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(as_matrix(value, dim, name), np.float32)


def as_query(value: Any, dim: int) -> Array:
    queries = as_queries(value, dim, "the query")
    if len(queries) != 1:
        raise InvalidInputError(
            f"search takes one query of shape ({dim},); got {len(queries)}. Use search_many"
        )
    query: Array = queries[0]
    return query


def checked_blocks(matrix: Array, dtype: str, metric: Metric, name: str) -> Iterator[Array]:
    """The matrix in contiguous blocks of `dtype`, each checked when it is reached."""
    limit = _LIMITS[dtype]
    step = max(1, _BLOCK_BYTES // (matrix.shape[1] * np.dtype(dtype).itemsize))
    for start in range(0, len(matrix), step):
        source = matrix[start : start + step]
        if source.itemsize <= 2:  # NumPy compares float32 far faster than float16.
            source = source.astype(np.float32)
        # Written so that NaN fails too.
        if not (float(source.min()) >= -limit and float(source.max()) <= limit):
            row, column = np.argwhere(~(np.abs(source.astype(np.longdouble)) <= limit))[0]
            raise InvalidInputError(
                f"row {start + row} of {name}: expected finite values of magnitude {limit:g} "
                f"at most; got {source[row, column]} in column {column}"
            )
        block = np.ascontiguousarray(source, dtype)
        if metric == "cosine":
            _refuse_zero_rows(block, start, name)
        yield block


def _refuse_zero_rows(block: Array, start: int, name: str) -> None:
    suspects = np.flatnonzero(block[:, 0] == 0)
    if len(suspects) and not (nonzero := block[suspects].any(axis=1)).all():
        raise InvalidInputError(
            f"row {start + suspects[nonzero.argmin()]} of {name}: "
            "the cosine metric needs a direction; got a zero vector"
        )


def _from_floats(value: list[Any], dim: int) -> Array | None:
    """Lists, as embedding services give them, four times as fast as NumPy reads them.

    None where a closer look is needed.
    """
    rows = value if type(value[0]) is list else [value]
    if len(rows[0]) != dim or type(rows[0][0]) is not float or set(map(type, rows)) != {list}:
        return None
    matrix, pack_into = np.empty((len(rows), dim)), struct.Struct(f"{dim}d").pack_into
    data, step = matrix.data, matrix.strides[0]
    try:
        for number, row in enumerate(rows):
            pack_into(data, number * step, *row)
    except (struct.error, OverflowError):
        return None
    return matrix


def _from_objects(array: Array) -> Array:
    """Such as a data frame's column of arrays."""
    nested = np.array(array.tolist())
    if nested.dtype == object and not any(v is None or isinstance(v, str) for v in nested.flat):
        return nested.astype(np.float64)
    return nested


def _refuse_ragged(value: Any, dim: int, name: str, error: Exception) -> NoReturn:
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        for row, vector in enumerate(value):
            if hasattr(vector, "__len__") and len(vector) != dim:
                raise InvalidInputError(
                    f"row {row} of {name}: expected {dim} values; got {len(vector)}"
                ) from None
    raise InvalidInputError(f"{name} must be an array of real numbers: {error}") from None
