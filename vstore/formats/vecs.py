"""The TexMex formats. Each row is a little-endian int32 dimension, then that many components."""

from pathlib import Path
from typing import Any, Final

import numpy as np

from vstore.errors import InvalidInputError
from vstore.formats.mapping import map_file
from vstore.metrics import MAX_DIM
from vstore.vectors import Array

COMPONENT_TYPES: Final = {".fvecs": "<f4", ".bvecs": "u1", ".ivecs": "<i4"}

_HEADER: Final = np.dtype("<i4")


def read_vecs(path: Path) -> Array:
    """A strided view of the components, after a check of every row's header."""
    data = map_file(path)
    if len(data) < _HEADER.itemsize:
        raise InvalidInputError(f"{path}: truncated in the dimension header of row 0")
    dim = int(np.frombuffer(data, _HEADER, 1)[0])
    if not 1 <= dim <= MAX_DIM:
        raise _wrong_header(path, 0, f"1 to {MAX_DIM}", dim)

    record = _record_type(path, dim)
    whole_rows, spare_bytes = divmod(len(data), record.itemsize)
    records = np.frombuffer(data, record, whole_rows)
    differs = records["dim"] != dim
    if differs.any():
        row = int(differs.argmax())
        raise _wrong_header(path, row, f"{dim}, as in row 0", int(records["dim"][row]))
    if spare_bytes:
        raise InvalidInputError(
            f"{path}: truncated, or has trailing bytes: expected {record.itemsize} bytes "
            f"in row {whole_rows}; got {spare_bytes}"
        )
    return records["components"]


def write_vecs(path: Path, rows: Array) -> None:
    """Writes a (rows, dim) array, cast to the component type that the suffix names."""
    records = np.empty(len(rows), _record_type(path, rows.shape[1]))
    records["dim"] = rows.shape[1]
    records["components"] = rows
    records.tofile(path)


def _record_type(path: Path, dim: int) -> np.dtype[Any]:
    component = COMPONENT_TYPES[path.suffix.lower()]
    return np.dtype([("dim", _HEADER), ("components", component, (dim,))])


def _wrong_header(path: Path, row: int, expected: str, got: int) -> InvalidInputError:
    return InvalidInputError(
        f"{path}: row {row}: expected a dimension header of {expected}; got {got} "
        f"(is this really {path.suffix[1:]}?)"
    )
