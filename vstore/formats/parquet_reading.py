"""Reads Parquet, through pyarrow."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, Final, NamedTuple

import pyarrow as pa
from pyarrow import parquet

from vstore.errors import InvalidInputError
from vstore.formats import arrow_reading
from vstore.formats.batches import (
    MAX_DICTS,
    Batch,
    Choices,
    Settings,
    Source,
    batch_rows,
    read_ahead,
)
from vstore.formats.roles import Roles
from vstore.kernels.workers import available_cores
from vstore.vectors import Array

SETTINGS_KEY: Final = b"vstore"
# Without a buffer, a whole row group is read at once, and one may be the whole file.
_BUFFER_BYTES: Final = 1 << 20
# Bare vectors are read in smaller batches, which pyarrow decodes within the processor's cache.
_BARE_PARTS: Final = 4
_MOST_READERS: Final = 4


def read_parquet(path: Path, choices: Choices) -> Source:
    with _opened(path) as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
        settings = Settings.decode((schema.metadata or {}).get(SETTINGS_KEY))
        first = next(file.iter_batches(1)) if rows else schema.empty_table()
        first = arrow_reading.with_range_index(first, schema)
        roles = arrow_reading.table_roles(first, choices)
        sample = arrow_reading.table_batch(first, roles)
        batches = _batches(path, roles, sample)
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
    """Runs of row groups are dealt out to threads, each of which reads a few batches ahead."""
    dim = sample.vectors.shape[1]
    if roles.metadata:  # Making dicts holds the GIL.
        size, threads, ahead = min(batch_rows(dim), MAX_DICTS), 1, 1
    else:
        size, ahead = max(batch_rows(dim) // _BARE_PARTS, 1), _BARE_PARTS
        threads = min(available_cores(), _MOST_READERS)
    with _opened(path) as file:
        runs = list(_runs(file.metadata, size if threads > 1 else file.metadata.num_rows))
    if dim and not runs:
        yield sample
    with ExitStack() as stack:
        shares = (_read_runs(path, roles, runs[n::threads], size) for n in range(threads))
        readers = [stack.enter_context(closing(read_ahead(share, ahead))) for share in shares]
        for run, reader in zip(runs, cycle(readers)):
            for batch in reader:
                yield batch
                if batch.progress[0] == run.stop:
                    break


class _Run(NamedTuple):
    """Consecutive row groups, and the rows in them."""

    groups: range
    start: int
    stop: int


def _runs(footer: Any, fewest_rows: int) -> Iterator[_Run]:
    first = start = stop = 0
    for end in range(1, footer.num_row_groups + 1):
        stop += footer.row_group(end - 1).num_rows
        if stop > start and (stop - start >= fewest_rows or end == footer.num_row_groups):
            yield _Run(range(first, end), start, stop)
            first, start = end, stop


def _read_runs(
    path: Path, roles: Roles, runs: Sequence[_Run], size: int
) -> Generator[Batch, None, None]:
    with _opened(path) as file:
        schema, total = file.schema_arrow, file.metadata.num_rows
        for groups, start, stop in runs:
            done = start
            for part in file.iter_batches(size, groups):
                table = arrow_reading.with_range_index(part, schema, done)
                batch = arrow_reading.table_batch(table, roles, done)
                done += len(part)
                yield replace(batch, progress=(done, total))
            if done != stop:
                raise InvalidInputError(f"expected {stop} rows, as the file says; got {done}")
