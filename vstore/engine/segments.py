"""The postings of one snapshot: its saved parts, and one made in memory for the tail.

A part of the `metadata` column speaks for a range of rows, but for those that are `skipped`: dead,
or revised since. A part of `revisions`, and the tail's, name their documents' rows instead.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import compress
from typing import Any, Final
from weakref import WeakKeyDictionary

import numpy as np

from vstore.engine import bitmaps
from vstore.engine.gathering import ids_at
from vstore.engine.generation import Generation
from vstore.engine.parts import SavedPart
from vstore.engine.snapshot import Snapshot
from vstore.engine.tables import TABLES, Documents, TableName
from vstore.filters import Filter
from vstore.filters.fields import Field, Fields
from vstore.filters.matches import NO_DOCS, Match
from vstore.filters.postings import Kind, Table, with_columns
from vstore.filters.resolver import resolve
from vstore.filters.terms import ID_NAME, Batch, name_of, value_table
from vstore.filters.tree import Path
from vstore.metadata import Packed, decode_metadata
from vstore.records import Id
from vstore.vectors import Array

NO_ROW: Final = -1
_REMEMBERED: Final = 32
# Costs, in tests of one decoded row: of the tail's postings, and of making a filter's test.
_TESTS_PER_TABLE: Final = 1000
_TESTS_PER_ROW: Final = 6
_TESTS_PER_FILTER: Final = 10


def remember(cache: dict[Any, Any], key: object, value: object) -> None:
    """Threads may race here, and at worst forget too much."""
    if len(cache) >= _REMEMBERED:
        cache.clear()
    cache[key] = value


class _Memory:
    """What was worked out from one part. It outlives the snapshots that share the part."""

    def __init__(self) -> None:
        self.tables: dict[str, Fields] = {}
        self.fields: dict[Path, Field] = {}
        self.matches: dict[Filter, Match] = {}
        self.text: dict[Any, Any] = {}


_memories: WeakKeyDictionary[SavedPart, _Memory] = WeakKeyDictionary()


class Segment:
    """Documents with their tables. A document's row is `rows[doc]`, or else `first_row + doc`."""

    def __init__(
        self,
        memory: _Memory,
        doc_count: int,
        table: Callable[[TableName], Table],
        int_ids: Callable[[], Array] | None,
        document: Callable[[int], tuple[Id, dict[str, Any]]],
    ) -> None:
        self.memory = memory
        self.doc_count = doc_count
        self.document = document
        self.first_row = 0
        # NO_ROW for a document that no longer counts.
        self.rows: Array | None = None
        self._table = table
        self._int_ids = int_ids

    def fields(self, name: TableName) -> Fields:
        if name not in self.memory.tables:
            self.memory.tables[name] = Fields(self._table(name), self.doc_count)
        return self.memory.tables[name]

    def field(self, path: Path) -> Field:
        field = self.memory.fields.get(path)
        if field is None:
            fields = self.fields("values") if path or not self._int_ids else self._id_fields()
            field = Field(fields, name_of(path))
            remember(self.memory.fields, path, field)
        return field

    def match(self, where: Filter) -> Match:
        match = self.memory.matches.get(where)
        if match is None:
            match = resolve(where.tree, self)
            remember(self.memory.matches, where, match)
        return match

    def matching(self, where: Filter) -> Array:
        """The rows of a segment that lists them, with NO_ROW among them."""
        assert self.rows is not None
        return self.rows.take(self.match(where).docs())

    def _id_fields(self) -> Fields:
        tables, count = self.memory.tables, self.doc_count
        if "ids" not in tables:
            assert self._int_ids
            table = value_table(
                [Batch(ID_NAME, Kind.INT, np.arange(count), self._int_ids())], count
            )
            tables["ids"] = Fields(with_columns(table, count), count)
        return tables["ids"]


def _saved_segment(filed: Generation, part: SavedPart) -> Segment:
    columns, (_, start, stop, _) = filed.columns, part.entry
    is_revision = part.source == "revisions"

    def int_ids() -> Array:
        if is_revision:
            return columns["keys"].ints()[columns["revised"].ints(start, stop)]
        return columns["keys"].ints(start, stop)

    def document(doc: int) -> tuple[Id, dict[str, Any]]:
        row = columns["revised"].int_at(start + doc) if is_revision else start + doc
        encoded = filed.strings[part.source].at(start + doc)
        id = str(filed.name_at(row), "utf-8") if filed.has_names else columns["keys"].int_at(row)
        return id, decode_metadata(encoded)

    memory = _memories.get(part) or _memories.setdefault(part, _Memory())
    ids = None if filed.has_names else int_ids
    segment = Segment(memory, stop - start, lambda name: part.table(name, filed), ids, document)
    segment.first_row = start
    return segment


