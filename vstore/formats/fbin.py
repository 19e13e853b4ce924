"""The formats of DiskANN: a little-endian uint32 row count and dimension, then the rows."""

import struct
from pathlib import Path
from typing import Final

import numpy as np

from vstore.errors import InvalidInputError
from vstore.formats.batches import Contents
from vstore.formats.mapping import Matrix, cast_exactly, check_size, map_file
from vstore.metrics import MAX_DIM

COMPONENT_TYPES: Final = {".fbin": "<f4", ".u8bin": "u1", ".i8bin": "i1"}

_HEADER: Final = struct.Struct("<II")


def map_fbin(path: Path) -> Matrix:
    data, dtype = map_file(path), np.dtype(COMPONENT_TYPES[path.suffix.lower()])
    if len(data) < _HEADER.size:
        raise InvalidInputError("truncated in the header")
    rows, dim = _HEADER.unpack_from(data)
    if not 1 <= dim <= MAX_DIM:
        raise InvalidInputError(
            f"expected a dimension of 1 to {MAX_DIM}; got {dim} (is this really {path.suffix[1:]}?)"
        )
    check_size(len(data) - _HEADER.size, (rows, dim), dtype.itemsize)
    values = np.frombuffer(data, dtype, rows * dim, _HEADER.size)
    return Matrix(path, values.reshape(rows, dim), _HEADER.size)


def write_fbin(path: Path, contents: Contents) -> None:
    done = 0
    with path.open("wb") as file:
        file.write(_HEADER.pack(contents.rows, contents.dim))
        for vectors in contents.vectors():
            file.write(cast_exactly(vectors, COMPONENT_TYPES[path.suffix.lower()], done).data)
            done += len(vectors)
