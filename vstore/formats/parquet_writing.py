"""Writes Parquet, through pyarrow. The store's settings travel in the schema's metadata."""

from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, Final

import pyarrow as pa
from pyarrow import parquet

from vstore.formats import arrow_writing
from vstore.formats.batches import (
    BATCH_BYTES,
    Contents,
    Page,
)
from vstore.formats.fields import FieldPlanner, Fields
from vstore.formats.parquet_reading import SETTINGS_KEY
from vstore.formats.roles import ID, VECTOR
from vstore.kernels.workers import Pool

_VALUES_PER_WRITE: Final = 1 << 16


def write_parquet(path: Path, contents: Contents) -> None:
    """The first rows mostly show all the columns, and then the metadata is decoded only once."""
    planner = FieldPlanner(exact=True, fits=lambda key, _: key.isprintable())
    settings = {SETTINGS_KEY: contents.settings.encode()}

    def as_table(page: Page) -> tuple[Fields, Any]:
        fields, metadata = arrow_writing.metadata_columns(planner, page.metadata)
        ids = arrow_writing.id_column(page.id_buffers)
        columns = {ID: ids, VECTOR: arrow_writing.vector_column(page.vectors), **metadata}
        return fields, _without_null_vectors(pa.table(columns, metadata=settings))

    tables = map(as_table, contents.pages())
    guess, first = next(tables)
    fitting = takewhile(lambda laid_out: laid_out[0] == guess, tables)
    _write(path, guess, chain([first], (table for _, table in fitting)))
    if planner.plan() != guess:
        fields = planner.plan(contents.metadata())
        _write(path, fields, (as_table(page)[1] for page in contents.pages()))


def _without_null_vectors(table: Any) -> Any:
    """Saying so in the schema spares the writer and each reader a look at every value."""
    kind = table.schema.field(VECTOR).type
    kind = pa.list_(kind.value_field.with_nullable(False), kind.list_size)
    field, vectors = pa.field(VECTOR, kind, nullable=False), table[VECTOR].chunk(0).view(kind)
    return table.set_column(table.schema.get_field_index(VECTOR), field, vectors)


def _write(path: Path, fields: Fields, tables: Iterable[Any]) -> None:
    groups = _row_groups(tables)
    first, small = next(groups), [ID, *fields.names]
    # Vectors seldom compress, and trying makes both directions slower. Nor do dictionaries repay
    # their time, as each short row group starts a new one.
    options = {
        "use_dictionary": False,
        "compression": dict.fromkeys(small, "snappy"),
        "write_statistics": small,
        "write_batch_size": _VALUES_PER_WRITE,
    }
    with (
        parquet.ParquetWriter(path, first.schema, **options) as writer,
        Pool(1, "vstore-writer") as behind,
    ):
        # Each group is written while the next is made. A short one is the last.
        writing = None
        for group in chain([first], groups):
            if writing:
                writing.result()
            if group.nbytes < BATCH_BYTES:
                writing = None
                writer.write_table(group)
            else:
                writing = behind.submit(writer.write_table, group)
        if writing:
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
