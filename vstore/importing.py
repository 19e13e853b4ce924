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
from typing import Any, Final

import numpy as np
from numpy.typing import DTypeLike

from vstore import formats
from vstore.api.folders import check_folder
from vstore.api.ids import check_distinct_ids, check_id
from vstore.api.rows import check_metadata, check_vectors
from vstore.engine import edits, numbering
from vstore.engine.changes import Change, Ids
from vstore.engine.draft import Draft
from vstore.errors import DuplicateIdError, InvalidInputError, StoreNotFoundError
from vstore.formats.batches import Batch, Choices, Source
from vstore.formats.faults import up_to_fault
from vstore.matrices import as_matrix, checked_blocks
from vstore.progress import ProgressOption, check_progress
from vstore.storage.staging import publish, staging_folder
from vstore.store import Store
from vstore.store import open as open_store
from vstore.vectors import Array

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
    choices = Choices(id_column, vector_column, decimal, sure_ids=replace)
    job = _Import(formats.check_file(file), choices, first_id, replace, check_progress(progress))
    imported = None
    try:
        store = open_store(path, metric=metric, dtype=dtype)
    except StoreNotFoundError:
        imported = job.create(Path(check_folder(path)), metric, dtype)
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
            with formats.naming(self.file):
                first = next(source.batches, None)
                if first is None:
                    raise InvalidInputError("it has no rows, so a new store's dimension is unknown")
            saved, dim = source.settings, first.vectors.shape[1]
            batches = itertools.chain(iter([first]), source.batches)
            del first  # Its memory is free once it is written.
            with staging_folder(folder) as staging:
                metric, dtype = metric or saved.metric, dtype or saved.dtype
                with open_store(staging, dim=dim, metric=metric, dtype=dtype) as store:
                    imported = self._add(store, source, batches)
                    if saved.attrs:
                        store.attrs.update(saved.attrs)
                return imported if publish(staging, folder) else None

    def extend(self, store: Store) -> Imported:
        with self._source(with_changes(self.choices, text_ids=has_text_ids(store))) as source:
            return self._add(store, source, source.batches)

    @contextmanager
    def _source(self, choices: Choices) -> Iterator[Source]:
        with formats.naming(self.file):
            source = formats.open_source(self.file, choices)
        with closing(source.batches):
            yield source

    def _add(self, store: Store, source: Source, batches: Iterable[Batch]) -> Imported:
        with store._writing() as draft, formats.naming(self.file):
            if source.bare_rows is None:
                start, rows = self._add_batches(store, draft, batches)
            else:
                rows, start = source.bare_rows, self._first_id(store, source.bare_ids)
                most = numbering.PIECE_ROWS
                runs = source.bare_ids(most) if source.bare_ids else _runs(start or 0, rows, most)
                self._add_bare(draft, runs, _Blocks(self._blocks(store, batches, rows)))
        return Imported(rows, None if start is None else range(start, start + rows))

    def _add_batches(
        self, store: Store, draft: Draft, batches: Iterable[Batch]
    ) -> tuple[int | None, int]:
        """Returns the first id that it gave, if any, and the number of rows."""
        start, rows = None, 0
        for run in _long_runs(batches):
            with draft.loading():
                for place, batch in run:
                    if not place:
                        start = self._first_id(store, batch.ids)
                    rows += len(batch.vectors)
                    ids = batch.ids if start is None else _numbered(start + place, rows - place)
                    self._add_batch(store, draft, with_changes(batch, ids=ids), place)
                    self._report(batch)
        return start if rows else None, rows

    def _add_batch(self, store: Store, draft: Draft, batch: Batch, first_row: int) -> None:
        def add(_: object, ids: Any, vectors: Array, metadata: Any) -> None:
            with _locating(first_row, batch.lines):
                checked = check_distinct_ids(ids)
                blocks = check_vectors(vectors, len(checked), store.dim, store.dtype, store.metric)
                self._insert(draft, checked, blocks, check_metadata(metadata, len(checked)))

        places = batch.lines or range(first_row, first_row + len(batch.vectors))
        list(up_to_fault(add, places, batch.ids, batch.vectors, batch.metadata))

    def _add_bare(self, draft: Draft, runs: Iterable[Array], blocks: "_Blocks") -> None:
        """A few long writes are far quicker than one a batch."""
        rows = 0
        for ids in runs:
            with _locating(rows, None, DuplicateIdError):
                self._insert(draft, check_distinct_ids(ids), blocks.take(len(ids)), [])
            rows += len(ids)
        blocks.finish()

    def _insert(
        self, draft: Draft, ids: Ids, vectors: Iterable[Array], metadata: Iterable[bytes]
    ) -> None:
        if self.replace:  # Only rows from before the import: a repeat in the file is an error.
            rows = draft.snapshot.rows_of(ids)
            draft.apply(Change(deleted=rows[(rows >= 0) & (rows < draft.base.rows)]))
        edits.insert(draft, ids, vectors, metadata, replace=False)

    def _blocks(self, store: Store, batches: Iterable[Batch], rows: int) -> Iterator[Array]:
        place = 0
        for batch in batches:
            with _locating(place, None):
                matrix = as_matrix(batch.vectors, store.dim, "vectors")
                yield from checked_blocks(matrix, store.dtype, store.metric, "vectors")
            place += len(matrix)
            self._report(batch)
        if place != rows:
            raise InvalidInputError(f"expected {rows} rows, as the file says; got {place}")

    def _first_id(self, store: Store, ids: object) -> int | None:
        """None if the file has ids of its own."""
        if ids is None:
            return _next_id(store) if self.first_id is None else int(self.first_id)
        if self.first_id is not None:
            raise InvalidInputError("first_id is for a file without ids; this one has them")
        return None

    def _report(self, batch: Batch) -> None:
        if self.progress:
            self.progress("importing", *batch.progress)


