"""Parquet, through pyarrow. The store's settings travel in the schema's metadata."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

import pyarrow as pa
from pyarrow import parquet

from vstore.errors import InvalidInputError
from vstore.formats import arrow_reading, arrow_writing
from vstore.formats.batches import MAX_DICTS, Batch, Choices, Contents, Settings, Source, batch_rows
from vstore.formats.fields import plan_fields
from vstore.formats.roles import ID, VECTOR

_SETTINGS_KEY: Final = b"vstore"
# Without a buffer, a whole row group is read at once, and one may be the whole file.
_BUFFER_BYTES: Final = 1 << 20
_BATCH_BYTES: Final = 8 << 20


def read_parquet(path: Path, choices: Choices) -> Source:
    with _opened(path) as file:
        saved = (file.schema_arrow.metadata or {}).get(_SETTINGS_KEY)
    return Source(_batches(path, choices), Settings.decode(saved))


def write_parquet(path: Path, contents: Contents) -> None:
    fields = plan_fields(contents.metadata(), exact=True, fits=lambda key, _: key.isprintable())

    def as_table(batch: Batch) -> Any:
        columns = {
            ID: arrow_writing.id_column(batch.ids, contents.text_ids),
            VECTOR: arrow_writing.vector_column(batch.vectors),
            **arrow_writing.metadata_columns(fields, batch.metadata or ()),
        }
        return pa.table(columns, metadata={_SETTINGS_KEY: contents.settings.encode()})

    tables = map(as_table, contents.batches())
    first = next(tables)
    # Vectors seldom repeat or compress, and trying makes both directions slower.
    compression = {ID: "snappy", **dict.fromkeys(fields.names, "snappy")}
    with parquet.ParquetWriter(
        path, first.schema, use_dictionary=fields.names, compression=compression
    ) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with parquet.ParquetFile(
            path, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        ) as file:
            yield file
    except pa.ArrowException as error:
        raise InvalidInputError(f"cannot be read as Parquet: {error}") from error


def _batches(path: Path, choices: Choices) -> Generator[Batch, None, None]:
    with _opened(path) as file:
        schema, total = file.schema_arrow, file.metadata.num_rows
        first = next(file.iter_batches(1)) if total else schema.empty_table()
        first = arrow_reading.with_range_index(first, schema)
        roles = arrow_reading.table_roles(first, choices)
        sample = arrow_reading.table_batch(first, roles)
        dim = sample.vectors.shape[1]
        if dim and not total:
            yield sample
        step = batch_rows(dim, _BATCH_BYTES)
        done = 0
        for part in file.iter_batches(min(step, MAX_DICTS) if roles.metadata else step):
            batch = arrow_reading.table_batch(
                arrow_reading.with_range_index(part, schema, done), roles, done
            )
            done += len(part)
            yield replace(batch, progress=(done, total))
