"""Arrow to rows."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import repeat
from typing import Any, Final
from uuid import UUID

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import types

from vstore.errors import InvalidInputError
from vstore.formats.batches import Batch, Choices, Encoded, Metadata
from vstore.formats.roles import NESTED, Roles, find_roles, rows_of_columns
from vstore.formats.vector_text import as_vector, looks_like_vector, plain_vectors
from vstore.metadata import MAX_METADATA_BYTES
from vstore.vectors import Array

# Fewer rows do not repay an encoder of their own.
_FEWEST_ENCODED: Final = 256

# The cells of some columns, which the table holds only as nulls.
Objects = Mapping[str, list[Any]]


def with_range_index(table: Any, schema: Any, first_row: int = 0) -> Any:
    """pandas saves a named index of evenly spaced ints as a note in the schema, not as a column."""
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *table.schema.names):
            values = index["start"] + index["step"] * np.arange(first_row, first_row + len(table))
            table = table.append_column(str(index["name"]), pa.array(values))
    return table


def table_roles(table: Any, choices: Choices) -> Roles:
    vectors, numbers = set(), set()
    for field, column in zip(table.schema, table.columns, strict=True):
        kind = _storage_type(field.type)
        if _is_number(kind):
            numbers.add(field.name)
        elif (_is_list(kind) and _is_number(kind.value_type)) or (
            _is_text(kind) and len(column) and looks_like_vector(column[0].as_py())
        ):
            vectors.add(field.name)
    return find_roles(table.schema.names, vectors, numbers, choices)


def table_batch(
    table: Any, roles: Roles, first_row: int = 0, objects: Objects | None = None
) -> Batch:
    """`first_row` is the table's place in its file, for messages."""
    if isinstance(roles.vector, str):
        vectors = column_vectors(table[roles.vector], first_row)
    else:
        vectors = np.column_stack([_numbers(table[name], name) for name in roles.vector])
    return Batch(
        vectors,
        None if roles.id is None else column_ids(table[roles.id], first_row),
        table_metadata(table, roles.metadata, objects or {}) if roles.metadata else None,
    )


def column_vectors(column: Any, first_row: int = 0) -> Array:
    """A list column is not copied. Without rows, the dimension is 0 unless the type fixes it."""
    column = _one_chunk(column)
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    _refuse_nulls(column, "a vector", first_row)
    if not _is_list(column.type):
        return _parsed_vectors(column.to_pylist(), first_row)
    if types.is_fixed_size_list(column.type):
        dim = column.type.list_size
    else:
        dim = _common_length(_numbers(column.value_lengths(), "vector"), first_row)
    return _numbers(column.flatten(), "vector").reshape(len(column), dim)


def table_metadata(table: Any, names: Sequence[str], objects: Objects) -> list[Metadata] | Encoded:
    """A null cell gives no key."""
    for field in map(table.schema.field, names):
        _refuse_codes(field)
    columns = {name: objects.get(name) or column_cells(table[name]) for name in names}
    is_flat = all(_is_scalar(table[name].type) and name.casefold() != NESTED for name in names)
    if is_flat and len(table) >= _FEWEST_ENCODED and (encoded := _encoded(columns)):
        return encoded
    return rows_of_columns(columns, len(table))


def _refuse_codes(field: Any) -> None:
    """Such as pandas' periods. Without its library, an extension shows only as a note."""
    noted = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    name = getattr(field.type, "extension_name", noted)
    if name and not name.startswith("arrow.") and types.is_integer(_storage_type(field.type)):
        raise InvalidInputError(
            f"the column {field.name!r} has the type {name}, which holds only codes; "
            "convert it to text or to times"
        )


def _encoded(columns: dict[str, list[Any]]) -> Encoded | None:
    """Columns of scalars, with no dict for a row. None where a closer look is needed."""
    keys = {f"_{number}": key for number, key in enumerate(columns)}
    fields = zip(keys, repeat(Any), repeat(None))
    try:
        row = msgspec.defstruct("Row", fields, rename=keys, omit_defaults=True, gc=False)
    except ValueError:  # A key has a quote or a control character.
        return None
    encode = msgspec.msgpack.Encoder().encode
    rows, empty = list(map(encode, map(row, *columns.values()))), encode(row())
    if max(map(len, rows)) > MAX_METADATA_BYTES:
        return None
    return Encoded([b"" if each == empty else each for each in rows] if empty in rows else rows)


def _parsed_vectors(texts: Sequence[object], first_row: int) -> Array:
    if (matrix := plain_vectors(texts)) is not None:
        return matrix
    vectors: list[Array] = []
    try:
        vectors.extend(map(as_vector, texts))
    except InvalidInputError as error:
        raise InvalidInputError(f"row {first_row + len(vectors)}: {error}") from None
    dim = _common_length(np.array(list(map(len, vectors))), first_row)
    return np.array(vectors).reshape(len(vectors), dim)


def _common_length(lengths: Array, first_row: int) -> int:
    for row in np.flatnonzero(lengths != lengths[:1])[:1]:
        raise InvalidInputError(
            f"row {first_row + row}: expected {lengths[0]} values; got {lengths[row]}"
        )
    return int(lengths[0]) if len(lengths) else 0


def _numbers(column: Any, name: str) -> Array:
    """Nulls become NaN, which the store refuses by row."""
    if types.is_decimal(column.type) or types.is_null(column.type):
        column = column.cast(pa.float64())
    if not _is_number(column.type):
        raise InvalidInputError(f"expected numbers in {name!r}; got the type {column.type}")
    column = _one_chunk(column)
    # `to_numpy` imports pandas, which takes as long as reading a million vectors.
    values: Array = column.to_numpy(False) if column.null_count else np.from_dlpack(column)
    return values


def _one_chunk(column: Any) -> Any:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def column_ids(column: Any, first_row: int = 0) -> Any:
    _refuse_nulls(column, "an id", first_row)
    if types.is_integer(column.type):
        return _numbers(column, "id")
    if _is_number(column.type):
        return column.cast(pa.int64()).to_numpy()  # Refuses a fraction.
    return column_cells(column)


def _refuse_nulls(column: Any, expected: str, first_row: int) -> None:
    if column.null_count:
        row = first_row + column.is_null().to_pylist().index(True)
        raise InvalidInputError(f"row {row}: expected {expected}; got null")


def column_cells(column: Any) -> list[Any]:
    kind = column.type
    if types.is_timestamp(kind):
        column = column.cast(pa.timestamp("us", kind.tz), safe=False)
    if _is_scalar(kind):
        return list(column.to_pylist())
    return list(map(_plain, column.to_pylist(maps_as_pydicts="strict")))


def _plain(value: Any) -> Any:
    """A struct has every field in every row, so a null there gives no key."""
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    return plain_scalar(value)


def plain_scalar(value: Any) -> Any:
    """A time without a zone names no instant, so it is kept as ISO 8601 text."""
    if isinstance(value, date | time) and not (isinstance(value, datetime) and value.tzinfo):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return float(value) if value.as_tuple().exponent else int(value)
    return str(value) if isinstance(value, UUID) else value


def _storage_type(kind: Any) -> Any:
    return getattr(kind, "storage_type", kind)


def _is_number(kind: Any) -> bool:
    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind))


def _is_scalar(kind: Any) -> bool:
    """Whether its cells are metadata as they are."""
    is_number = types.is_integer(kind) or kind in (pa.float32(), pa.float64())
    return is_number or _is_text(kind) or kind in (pa.bool_(), pa.binary(), pa.large_binary())


def _is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _is_list(kind: Any) -> bool:
    return isinstance(
        kind,
        pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType,
    )
