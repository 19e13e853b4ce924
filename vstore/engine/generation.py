"""The rows that have reached the append-only files."""

import os
from collections.abc import Iterator

import numpy as np

from vstore.engine import bitmaps
from vstore.engine.changes import RawId, key_of
from vstore.engine.paging import Pager
from vstore.engine.parts import SavedPart
from vstore.storage.blocks import Extent
from vstore.storage.columns import Column, StringColumn
from vstore.storage.lookup import Lookup
from vstore.storage.manifest import COLUMNS, KEY_COLUMNS, POSTED_COLUMNS, Manifest
from vstore.vectors import Array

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
            for name in ("names", *POSTED_COLUMNS)
        }
        self.name_at = self.strings["names"].at
        self._first_metadata_at = self.strings["metadata"].at
        known = earlier.lookups if earlier else {}
        self.lookups: dict[str, Lookup] = {
            name: Lookup(folder, manifest.lookups.get(name, ()), known.get(name))
            for name in KEY_COLUMNS
        }
        mapped = {part.entry.file.name: part for part in earlier.all_parts()} if earlier else {}
        self.parts: dict[str, list[SavedPart]] = {
            source: [
                mapped.get(entry.file.name) or SavedPart(folder, source, entry)
                for entry in manifest.parts.get(source, ())
            ]
            for source in POSTED_COLUMNS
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

    def revised(self) -> Array:
        return self._bitmap("revised")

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
        keys = self.lookups["keys"]
        if isinstance(raw_id, int):
            return keys.find(raw_id)
        row = keys.find(key := key_of(raw_id))
        while row >= 0 and self.name_at(row) != raw_id:
            row = keys.find(key, before=row)
        return row

    def metadata_at(self, row: int) -> memoryview:
        if self.has_revisions and bitmaps.has_row(self._bitmap("revised"), row):
            return self.strings["revisions"].at(self.lookups["revised"].find(row))
        return self._first_metadata_at(row)

    def last_revisions(self, rows: Array) -> Array:
        """Each row's place among the revisions, or -1."""
        return self.lookups["revised"].find_last(rows.astype(np.int64))