class _Blocks:
    """Cuts a stream of blocks into writes. The stream raises if it has too few rows or too many."""

    def __init__(self, blocks: Iterator[Array]) -> None:
        self._blocks = blocks
        self._rest: Array = np.empty(0)

    def take(self, rows: int) -> Iterator[Array]:
        while rows:
            block = self._rest if len(self._rest) else next(self._blocks)
            piece, self._rest = block[:rows], block[rows:]
            rows -= len(piece)
            yield piece

    def finish(self) -> None:
        for _ in self._blocks:
            pass


def _long_runs(batches: Iterable[Batch]) -> Iterator[Iterator[tuple[int, Batch]]]:
    """Of about `PIECE_ROWS` rows. Each batch comes with its place in the file."""

    def placed() -> Iterator[tuple[int, Batch]]:
        place = 0
        for batch in batches:
            yield place, batch
            place += len(batch.vectors)

    runs = itertools.groupby(placed(), lambda pair: pair[0] // numbering.PIECE_ROWS)
    return (run for _, run in runs)


def _runs(start: int, rows: int, most: int) -> Iterator[Array]:
    check_id(start + max(rows - 1, 0))
    return (_numbered(start + done, min(most, rows - done)) for done in range(0, rows, most))


def _numbered(start: int, rows: int) -> Array:
    check_id(start + max(rows - 1, 0))
    return np.arange(rows) + start


def has_text_ids(store: Store) -> bool:
    return store._current().has_names


def _next_id(store: Store) -> int:
    """The row count, unless deletions or chosen ids have left a higher id in use."""
    if has_text_ids(store):
        raise InvalidInputError(
            "the store's ids are text, and the file has none; "
            "name their column with id_column (--id-column)"
        )
    with store.snapshot() as view:
        higher = view.scan({"$id": {"$gte": len(view)}})
        return max((int(record.id) + 1 for record in higher), default=len(view))


@contextmanager
def _locating(
    first_row: int, lines: Sequence[int] | None, kind: type[InvalidInputError] = InvalidInputError
) -> Iterator[None]:
    """Makes a write's message name the row's place in the file."""

    def in_file(match: re.Match[str]) -> str:
        row = int(match[1] or match[2])
        return f"row {first_row + row}" if lines is None else f"line {lines[row]}"

    try:
        yield
    except kind as error:
        advice = ", in the file or the store; replace (--replace) replaces stored rows"
        message, places = _ROW_IN_BATCH.subn(in_file, str(error))
        if lines and not places:  # The first row is at fault as much as any.
            message = f"line {lines[0]}: {message}"
        raise type(error)(message.replace("; upsert replaces rows", advice)) from None