class _TailDocuments:
    """The live rows that the tail added or revised."""

    def __init__(self, snapshot: Snapshot) -> None:
        tail, filed = snapshot.tail, snapshot.filed
        revised = [row for row in tail.revised if row < filed.rows]
        rows = [*revised, *range(filed.rows, snapshot.rows)]
        encoded: list[Any] = list(map(tail.revised.get, rows, [b""] * len(revised) + tail.metadata))
        ids = ids_at(snapshot, np.array(revised, np.int64))
        ids += map(bytes.decode, tail.names) if snapshot.has_names else tail.keys
        if tail.deleted:
            alive = [row not in tail.deleted for row in rows]
            rows, encoded, ids = (list(compress(each, alive)) for each in (rows, encoded, ids))
        self.rows: list[int] = rows
        self._encoded, self._ids, self._has_names = encoded, ids, snapshot.has_names
        # Postings take as long to make as testing this many rows.
        self._tests_left = _TESTS_PER_TABLE + _TESTS_PER_ROW * len(rows)

    def matching(self, where: Filter) -> Array:
        """Many a snapshot sees only one filter, so the rows are tested until postings repay."""
        self._tests_left -= len(self.rows) + _TESTS_PER_FILTER
        if self._tests_left < 0:
            return self.segment.matching(where)
        passed = map(where.matches, self._ids, self._decoded)
        return np.fromiter(compress(self.rows, passed), np.int32)

    @cached_property
    def _decoded(self) -> list[dict[str, Any]]:
        return list(Packed.of(self._encoded))

    @cached_property
    def segment(self) -> Segment:
        ids, encoded = self._ids, self._encoded
        batches = Documents(Packed.of(encoded), ids if self._has_names else ()).batches()
        segment = Segment(
            _Memory(),
            len(ids),
            lambda name: with_columns(TABLES[name](batches, len(ids)), len(ids)),
            None if self._has_names else lambda: np.array(ids, np.int64),
            lambda doc: (ids[doc], decode_metadata(encoded[doc])),
        )
        segment.rows = np.array(self.rows, np.int32)
        return segment


class _Revisions:
    """What deletions and revisions in the files do to the parts."""

    def __init__(self, filed: Generation) -> None:
        revised, dead = filed.columns["revised"].ints(), filed.deleted()
        self.skipped = bitmaps.with_rows(dead, revised)
        self.skipped_rows = np.flatnonzero(np.unpackbits(self.skipped, bitorder="little"))
        self.rows = np.full(len(revised), NO_ROW, np.int32)
        rows, from_end = np.unique(revised[::-1], return_index=True)
        alive = ~bitmaps.has_rows(dead, rows)
        self.rows[len(revised) - 1 - from_end[alive]] = rows[alive]


_revisions: WeakKeyDictionary[Generation, _Revisions] = WeakKeyDictionary()


class Segments:
    """It does not refer to its snapshot, so that the snapshot can keep it."""

    def __init__(self, snapshot: Snapshot) -> None:
        filed, tail = snapshot.filed, snapshot.tail
        self._filed = _revisions.get(filed) or _revisions.setdefault(filed, _Revisions(filed))
        touched = np.array([r for r in {*tail.deleted, *tail.revised} if r < filed.rows], np.int64)
        self._touched = touched
        # A bitmap of rows.
        self.skipped = bitmaps.with_rows(self._filed.skipped, touched)
        self.kept_share = 1 - len(self._filed.skipped_rows) / max(filed.rows, 1)
        self.ranged = [_saved_segment(filed, part) for part in filed.parts["metadata"]]
        self._revised: list[Segment] = []
        if filed.parts["revisions"]:
            rows, outdated = self._filed.rows, filed.lookups["revised"].find_last(touched)
            if (outdated >= 0).any():
                rows = rows.copy()
                rows[outdated[outdated >= 0]] = NO_ROW
            for part in filed.parts["revisions"]:
                segment = _saved_segment(filed, part)
                segment.rows = rows[part.entry.start : part.entry.stop]
                self._revised.append(segment)
        recent = _TailDocuments(snapshot) if tail.keys or tail.revised else None
        self._recent = [recent] if recent and recent.rows else []
        # How many rows the remembered selections have listed.
        self.rows_listed = 0
        # For other modules: what they have worked out for this snapshot.
        self.memory: dict[Any, Any] = {}

    @property
    def listed(self) -> list[Segment]:
        """The segments that name their documents' rows."""
        return [*(recent.segment for recent in self._recent), *self._revised]

    def listed_rows(self, where: Filter) -> Array:
        """Those that match, ascending."""
        if not (self._recent or self._revised):
            return NO_DOCS
        found = [recent.matching(where) for recent in self._recent]
        rows = np.concatenate(found + [segment.matching(where) for segment in self._revised])
        rows.sort()
        return rows[rows.searchsorted(np.int32(0)) :]

    @cached_property
    def skipped_docs(self) -> list[Array]:
        """The skipped documents of each ranged segment."""
        newly = self._touched[~bitmaps.has_rows(self._filed.skipped, self._touched)]
        earlier, lists = self._filed.skipped_rows, []
        for segment in self.ranged:
            first, stop = segment.first_row, segment.first_row + segment.doc_count
            inside = earlier[slice(*earlier.searchsorted([first, stop]))]
            both = np.concatenate([inside, newly[(newly >= first) & (newly < stop)]])
            lists.append((both - first).astype(np.int32))
        return lists


def segments_of(snapshot: Snapshot) -> Segments:
    if snapshot.segments is None:
        snapshot.segments = Segments(snapshot)
    return snapshot.segments
