"""Adds the rows of a file to a store, in one transaction."""

import itertools
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from dataclasses import replace as with_changes
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import DTypeLike

from vstore import formats
from vstore.api.ids import check_id
from vstore.api.writing import Transaction
from vstore.errors import DuplicateIdError, InvalidInputError, StoreNotFoundError
from vstore.exporting import check_file, has_text_ids
from vstore.formats.batches import Batch, Choices, Source
from vstore.progress import ProgressOption, check_progress
from vstore.storage.staging import publish, staging_folder
from vstore.store import Store
from vstore.store import open as open_store

_logger = logging.getLogger(__name__)

# How a write names a row, which it counts from the start of its batch.
_ROW_IN_BATCH: Final = re.compile(r"^row (\d+)(?: of vectors)?(?=:)|row (\d+) of this write")


@dataclass(frozen=True)
class Imported:
    rows: int
    # The ids that the rows were given, if the file had none.
    numbered: range | None


def import_file(
    path: str | os.PathLike[str],
    file: str | os.PathLike[str],
    *,
    metric: str | None = None,
    dtype: DTypeLike | None = None,
    id_column: str | None = None,
    vector_column: str | Sequence[str] | None = None,
    decimal: str | None = None,
    first_id: int | None = None,
    replace: bool = False,
    progress: ProgressOption = None,
) -> Imported:
    """Adds every row of a file to the store at `path`, or none, and creates the store if need be.

    The columns of the id and the vector, and a CSV file's `decimal` mark, are found unless given.
    Rows without ids are numbered from `first_id`, by default after every id in the store. An id
    that the store has already is an error, unless `replace` is set.
    """
    if decimal not in (None, ".", ","):
        raise InvalidInputError(f"decimal must be '.' or ','; got {decimal!r}")
    if first_id is not None and not isinstance(check_id(first_id), int):
        raise InvalidInputError(f"first_id must be an int; got {first_id!r}")
    choices = Choices(id_column, vector_column, decimal)
    job = _Import(check_file(file), choices, first_id, replace, check_progress(progress))
    imported = None
    try:
        store = open_store(path, metric=metric, dtype=dtype)
    except StoreNotFoundError:
        imported = job.create(Path(os.fsdecode(path)).resolve(), metric, dtype)
        store = open_store(path, metric=metric, dtype=dtype)
    with store:
        imported = imported or job.extend(store)
    _logger.info("imported %d rows from %s", imported.rows, file)
    return imported


@dataclass(frozen=True)
class _Import:
    file: Path
    choices: Choices
    first_id: int | None
    replace: bool
    progress: Callable[[str, int, int], None] | None

    def create(self, folder: Path, metric: str | None, dtype: DTypeLike | None) -> Imported | None:
        """None if another process has created the store meanwhile."""
        with self._source(self.choices) as source:
            batches = source.batches
            with formats.naming(self.file):
                first = next(batches, None)
                if first is None:
                    raise InvalidInputError("it has no rows, so a new store's dimension is unknown")
            saved = source.settings
            with staging_folder(folder) as staging:
                with open_store(
                    staging,
                    dim=first.vectors.shape[1],
                    metric=metric or saved.metric,
                    dtype=dtype or saved.dtype,
                ) as store:
                    with store.transaction() as txn, formats.naming(self.file):
                        imported = self._add(store, txn, itertools.chain([first], batches))
                    if saved.attrs:
                        store.attrs.update(saved.attrs)
                return imported if publish(staging, folder) else None

    def extend(self, store: Store) -> Imported:
        choices = with_changes(self.choices, text_ids=has_text_ids(store))
        with store.transaction() as txn:
            if self.replace:
                # Deleting first, where an upsert would do, keeps a repeat in the file an error.
                with self._source(choices) as source, formats.naming(self.file):
                    self._each(store, source.batches, "replacing", txn.delete)
            with self._source(choices) as source, formats.naming(self.file):
                return self._add(store, txn, source.batches)

    @contextmanager
    def _source(self, choices: Choices) -> Iterator[Source]:
        with formats.naming(self.file):
            source = formats.open_source(self.file, choices)
        with closing(source.batches):
            yield source

    def _add(self, store: Store, txn: Transaction, batches: Iterable[Batch]) -> Imported:
        return self._each(store, batches, "importing", txn.add, whole_rows=True)

    def _each(
        self,
        store: Store,
        batches: Iterable[Batch],
        phase: str,
        write: Callable[..., object],
        whole_rows: bool = False,
    ) -> Imported:
        rows, start = 0, None
        for batch in batches:
            ids = batch.ids
            if ids is None:
                if start is None:
                    start = _next_id(store) if self.first_id is None else int(self.first_id)
                ids = _numbered(start + rows, len(batch.vectors))
            elif self.first_id is not None:
                raise InvalidInputError("first_id is for a file without ids; this one has them")
            try:
                write(ids, *((batch.vectors, batch.metadata) if whole_rows else ()))
            except InvalidInputError as error:
                raise _relocated(error, rows, batch.lines) from None
            rows += len(batch.vectors)
            if self.progress:
                self.progress(phase, *batch.progress)
        return Imported(rows, None if start is None else range(start, start + rows))


def _numbered(start: int, rows: int) -> object:
    check_id(start + max(rows - 1, 0))
    return np.arange(rows) + start


def _next_id(store: Store) -> int:
    """The row count, unless deletions or chosen ids have left a higher id in use."""
    with store.snapshot() as view:
        if has_text_ids(view):
            raise InvalidInputError(
                "the store's ids are text, and the file has none; "
                "name their column with id_column (--id-column)"
            )
        higher = view.scan({"$id": {"$gte": len(view)}})
        return max((int(record.id) + 1 for record in higher), default=len(view))


def _relocated(
    error: InvalidInputError, first_row: int, lines: Sequence[int] | None
) -> InvalidInputError:
    def in_file(match: re.Match[str]) -> str:
        row = int(match[1] or match[2])
        return f"row {first_row + row}" if lines is None else f"line {lines[row]}"

    message = _ROW_IN_BATCH.sub(in_file, str(error))
    if isinstance(error, DuplicateIdError):
        message = message.replace(
            "; upsert replaces rows",
            ", in the file or the store; replace (--replace) replaces rows",
        )
    return type(error)(message)
