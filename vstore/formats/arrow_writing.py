"""Rows to Arrow."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from vstore.formats.fields import Fields, Shape
from vstore.metadata import Packed
from vstore.vectors import Array

_TYPES = {
    None: pa.null(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    bytes: pa.binary(),
    datetime: pa.timestamp("us", "UTC"),
}


def id_column(ids: Any, text_ids: bool) -> Any:
    return pa.array(ids, pa.string() if text_ids else pa.int64())


def vector_column(vectors: Array) -> Any:
    return pa.FixedSizeListArray.from_arrays(pa.array(np.ravel(vectors)), vectors.shape[1])


def metadata_columns(fields: Fields, rows: Packed) -> dict[str, Any]:
    shapes = [*fields.shapes.values(), str]
    return {
        name: _column(cells, shape)
        for name, shape, cells in zip(fields.names, shapes, fields.columns(rows), strict=False)
    }


def _column(cells: Sequence[Any], shape: Shape) -> Any:
    try:
        return pa.array(cells, _arrow_type(shape))
    except pa.ArrowInvalid:
        if shape is not float:
            raise
        # Arrow itself refuses to round a large int.
        return pa.array([cell if cell is None else float(cell) for cell in cells], pa.float64())


def _arrow_type(shape: Shape) -> Any:
    if isinstance(shape, list):
        return pa.list_(_arrow_type(shape[0]))
    if isinstance(shape, dict):
        return pa.struct({key: _arrow_type(item) for key, item in shape.items()})
    return _TYPES[shape]
