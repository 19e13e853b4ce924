"""The rows that have reached the append-only files, and how more get there."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from vstore.engine import bitmaps
from vstore.engine.changes import Change, RawId, key_of
from vstore.engine.paging import Pager
from vstore.engine.parts import SOURCES, SavedPart, with_new_parts
from vstore.kernels.workers import Workers
from vstore.storage.blocks import Extent
from vstore.storage.columns import Column, ColumnWriter, StringColumn
from vstore.storage.lookup import Lookup
from vstore.storage.manifest import COLUMNS, Manifest
from vstore.vectors import Array

_KEY_COLUMNS = ("keys", "revised")
_BYTES_PER_WRITE = 1 << 22
_ROWS_PER_STEP = 1 << 20


class Generation:
    """Immutable. It shares maps, and what was checked already, with the state before it."""

    def __init__(self, folder: str, manifest: Manifest, earlier: "Generation | None") -> None:
        if earlier and earlier.number != manifest.generation:
            earlier = None
        self.folder = folder
        self.number: int = manifest.generation
        self.pager: Pager = earlier.pager if earlier else Pager()
        self.columns: dict[str, Column] = {}
        for name in COLUMNS:
            extent = manifest.columns.get(name, Extent())
            column = earlier.columns[name] if earlier else None
            if column is None or column.extent != extent:
                path = os.path.join(folder, manifest.column_file(name))
                column = Column(path, extent, column, huge_pages=name == "vectors")
            self.columns[name] = column
        self.strings = {
            name: StringColumn(self.columns[name], self.columns[f"{name}-ends"])
            for name in ("names", *SOURCES)
        }
        self.name_at = self.strings["names"].at
        self._first_metadata_at = self.strings["metadata"].at
        known = earlier.lookups if earlier else {}
        self.lookups: dict[str, Lookup] = {
            name: Lookup(folder, manifest.lookups.get(name, ()), known.get(name))
            for name in _KEY_COLUMNS
        }
        mapped = {part.entry.file.name: part for part in earlier.all_parts()} if earlier else {}
        self.parts: dict[str, list[SavedPart]] = {
            source: [
                mapped.get(entry.file.name) or SavedPart(folder, source, entry)
                for entry in manifest.parts.get(source, ())
            ]
            for source in SOURCES
        }
        self.has_names = manifest.id_kind == "str"
        self.rows = self.columns["keys"].int_count
        self.deleted_count = self.columns["deleted"].int_count
        self.has_revisions = self.columns["revised"].int_count > 0
        # For a column of rows: a bitmap, and how many of the column's entries it holds.
        empty = dict.fromkeys(("deleted", "revised"), (bitmaps.EMPTY, 0))
        self._bitmaps: dict[str, tuple[Array, int]] = dict(earlier._bitmaps if earlier else empty)
        # Likewise, the size of the dead rows' first metadata.
        self._dead_metadata: tuple[int, int] = earlier._dead_metadata if earlier else (0, 0)

    def all_parts(self) -> list[SavedPart]:
        return [part for parts in self.parts.values() for part in parts]

    def deleted(self) -> Array:
        return self._bitmap("deleted")

    def _bitmap(self, name: str) -> Array:
        """Of the rows that a column names."""
        bitmap, known = self._bitmaps[name]
        if known < (count := self.columns[name].int_count):
            for rows in self._rows_from(name, known):
                bitmap = bitmaps.with_rows(bitmap, rows)
            self._bitmaps[name] = bitmap, count
        return bitmap

    def dead_metadata_bytes(self) -> int:
        """From unchecked offsets: it only decides when to compact."""
        size, known = self._dead_metadata
        if known < self.deleted_count:
            ends = self.columns["metadata-ends"].unchecked.view("<i8")
            for rows in self._rows_from("deleted", known):
                size += int((ends[rows] - np.where(rows > 0, ends[rows - 1], 0)).sum())
            self._dead_metadata = size, self.deleted_count
        return size

    def _rows_from(self, name: str, first: int) -> Iterator[Array]:
        for start in range(first, self.columns[name].int_count, _ROWS_PER_STEP):
            yield self.columns[name].ints(start)[:_ROWS_PER_STEP]

    def departed(self) -> Array:
        """For some ids that compaction has dropped: the key, and the row that came after."""
        return self.columns["departed"].ints().reshape(-1, 2)

    def last_row_of(self, raw_id: RawId) -> int:
        """The last row written with this id, dead or alive, or -1."""
        for row in self.lookups["keys"].find(key_of(raw_id)):
            if isinstance(raw_id, int) or self.name_at(row) == raw_id:
                return row
        return -1

    def metadata_at(self, row: int) -> memoryview:
        if self.has_revisions and bitmaps.has_row(self._bitmap("revised"), row):
            for revision in self.lookups["revised"].find(row):
                return self.strings["revisions"].at(revision)
        return self._first_metadata_at(row)

    def last_revisions(self, rows: Array) -> Array:
        """Each row's place among the revisions, or -1."""
        return self.lookups["revised"].find_last(rows.astype(np.int64))


class Appender:
    """Writes changes to a generation's files. They count once the new manifest is committed."""

    def __init__(self, generation: Generation, workers: Workers) -> None:
        self._generation = generation
        self._workers = workers
        self._writers: dict[str, ColumnWriter] = {}
        self._new_keys: dict[str, list[Array]] = {}

    def append(self, change: Change) -> None:
        for block in change.vectors:
            self._write("vectors", block)
        self._write_keys("keys", change.ids.keys)
        self._write_strings("names", change.ids.names)
        if change.metadata:
            self._write_strings("metadata", change.metadata)
        else:
            self._write("metadata-ends", np.full(len(change.ids), self._length("metadata")))
        self._write_keys("revised", np.fromiter(change.revised, np.int64))
        self._write_strings("revisions", list(change.revised.values()))
        self._write("deleted", change.deleted)

    def append_departed(self, pairs: Array) -> None:
        self._write("departed", pairs)

    def finish(self, manifest: Manifest, unsynced: set[str]) -> Manifest:
        """The manifest that lists what was appended. Adds the files written to `unsynced`."""
        extents = {name: writer.close(unsynced) for name, writer in self._writers.items()}
        lookups = dict(manifest.lookups)
        for name, runs in self._new_keys.items():
            lookups[name] = self._generation.lookups[name].write_extended(np.concatenate(runs))
        manifest = replace(manifest, columns={**manifest.columns, **extents}, lookups=lookups)
        grown = Generation(self._generation.folder, manifest, self._generation)
        return with_new_parts(grown, manifest, self._workers)

    def _length(self, column: str) -> int:
        writer = self._writers.get(column)
        return writer.length if writer else self._generation.columns[column].extent.length

    def _write(self, column: str, data: bytes | Array) -> None:
        if len(data):
            if column not in self._writers:
                self._writers[column] = ColumnWriter(self._generation.columns[column])
            self._writers[column].write(data)

    def _write_keys(self, column: str, keys: Array) -> None:
        if len(keys):
            self._write(column, keys)
            self._new_keys.setdefault(column, []).append(keys)

    def _write_strings(self, column: str, strings: Sequence[bytes]) -> None:
        lengths = np.fromiter(map(len, strings), np.int64, len(strings))
        ends = lengths.cumsum()
        self._write(f"{column}-ends", self._length(column) + ends)
        cuts = np.flatnonzero(np.diff(ends // _BYTES_PER_WRITE)) + 1
        for start, stop in pairwise([0, *cuts.tolist(), len(strings)]):
            self._write(column, b"".join(strings[start:stop]))
