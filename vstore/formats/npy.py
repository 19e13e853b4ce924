"""NumPy's .npy files. Only the header is parsed, so nothing is ever unpickled."""

import math
import mmap
from pathlib import Path
from tokenize import TokenError
from typing import Any, Final

import numpy as np
from numpy.lib import format as npy

from vstore.errors import InvalidInputError
from vstore.formats.mapping import map_file
from vstore.vectors import Array

_REAL_KINDS: Final = "biuf"


def read_npy(path: Path) -> Array:
    """A (rows, dim) view of the file. A one-dimensional array is one row."""
    data = map_file(path)
    shape, column_major, dtype = _read_header(data, path)
    if dtype.kind not in _REAL_KINDS:
        raise InvalidInputError(f"{path}: expected an array of real numbers; got dtype {dtype}")
    if len(shape) not in (1, 2) or min(shape) < 0 or shape[-1] == 0:
        raise InvalidInputError(f"{path}: expected the shape (rows, dim); got {shape}")

    count = math.prod(shape)
    expected, present = count * dtype.itemsize, len(data) - data.tell()
    if present != expected:
        # Trailing bytes are usually further arrays, saved to one file: none may go unread.
        cause = "has trailing bytes" if present > expected else "truncated"
        if present < expected and not column_major:
            cause += f" in row {present // (shape[-1] * dtype.itemsize)}"
        raise InvalidInputError(
            f"{path}: {cause}: expected {expected} bytes for the shape {shape}; got {present}"
        )
    values = np.frombuffer(data, dtype, count, data.tell())
    return np.atleast_2d(values.reshape(shape, order="F" if column_major else "C"))


def _read_header(data: mmap.mmap, path: Path) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        major_version, _ = npy.read_magic(data)
        read = npy.read_array_header_1_0 if major_version == 1 else npy.read_array_header_2_0
        return read(data)
    except (ValueError, SyntaxError, TypeError, TokenError) as error:
        raise InvalidInputError(f"{path}: expected a .npy header: {error}") from error
