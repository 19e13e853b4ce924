"""The saved postings: immutable parts over consecutive ranges of a metadata column.

A part is derived from the columns alone, so losing one loses no data.
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Final

import numpy as np

from vstore.engine.tables import TABLES, Documents, TableName
from vstore.engine.unchanged import changed_texts
from vstore.errors import CorruptionError
from vstore.filters.postings import Table, merge, with_columns
from vstore.filters.terms import Batch
from vstore.kernels.workers import Workers
from vstore.metadata import Packed
from vstore.storage.arrays import ArrayFile, ArrayFileEntry, write_arrays
from vstore.storage.columns import bounds_of
from vstore.storage.manifest import POSTED_COLUMNS, Manifest, PartEntry
from vstore.storage.spool import parked
from vstore.vectors import Array

if TYPE_CHECKING:
    from vstore.engine.generation import Generation

PART_SUFFIX: Final = ".postings"
# Each part stays over this many times the size of the next, until it is full.
_GROWTH: Final = 2
# Bounds the time and the memory of a merge.
MAX_PART_BYTES = 128 << 20
# So much is decoded at once.
CHUNK_DOCS = 1 << 15
_CHUNK_BYTES: Final = 1 << 20
# The tables of further chunks wait in temporary files until they are merged.
HELD_CHUNKS = 16
# About half of that work holds the GIL, so more threads only contend.
_MOST_THREADS: Final = 3

Tables = Mapping[TableName, Table]


class SavedPart:
    """A mapped part. If its file is lost or damaged, it is made again in memory."""

    def __init__(self, folder: str, source: str, entry: PartEntry) -> None:
        self.source = source
        self.entry = entry
        self.problem: str | None = None
        self._tables: dict[TableName, Table] = {}
        try:
            self._file = ArrayFile(folder, entry.file)
        except CorruptionError as error:
            self.problem = str(error)

    def table(self, name: TableName, filed: "Generation") -> Table:
        """The first call checks all of the table's bytes."""
        if name not in self._tables and self.problem is None:
            try:
                arrays = (self._file.checked(f"{name}.{key}") for key in Table._fields)
                self._tables[name] = Table(*arrays)
            except CorruptionError as error:
                self.problem = str(error)
        if name not in self._tables:
            warnings.warn(
                f"{self.problem}. No rows are lost, but each process must read them again for "
                "its first filter or text search, until the store is repaired",
                RuntimeWarning,
                stacklevel=2,
            )
            _, start, stop, _ = self.entry
            self._tables.update(_derive(filed, self.source, start, stop, Workers()))
        return self._tables[name]


def with_new_parts(filed: "Generation", manifest: Manifest, workers: Workers) -> Manifest:
    """Covers what the columns hold past their last parts. The new files are not yet synced."""
    parts = {source: _extended(filed, source, workers) for source in POSTED_COLUMNS}
    return replace(manifest, parts=parts)


def _extended(filed: "Generation", source: str, workers: Workers) -> list[PartEntry]:
    kept = list(filed.parts[source])
    covered = kept[-1].entry.stop if kept else 0
    total = filed.columns[f"{source}-ends"].int_count
    entries: list[PartEntry] = []
    for start, stop, size in _ranges(filed, source, covered, total, total, MAX_PART_BYTES):
        absorbed: list[SavedPart] = []
        first, merged_size = start, size
        while kept and not entries:
            last = kept[-1].entry
            too_full = last.source_bytes + merged_size > MAX_PART_BYTES
            if too_full or last.stop - last.start > _GROWTH * (stop - first):
                break
            absorbed.insert(0, kept.pop())
            first, merged_size = last.start, merged_size + last.source_bytes
        file = _save(filed, _derive(filed, source, start, stop, workers, absorbed, may_park=True))
        entries.append(PartEntry(file, first, stop, merged_size))
    return [*(part.entry for part in kept), *entries]


