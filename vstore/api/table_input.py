"""Takes pandas, Polars and Arrow tables apart for a write."""

from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

import numpy as np

from vstore.errors import InvalidInputError
from vstore.extras import require

VectorColumn = str | Sequence[str] | None


def unpack_tables(
    ids: Any, vectors: Any, metadata: Any, id_column: str | None, vector_column: VectorColumn
) -> tuple[Any, Any, Any]:
    """The arguments of a write, with a table in place of all three, or of one, taken apart."""
    if vectors is not None and (id_column is not None or vector_column is not None):
        raise InvalidInputError("id_column and vector_column go with a table alone; got vectors")
    if vectors is None and (metadata is not None or not _is_table(ids)):
        raise InvalidInputError("a write needs ids and vectors, or one table; got no vectors")
    has_lists = hasattr(getattr(vectors, "type", None), "value_type")
    has_structs = hasattr(getattr(metadata, "type", None), "get_field_index")
    if vectors is not None and not (has_lists or has_structs or _is_table(metadata)):
        return ids, vectors, metadata

    pa = require("pyarrow", "a table in memory")
    from vstore.formats import arrow_reading, batches, roles

    try:
        if vectors is None:
            table, objects = _as_arrow(ids)
            table = arrow_reading.with_range_index(table, table.schema)
            choices = batches.Choices(id_column, vector_column, sure_ids=True)
            found = arrow_reading.table_roles(table, choices)
            if found.id is None:
                raise InvalidInputError("expected a column named id; name another with id_column")
            batch = arrow_reading.table_batch(table, found, objects=objects)
            return batch.ids, batch.vectors if len(table) else [], batch.metadata
        if has_structs:
            metadata = arrow_reading.column_cells(metadata)
        elif _is_table(metadata):
            table, objects = _as_arrow(metadata)
            names = list(filterfalse(roles.is_index_name, table.schema.names))
            roles.require_distinct(names)
            metadata = arrow_reading.table_metadata(table, names, objects) if names else None
        if has_lists:
            vectors = arrow_reading.column_vectors(vectors) if len(vectors) else []
    except InvalidInputError:
        raise
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise InvalidInputError(f"the table cannot be read as Arrow: {error}") from error
    return ids, vectors, metadata


def _as_arrow(table: Any) -> tuple[Any, dict[str, list[Any]]]:
    """A pandas frame's columns of dicts are set aside, or Arrow would give their cells one type."""
    import pyarrow as pa

    objects = {}
    if hasattr(table, "select_dtypes"):
        table = table.copy(deep=False)
        for name, column in list(table.items()):
            if column.dtype == object and any(map(_has_dicts, column.tolist())):
                objects[str(name)] = _plain(column.where(column.notna(), None).tolist())
                table[name] = None
    return pa.table(table), objects


def _has_dicts(cell: object) -> bool:
    return isinstance(cell[0] if type(cell) is list and cell else cell, dict)


def _plain(cells: Any) -> Any:
    """pandas reads the lists within a file's structs as arrays."""
    from vstore.formats.arrow_reading import plain_scalar

    def convert(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: convert(item) for key, item in value.items()}
        if isinstance(value, np.ndarray):
            return convert(value.tolist())
        return list(map(convert, value)) if isinstance(value, list) else plain_scalar(value)

    return convert(cells)


def _is_table(value: object) -> bool:
    """A series of dicts speaks the protocol too, but is a plain sequence."""
    is_column = len(getattr(value, "shape", ())) == 1 or hasattr(value, "chunks")
    return hasattr(value, "__arrow_c_stream__") and not is_column
