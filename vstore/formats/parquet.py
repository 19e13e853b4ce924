"""Parquet, through pyarrow. The store's settings travel in the schema's metadata."""

from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, Final

import pyarrow as pa
from pyarrow import parquet

from vstore.errors import InvalidInputError
from vstore.formats import arrow_reading, arrow_writing
from vstore.formats.batches import (
    BATCH_BYTES,
    MAX_DICTS,
    Batch,
    Choices,
    Contents,
    Page,
    Settings,
    Source,
    batch_rows,
    read_ahead,
)
from vstore.formats.fields import FieldPlanner, Fields
from vstore.formats.roles import ID, VECTOR, Roles
from vstore.vectors import Array

_SETTINGS_KEY: Final = b"vstore"
# Without a buffer, a whole row group is read at once, and one may be the whole file.
_BUFFER_BYTES: Final = 1 << 20
_VALUES_PER_WRITE: Final = 1 << 16


def read_parquet(path: Path, choices: Choices) -> Source:
    with _opened(path) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        settings = Settings.decode((schema.metadata or {}).get(_SETTINGS_KEY))
        first = next(file.iter_batches(1)) if rows else schema.empty_table()
        first = arrow_reading.with_range_index(first, schema)
        roles = arrow_reading.table_roles(first, choices)
        sample = arrow_reading.table_batch(first, roles)
        batches = read_ahead(_batches(path, roles, sample))
        has_int_ids = roles.id in schema.names and pa.types.is_integer(schema.field(roles.id).type)
        if roles.metadata or not (has_int_ids or roles.id is None):
            return Source(batches, settings)
        return Source(batches, settings, rows, partial(_ids, path, roles) if has_int_ids else None)


def _ids(path: Path, roles: Roles, most: int) -> Iterator[Array]:
    with _opened(path) as file:
        done = 0
        for part in file.iter_batches(most, columns=[roles.id]):
            yield arrow_reading.column_ids(part.column(0), done)
            done += len(part)


def write_parquet(path: Path, contents: Contents) -> None:
    """The first rows mostly show all the columns, and then the metadata is decoded only once."""
    planner = FieldPlanner(exact=True, fits=lambda key, _: key.isprintable())
    pages = iter(contents.pages())
    first = next(pages)
    guess = planner.plan([first.metadata])
    fitting = takewhile(lambda page: planner.plan([page.metadata]) == guess, pages)
    _write(path, contents, guess, chain([first], fitting))
    if planner.plan() != guess:
        _write(path, contents, planner.plan(contents.metadata()), contents.pages())


def _write(path: Path, contents: Contents, fields: Fields, pages: Iterable[Page]) -> None:
    def as_table(page: Page) -> Any:
        columns = {
            ID: arrow_writing.id_column(page.ids, contents.text_ids),
            VECTOR: arrow_writing.vector_column(page.vectors),
            **arrow_writing.metadata_columns(fields, page.metadata),
        }
        return pa.table(columns, metadata={_SETTINGS_KEY: contents.settings.encode()})

    groups = _row_groups(map(as_table, pages))
    first, small = next(groups), [ID, *fields.names]
    # Vectors seldom repeat or compress, and trying makes both directions slower.
    options = {
        "use_dictionary": fields.names,
        "compression": dict.fromkeys(small, "snappy"),
        "write_statistics": small,
        "write_batch_size": _VALUES_PER_WRITE,
    }
    with (
        parquet.ParquetWriter(path, first.schema, **options) as writer,
        ThreadPoolExecutor(1, "vstore-writer") as behind,
    ):
        writing = behind.submit(writer.write_table, first)
        for group in groups:
            writing.result()
            writing = behind.submit(writer.write_table, group)
        writing.result()


def _row_groups(tables: Iterable[Any]) -> Iterator[Any]:
    group = []
    for table in tables:
        group.append(table)
        if sum(member.nbytes for member in group) >= BATCH_BYTES:
            yield pa.concat_tables(group)
            group = []
    if group:
        yield pa.concat_tables(group)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with parquet.ParquetFile(
            path, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        ) as file:
            yield file
    except pa.ArrowException as error:
        raise InvalidInputError(f"cannot be read as Parquet: {error}") from error


def _batches(path: Path, roles: Roles, sample: Batch) -> Generator[Batch, None, None]:
    with _opened(path) as file:
        schema, total, dim = file.schema_arrow, file.metadata.num_rows, sample.vectors.shape[1]
        if dim and not total:
            yield sample
        done = 0
        for part in file.iter_batches(min(batch_rows(dim), MAX_DICTS)):
            table = arrow_reading.with_range_index(part, schema, done)
            batch = arrow_reading.table_batch(table, roles, done)
            done += len(part)
            yield replace(batch, progress=(done, total))
