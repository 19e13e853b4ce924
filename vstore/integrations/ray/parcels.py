"""Rows on their way from a shard, packed into a few arrays so that sending them is cheap."""

from typing import NamedTuple

import numpy as np

from vstore.engine.gathering import metadata_at, names_at
from vstore.engine.snapshot import Snapshot
from vstore.kernels.found import distances_of, ids_of, rows_of
from vstore.metadata import Packed
from vstore.records import Id
from vstore.vectors import Array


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
        _strings(Packed.of(names_at(snapshot, rows))) if snapshot.has_names else None,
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


def _metadata(snapshot: Snapshot, rows: Array) -> Strings:
    columns, tail = snapshot.filed.columns, snapshot.tail
    is_filed = columns["metadata"].extent.length or columns["revised"].extent.length
    if not (is_filed or tail.revised or any(tail.metadata)):
        return Strings(b"", None)
    return _strings(metadata_at(snapshot, rows))


def _strings(packed: Packed) -> Strings:
    return Strings(bytes(packed.data), np.append(0, np.cumsum(packed.sizes)))
