"""Rows on their way from a shard, packed into a few arrays so that sending them is cheap."""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

import numpy as np

from vstore.engine.snapshot import Snapshot
from vstore.kernels.found import distances_of, ids_of, rows_of
from vstore.records import Id
from vstore.storage.columns import StringColumn
from vstore.vectors import Array

# Up to this many rows, a loop beats NumPy's cost per call.
_FEW_ROWS: Final = 128


class Strings(NamedTuple):
    data: bytes
    # Where each starts, and then where the last one ends. None if all are empty.
    bounds: Array | None

    def at(self, place: int) -> bytes:
        if self.bounds is None:
            return b""
        return self.data[self.bounds.item(place) : self.bounds.item(place + 1)]


class Parcel(NamedTuple):
    keys: Array
    # None for int ids.
    names: Strings | None
    # None where they were not asked for.
    metadata: Strings | None
    vectors: Array | None

    def id_at(self, place: int) -> Id:
        return self.keys.item(place) if self.names is None else self.names.at(place).decode()


class Answer(NamedTuple):
    """A shard's hits for each query in turn, nearest first."""

    parcel: Parcel
    distances: Array
    # How many hits each query has.
    counts: Array
    plan: str


def pack_rows(
    snapshot: Snapshot, rows: Array, keys: Array, metadata: bool = True, vectors: bool = True
) -> Parcel:
    rows = rows.astype(np.int64)
    if vectors:
        snapshot.filed.columns["vectors"].check_records(rows.tolist(), snapshot.row_bytes)
    return Parcel(
        keys,
        _names(snapshot, rows) if snapshot.has_names else None,
        _metadata(snapshot, rows) if metadata else None,
        snapshot.vectors(checked=False).take(rows) if vectors else None,
    )


def pack_hits(
    snapshot: Snapshot, found: Array | list[Array], plan: str, metadata: bool, vectors: bool
) -> Answer:
    if isinstance(found, list):
        counts = np.array([hits.shape[1] for hits in found], np.int64)
        found = np.concatenate([np.empty((2, 0), np.int64), *found], axis=1)
    else:
        counts = np.full(len(found), found.shape[2])
    parcel = pack_rows(snapshot, rows_of(found).ravel(), ids_of(found).ravel(), metadata, vectors)
    return Answer(parcel, distances_of(found).ravel(), counts, plan)


def _names(snapshot: Snapshot, rows: Array) -> Strings:
    def name_at(row: int) -> bytes:
        return str(snapshot.id_at(row)).encode()

    return _strings(snapshot.filed.strings["names"], rows, rows < snapshot.filed.rows, name_at)


def _metadata(snapshot: Snapshot, rows: Array) -> Strings:
    filed, tail = snapshot.filed, snapshot.tail
    in_column = rows < filed.rows
    if tail.revised or filed.columns["revised"].extent.length:
        in_column &= filed.lookups["revised"].find_last(rows) < 0
        in_column &= np.isin(rows, list(tail.revised), invert=True)
    elif not (filed.columns["metadata"].extent.length or any(tail.metadata)):
        return Strings(b"", None)
    return _strings(filed.strings["metadata"], rows, in_column, snapshot.encoded_metadata_at)


def _strings(
    column: StringColumn, rows: Array, in_column: Array, read: Callable[[int], bytes | memoryview]
) -> Strings:
    """`read` serves the rows that the column does not, and raises for the damaged ones."""
    strings: list[Any] = []
    if len(rows) <= _FEW_ROWS or not in_column.any():
        strings += map(read, rows.tolist())
    else:
        starts, stops, sound = column.spans(np.where(in_column, rows, rows[in_column.argmax()]))
        strings += column.slices(starts, stops)
        for place in np.flatnonzero(~(in_column & sound)).tolist():
            strings[place] = read(rows.item(place))
    bounds = np.zeros(len(rows) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, strings), np.int64, len(rows)), out=bounds[1:])
    return Strings(b"".join(strings), bounds)
