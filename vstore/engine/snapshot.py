"""One fixed state of a store: the rows in the files, then those in the tail."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from vstore.engine import bitmaps
from vstore.engine.changes import Ids, RawId, Tail, key_of
from vstore.engine.generation import Generation
from vstore.engine.saved_index import CHECKED_WHOLE_BYTES, SavedIndex
from vstore.errors import InvalidInputError
from vstore.metadata import decode_metadata
from vstore.records import Id, Record
from vstore.storage.journal import Head
from vstore.storage.manifest import IdKind, Manifest
from vstore.vectors import Array, Vectors

if TYPE_CHECKING:
    from vstore.engine.hit_columns import HitColumns
    from vstore.engine.planner import Route
    from vstore.engine.segments import Segments
    from vstore.engine.selection import Selection

# Up to this many ids, a loop beats NumPy's cost per call.
_FEW_IDS = 8


class Snapshot:
    """Immutable but for its caches. Its maps stay valid after their files are removed."""

    def __init__(
        self,
        head: Head,
        manifest: Manifest,
        filed: Generation,
        tail: Tail,
        indexes: dict[str, SavedIndex],
        deltas: dict[str, SavedIndex] | None = None,
        first_row: int = 0,
    ) -> None:
        self.head = head
        self.manifest = manifest
        self.filed = filed
        self.tail = tail
        self.indexes = indexes
        self.deltas = deltas or {}
        # A build sees only the rows from this one on.
        self.first_row = first_row
        self.commit = head.commit
        self.has_names = manifest.id_kind == "str"
        self.dtype = np.dtype(manifest.dtype)
        self.row_bytes = manifest.dim * self.dtype.itemsize
        # Dead rows keep their numbers, so `rows` counts them and `live` does not.
        self.rows = filed.rows + len(tail.keys)
        self.live = self.rows - filed.deleted_count - len(tail.deleted)
        if first_row:
            self.live = self.live_from(first_row)
        # Whether searches check just the vectors of their hits, and not the whole column first.
        self.checks_hits = filed.columns["vectors"].extent.length > CHECKED_WHOLE_BYTES
        # Caches: recent searches' plans, recent filters' rows, and what those are made from.
        self.routes: dict[Hashable, Route] = {}
        self.bare_calls: dict[Hashable, Any] = {}
        self.filtered_routes: dict[Hashable, Route] = {}
        self.selections: dict[Hashable, Selection] = {}
        self.searchers: dict[Hashable, Any] = {}
        self.segments: Segments | None = None
        self._hit_columns: HitColumns | None = None
        # The `gpu.residence.Residence` of a handle that searches on a GPU.
        self.residence: Any = None

    @classmethod
    def load(
        cls, folder: str, head: Head, manifest: Manifest, tail: Tail, earlier: "Snapshot | None"
    ) -> "Snapshot":
        filed = Generation(folder, manifest, earlier.filed if earlier else None)
        known = {i.entry.file.name: i for i in earlier.saved_indexes()} if earlier else {}
        indexes, deltas = (
            {name: known.get(e.file.name) or SavedIndex(folder, name, e) for name, e in entries}
            for entries in (manifest.indexes.items(), manifest.deltas.items())
        )
        return cls(head, manifest, filed, tail, indexes, deltas)

    def __reduce__(self) -> NoReturn:
        # Its caches hold addresses, and a copy that read them would crash.
        raise TypeError("these results read their store's files: pickle or copy list(hits) instead")

    def saved_indexes(self) -> list[SavedIndex]:
        return [*self.indexes.values(), *self.deltas.values()]

    def with_tail(self, head: Head, tail: Tail) -> "Snapshot":
        snapshot = Snapshot(
            head, self.manifest, self.filed, tail, self.indexes, self.deltas, self.first_row
        )
        snapshot.residence, snapshot._hit_columns = self.residence, self._hit_columns
        return snapshot

    def detached(self) -> "Snapshot":
        """A copy for a build: it has caches of its own, and searches on the CPU."""
        snapshot = self.with_tail(self.head, self.tail)
        snapshot.residence = None
        return snapshot

    def since(self, first_row: int) -> "Snapshot":
        """For building a delta: as if the earlier rows and the indexes were not there."""
        return Snapshot(self.head, self.manifest, self.filed, self.tail, {}, None, first_row)

    def forget_routes(self) -> None:
        self.routes.clear()
        self.bare_calls.clear()

    def require_id_kind(self, kind: IdKind) -> None:
        if self.manifest.id_kind not in (None, kind):
            raise InvalidInputError(
                f"this store's ids are of type {self.manifest.id_kind}; got one of type {kind}"
            )

    def last_row_of(self, raw_id: RawId) -> int:
        """The last row written with this id, dead or alive, or -1."""
        self.require_id_kind("str" if isinstance(raw_id, bytes) else "int")
        position = self.tail.positions.get(raw_id)
        return self.filed.last_row_of(raw_id) if position is None else self.filed.rows + position

    def row_after(self, raw_id: RawId) -> int | None:
        """Where a scan goes on after this id, which may have been deleted since."""
        if (row := self.last_row_of(raw_id)) >= 0:
            return row + 1
        departed = self.filed.departed()
        places = departed[departed[:, 0] == key_of(raw_id), 1]
        return int(places[-1]) if len(places) else None

    def row_of(self, raw_id: RawId) -> int:
        """The live row with this id, or -1."""
        row = self.last_row_of(raw_id)
        if row < 0 or row in self.tail.deleted or bitmaps.has_row(self.filed.deleted(), row):
            return -1
        return row

    def rows_of(self, ids: Ids) -> Array:
        """`row_of` for each id."""
        if len(ids) <= _FEW_IDS:
            return np.array([self.row_of(ids.raw(i)) for i in range(len(ids))], np.int64)
        self.require_id_kind(ids.kind)
        rows = self.filed.lookups["keys"].find_last(ids.keys)
        # A key settles the matter unless the tail has it too, or it is another string's hash.
        unsettled = np.flatnonzero(np.isin(ids.keys, self.tail.keys)).tolist()
        if ids.names:
            found = np.flatnonzero(rows >= 0)
            pairs = zip(found.tolist(), self.filed.strings["names"].each(rows[found]), strict=True)
            unsettled += [i for i, name in pairs if name != ids.names[i]]
        for position in unsettled:
            rows[position] = self.last_row_of(ids.raw(position))
        rows[bitmaps.has_rows(self.filed.deleted(), rows)] = -1
        rows[np.isin(rows, self.tail.deleted_rows())] = -1
        return rows

    def id_at(self, row: int) -> Id:
        position = row - self.filed.rows
        if self.has_names:
            name = self.filed.name_at(row) if position < 0 else self.tail.names[position]
            return str(name, "utf-8")
        return self.filed.columns["keys"].int_at(row) if position < 0 else self.tail.keys[position]

    def encoded_metadata_at(self, row: int) -> bytes | memoryview:
        if row in self.tail.revised:
            return self.tail.revised[row]
        position = row - self.filed.rows
        return self.filed.metadata_at(row) if position < 0 else self.tail.metadata[position]

    def metadata_at(self, row: int) -> dict[str, Any]:
        if row < self.filed.rows and row not in self.tail.revised:
            return decode_metadata(self.filed.metadata_at(row))
        return decode_metadata(self.encoded_metadata_at(row))

    def vector_at(self, row: int) -> Array:
        """A copy, which the caller may keep and change."""
        size, position = self.row_bytes, row - self.filed.rows
        if position >= 0:
            data = self.tail.vectors[position * size : (position + 1) * size]
            return np.frombuffer(data, self.dtype).copy()
        view = self.filed.columns["vectors"].read(row * size, (row + 1) * size)
        return np.frombuffer(view, self.dtype).copy()

    def check_hits(self, found: Array) -> None:
        self.filed.pager.check_hits(self, found)

    def read_hits(self, found: Array) -> list[list[Any]]:
        """One query's ids, distances, rows and encoded metadata. The last may have gaps of None."""
        if self._hit_columns is None:
            from vstore.engine.hit_columns import HitColumns  # This loads LLVM.

            self._hit_columns = HitColumns(self.filed, self.has_names)
        columns: list[list[Any]] = self._hit_columns.of(found)
        ids, _, rows, metadata = columns
        if self.has_names and None in ids:
            ids[:] = [
                self.id_at(row) if id is None else id for id, row in zip(ids, rows, strict=True)
            ]
        if self.tail.revised:
            metadata[:] = map(self.tail.revised.get, rows, metadata)
        return columns

    def record_at(self, row: int) -> Record:
        return Record(self.id_at(row), self.vector_at(row), self.metadata_at(row))

    def deleted(self) -> Array:
        """The bitmap of dead rows."""
        return bitmaps.with_rows(self.filed.deleted(), self.tail.deleted_rows())

    def live_from(self, first_row: int) -> int:
        return self.rows - first_row - bitmaps.count_from(self.deleted(), first_row)

    def live_rows(self) -> Array:
        return bitmaps.rows_outside(self.deleted(), self.first_row, self.rows)

    def vectors(self, *, checked: bool) -> Vectors:
        """Every row's vector. Checking reads them all."""
        column = self.filed.columns["vectors"]
        if checked and self.first_row:
            column.read(min(self.first_row, self.filed.rows) * self.row_bytes, column.extent.length)
        elif checked:
            column.read_all()
        filed = column.unchecked.view(self.dtype)
        recent = np.frombuffer(self.tail.vectors, self.dtype)
        dim, metric, paging = self.manifest.dim, self.manifest.metric, self.filed.pager.state
        return Vectors(
            filed.reshape(-1, dim), recent.reshape(-1, dim), metric, paging, self.first_row
        )

    def keys(self, *, checked: bool = True) -> tuple[Array, Array]:
        """Every row's key, in the same two runs as the vectors."""
        recent = np.array(self.tail.keys, np.int64)
        recent.flags.writeable = False
        column = self.filed.columns["keys"]
        return column.ints() if checked else column.unchecked.view("<i8"), recent
