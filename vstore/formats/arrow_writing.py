"""Rows to Arrow."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from vstore.formats.batches import IdBuffers
from vstore.formats.fields import FieldPlanner, Fields, Shape
from vstore.formats.scalars import Scalars, read_scalars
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


def id_column(ids: IdBuffers) -> Any:
    if not isinstance(ids, tuple):
        return _numbers(ids)
    text, sizes = ids
    return _strings(text, np.append(0, sizes.cumsum()), pa.large_string()).cast(pa.string())


def vector_column(vectors: Array) -> Any:
    return pa.FixedSizeListArray.from_arrays(_numbers(np.ravel(vectors)), vectors.shape[1])


def metadata_columns(planner: FieldPlanner, rows: Packed) -> tuple[Fields, dict[str, Any]]:
    """Laid out for these rows and all that the planner was given before."""
    if (scalars := read_scalars(rows)) is not None:
        for key, values in scalars.items():
            planner.add(key, values.kind, values.has_none)
        if not (fields := planner.plan()).has_nested:
            return fields, {
                key: _scalar_column(rows, scalars.get(key), _arrow_type(shape))
                for key, shape in fields.shapes.items()
            }
    fields = planner.plan([rows])
    named = zip(fields.names, [*fields.shapes.values(), str], fields.columns(rows), strict=False)
    return fields, {name: _column(cells, shape) for name, shape, cells in named}


def _numbers(values: Array) -> Any:
    """`pa.array` imports pandas, which takes as long as reading a million vectors."""
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(values)])


def _strings(text: bytes | memoryview, bounds: Array, kind: Any) -> Any:
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(text)]
    return pa.Array.from_buffers(kind, len(bounds) - 1, buffers)


def _scalar_column(rows: Packed, values: Scalars | None, kind: Any) -> Any:
    if values is None or values.kind is None:
        return pa.nulls(len(rows), kind)
    if values.kind in (str, bytes):
        # Every other string of these is a value, and the rest are what lies between two.
        bounds = np.empty(2 * len(values.stops), np.int32)
        bounds[::2], bounds[1::2] = values.stops - values.numbers, values.stops
        column = _strings(rows.data, bounds, kind).take(_numbers(np.arange(0, len(bounds), 2)))
    else:
        column = _numbers(values.numbers.view(float) if values.kind is float else values.numbers)
        column = column if column.type == kind else column.cast(kind, safe=False)
    if len(column) == len(rows):
        return column
    order = np.full(len(rows), len(column))
    order[values.places] = np.arange(len(column))
    return pa.concat_arrays([column, pa.nulls(1, kind)]).take(_numbers(order))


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
