"""The TexMex formats. Each row is a little-endian int32 dimension, then that many components."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Final

import numpy as np

from vstore.errors import InvalidInputError
from vstore.formats.mapping import Matrix, cast_exactly, map_file
from vstore.metrics import MAX_DIM
from vstore.vectors import Array

COMPONENT_TYPES: Final = {".fvecs": "<f4", ".bvecs": "u1", ".ivecs": "<i4"}

_HEADER: Final = np.dtype("<i4")


def map_vecs(path: Path) -> Matrix:
    data = map_file(path)
    if len(data) < _HEADER.itemsize:
        raise InvalidInputError("truncated in the dimension header of row 0")
    dim = int(np.frombuffer(data, _HEADER, 1)[0])
    if not 1 <= dim <= MAX_DIM:
        raise _wrong_header(path, 0, f"1 to {MAX_DIM}", dim)

    record = _record_type(path, dim)
    whole_rows, spare_bytes = divmod(len(data), record.itemsize)
    records = np.frombuffer(data, record, whole_rows)

    def unpack(part: Array, first_row: int) -> Array:
        for row in np.flatnonzero(part["dim"] != dim)[:1]:
            raise _wrong_header(path, first_row + row, f"{dim}, as in row 0", part["dim"][row])
        return part["components"]

    if spare_bytes:
        unpack(records, 0)  # A wrong header is the likelier cause.
        raise InvalidInputError(
            f"truncated, or has trailing bytes: expected {record.itemsize} bytes "
            f"in row {whole_rows}; got {spare_bytes}"
        )
    return Matrix(path, records, 0, unpack)


def write_vecs(path: Path, rows: Array) -> None:
    """Writes a (rows, dim) array in the component type that the suffix names."""
    write_vecs_blocks(path, [rows])


def write_vecs_blocks(path: Path, blocks: Iterable[Array]) -> None:
    done = 0
    with path.open("wb") as file:
        for block in blocks:
            records = np.empty(len(block), _record_type(path, block.shape[1]))
            records["dim"] = block.shape[1]
            records["components"] = cast_exactly(block, COMPONENT_TYPES[path.suffix.lower()], done)
            file.write(records.data)
            done += len(block)


def _record_type(path: Path, dim: int) -> np.dtype[Any]:
    component = COMPONENT_TYPES[path.suffix.lower()]
    return np.dtype([("dim", _HEADER), ("components", component, (dim,))])


def _wrong_header(path: Path, row: int, expected: str, got: int) -> InvalidInputError:
    return InvalidInputError(
        f"row {row}: expected a dimension header of {expected}; got {got} "
        f"(is this really {path.suffix[1:]}?)"
    )