def _save(filed: "Generation", tables: Tables) -> ArrayFileEntry:
    arrays = {
        f"{name}.{key}": array
        for name, table in tables.items()
        for key, array in table._asdict().items()
    }
    return write_arrays(filed.folder, PART_SUFFIX, arrays)


def _derive(
    filed: "Generation",
    source: str,
    start: int,
    stop: int,
    workers: Workers,
    before: Sequence[SavedPart] = (),
    may_park: bool = False,
) -> Tables:
    """The tables of a range, merged with those of the parts just before it."""
    chunks = list(_ranges(filed, source, start, stop, CHUNK_DOCS, _CHUNK_BYTES))
    counts = [part.entry.stop - part.entry.start for part in before]
    counts += [end - first for first, end, _ in chunks]
    names = list(TABLES)
    made: dict[tuple[TableName, int], Table] = {}
    tables: dict[TableName, Table] = {}

    def make(number: int, _: int) -> None:
        first, end, size = chunks[number]
        batches = _batches(filed, source, first, end) if size else {}
        for name in names:
            table = TABLES[name](batches.get(name, []), end - first)
            if may_park and number >= HELD_CHUNKS:
                table = Table(*parked(filed.folder, table))
            made[name, number] = table

    def join(number: int, _: int) -> None:
        name = names[number]
        earlier = [part.table(name, filed) for part in before]
        table = merge([*earlier, *(made.pop((name, n)) for n in range(len(chunks)))], counts)
        tables[name] = with_columns(table, sum(counts)) if name == "values" else table

    Workers(min(workers.threads, _MOST_THREADS)).run(make, len(chunks), 1)
    (workers if len(chunks) > 1 else Workers()).run(join, len(names), 1)
    return {name: tables[name] for name in names}


def _ranges(
    filed: "Generation", source: str, start: int, stop: int, most_docs: int, most_bytes: int
) -> Iterator[tuple[int, int, int]]:
    """Cuts a range into pieces, and gives the bytes that are read for each."""
    if start == stop:
        return
    bounds = bounds_of(filed.columns[f"{source}-ends"], start, stop)
    if source == "revisions":
        rows = _rows(filed, source, start, stop)
        starts, stops = _first_spans(filed, rows)
        read = filed.strings["names"].sizes(rows) + stops - starts
        bounds = bounds + np.append(0, read.cumsum())
    elif filed.has_names:
        bounds = bounds + bounds_of(filed.columns["names-ends"], start, stop)
    first = 0
    while first < stop - start:
        end = int(bounds.searchsorted(bounds[first] + most_bytes, "right")) - 1
        if bounds[end] > bounds[first] or end == first:
            end = min(max(end, first + 1), first + most_docs)
        yield start + first, start + end, int(bounds[end] - bounds[first])
        first = end


def _batches(
    filed: "Generation", source: str, start: int, stop: int
) -> dict[TableName, list[Batch]]:
    rows = _rows(filed, source, start, stop)
    bounds = bounds_of(filed.columns[f"{source}-ends"], start, stop)
    ids = list(map(bytes.decode, filed.strings["names"].each(rows))) if filed.has_names else []
    metadata = Packed(filed.columns[source].read(int(bounds[0]), int(bounds[-1])), np.diff(bounds))
    values = words = Documents(metadata, ids).batches()
    if source == "revisions":
        starts, stops = _first_spans(filed, rows)
        firsts = Packed(filed.strings["metadata"].join(starts, stops), stops - starts)
        words = list(changed_texts(metadata, firsts))
    return {"values": values, "words": words}


def _first_spans(filed: "Generation", rows: Array) -> tuple[Array, Array]:
    """Where revised rows' first metadata lies. It only spares work, so a damaged one is empty."""
    starts, stops, sound = filed.strings["metadata"].spans(rows)
    return starts, np.where(sound, stops, starts)


def _rows(filed: "Generation", source: str, start: int, stop: int) -> Array:
    """The row of each entry."""
    if source == "revisions":
        return filed.columns["revised"].ints(start, stop)
    return np.arange(start, stop)
