"""NumPy's .npy files. Only the header is parsed, so nothing is ever unpickled."""

import math
import mmap
from pathlib import Path
from tokenize import TokenError
from typing import Any, Final

import numpy as np
from numpy.lib import format as npy

from vstore.errors import InvalidInputError
from vstore.formats.batches import Contents
from vstore.formats.mapping import Matrix, check_size, map_file

_REAL_KINDS: Final = "biuf"


def map_npy(path: Path) -> Matrix:
    """A one-dimensional array is one row."""
    data = map_file(path)
    shape, column_major, dtype = _read_header(data)
    if dtype.kind not in _REAL_KINDS:
        raise InvalidInputError(f"expected an array of real numbers; got dtype {dtype}")
    if len(shape) not in (1, 2) or min(shape) < 0 or shape[-1] == 0:
        raise InvalidInputError(f"expected the shape (rows, dim); got {shape}")
    check_size(len(data) - data.tell(), shape, dtype.itemsize, by_rows=not column_major)
    values = np.frombuffer(data, dtype, math.prod(shape), data.tell())
    rows = np.atleast_2d(values.reshape(shape, order="F" if column_major else "C"))
    return Matrix(path, rows, data.tell())


def write_npy(path: Path, contents: Contents) -> None:
    dtype, shape = np.dtype(contents.settings.dtype), (contents.rows, contents.dim)
    with path.open("wb") as file:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        npy.write_array_header_1_0(file, header)
        file.writelines(vectors.ravel().view(np.uint8).data for vectors in contents.vectors())


def _read_header(data: mmap.mmap) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        major_version, _ = npy.read_magic(data)
        read = npy.read_array_header_1_0 if major_version == 1 else npy.read_array_header_2_0
        return read(data)
    except (ValueError, SyntaxError, TypeError, TokenError) as error:
        raise InvalidInputError(f"expected a .npy header: {error}") from error
