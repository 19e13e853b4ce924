"""Reads the ids, vectors or metadata of many rows at once. Damage raises `CorruptionError`."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, Final, Protocol, TypeGuard

import numpy as np

from vstore.engine.snapshot import Snapshot
from vstore.formats.batches import IdBuffers
from vstore.metadata import Packed
from vstore.records import Id, Record
from vstore.storage.columns import bounds_of
from vstore.vectors import Array

# Up to this many rows, a loop beats NumPy's cost per call.
_FEW_ROWS: Final = 32
# A page of rows fits the processor's cache.
_PAGE_BYTES: Final = 2 << 20
_PAGE_ROWS: Final = 8192
_JOINED_PAGES: Final = 4


class RowSource(Protocol):
    """A snapshot, or rows that came from several. Only a snapshot is read in bulk."""

    manifest: Any
    dtype: np.dtype[Any]
    has_names: bool

    def id_at(self, row: int) -> Id: ...
    def vector_at(self, row: int) -> Array: ...
    def encoded_metadata_at(self, row: int) -> bytes | memoryview: ...
    def record_at(self, row: int) -> Record: ...


def page_rows(snapshot: Snapshot) -> int:
    """How many rows of the mean size to read at once."""
    columns = snapshot.filed.columns
    described = columns["metadata"].extent.length + columns["revisions"].extent.length
    row_bytes = snapshot.row_bytes + described // max(snapshot.filed.rows, 1)
    return min(max(_PAGE_BYTES // row_bytes, 1), _PAGE_ROWS)


def pages_of(snapshot: Snapshot, rows: Array) -> Iterator[Array]:
    size = page_rows(snapshot)
    return (rows[start : start + size] for start in range(0, len(rows), size))


def joined_pages(pages: Iterable[tuple[RowSource, Array]]) -> Iterator[tuple[RowSource, Array]]:
    """Longer pages of the same rows, for a reader that takes them all and works by column."""
    for source, run in groupby(pages, itemgetter(0)):
        rows = np.concatenate([rows for _, rows in run])
        size = _JOINED_PAGES * page_rows(source) if isinstance(source, Snapshot) else _PAGE_ROWS
        yield from ((source, rows[start : start + size]) for start in range(0, len(rows), size))


def records_at(source: RowSource, rows: Array) -> list[Record]:
    if not _in_bulk(source, rows):
        return list(map(source.record_at, rows.tolist()))
    # A copy each, or else one record that is kept would keep all the vectors.
    vectors = map(np.ndarray.copy, vectors_at(source, rows))
    return list(map(Record, ids_at(source, rows), vectors, metadata_at(source, rows)))


def ids_at(source: RowSource, rows: Array) -> list[Any]:
    if not _in_bulk(source, rows):
        return list(map(source.id_at, rows.tolist()))
    if source.has_names:
        return list(map(bytes.decode, names_at(source, rows)))
    ids: list[int] = keys_at(source, rows).tolist()
    return ids


def id_buffers_at(source: RowSource, rows: Array) -> IdBuffers:
    if not source.has_names:
        if _in_bulk(source, rows):
            return keys_at(source, rows)
        return np.array(ids_at(source, rows), np.int64)
    if _in_bulk(source, rows) and rows.max() < source.filed.rows:
        return source.filed.strings["names"].joined(rows)
    names = list(map(str.encode, ids_at(source, rows)))
    return b"".join(names), np.fromiter(map(len, names), np.int64, len(names))


def keys_at(snapshot: Snapshot, rows: Array) -> Array:
    if run := _filed_run(snapshot, rows):
        return snapshot.filed.columns["keys"].ints(*run).copy()
    filed, keys = snapshot.filed, np.empty(len(rows), np.int64)
    in_file = rows < filed.rows
    keys[in_file] = filed.columns["keys"].ints_at(rows[in_file])
    if not in_file.all():
        keys[~in_file] = np.array(snapshot.tail.keys)[rows[~in_file] - filed.rows]
    return keys


def names_at(snapshot: Snapshot, rows: Array) -> list[bytes]:
    """String ids in UTF-8."""
    filed, recent = snapshot.filed, rows >= snapshot.filed.rows
    if not recent.any():
        return filed.strings["names"].each(rows)
    names = np.empty(len(rows), object)
    names[~recent] = _objects(filed.strings["names"].each(rows[~recent]))
    names[recent] = _objects(snapshot.tail.names)[rows[recent] - filed.rows]
    return list(names)


def vectors_at(source: RowSource, rows: Array) -> Array:
    """A new matrix."""
    if not _in_bulk(source, rows):
        vectors = np.array(list(map(source.vector_at, rows.tolist())), source.dtype)
        return vectors.reshape(-1, source.manifest.dim)
    if run := _filed_run(source, rows):
        data = source.filed.columns["vectors"].read(*(row * source.row_bytes for row in run))
        return np.frombuffer(data, source.dtype).reshape(len(rows), -1).copy()
    starts = rows[rows < source.filed.rows].astype(np.int64) * source.row_bytes
    source.filed.columns["vectors"].check_spans(starts, starts + source.row_bytes)
    return source.vectors(checked=False).take(rows)


def metadata_at(source: RowSource, rows: Array) -> Packed:
    if not _in_bulk(source, rows):
        return Packed.of(list(map(source.encoded_metadata_at, rows.tolist())))
    filed, tail = source.filed, source.tail
    in_tail = rows >= filed.rows
    just_revised = np.isin(rows, list(tail.revised)) if tail.revised else np.zeros(len(rows), bool)
    recent = in_tail | just_revised
    revisions = filed.last_revisions(rows)
    revised = (revisions >= 0) & ~recent
    if not (recent.any() or revised.any()):
        if (run := _filed_run(source, rows)) and filed.columns["metadata"].extent.length:
            bounds = bounds_of(filed.columns["metadata-ends"], *run)
            data = filed.columns["metadata"].read(bounds.item(0), bounds.item(-1))
            return Packed(data, np.diff(bounds))
        return Packed(*filed.strings["metadata"].joined(rows))
    encoded, first = np.empty(len(rows), object), ~(recent | revised)
    encoded[first] = _objects(filed.strings["metadata"].each(rows[first]))
    encoded[revised] = _objects(filed.strings["revisions"].each(revisions[revised]))
    encoded[in_tail] = _objects(tail.metadata)[rows[in_tail] - filed.rows]
    encoded[just_revised] = _objects([tail.revised[row] for row in rows[just_revised].tolist()])
    return Packed.of(encoded.tolist())


def _filed_run(snapshot: Snapshot, rows: Array) -> tuple[int, int] | None:
    """The start and stop of rows that follow each other in the files, as a scan's mostly do."""
    if not len(rows):
        return None
    start, stop = rows.item(0), rows.item(-1) + 1
    is_run = len(rows) == stop - start and (rows[1:] > rows[:-1]).all()
    return (start, stop) if is_run and stop <= snapshot.filed.rows else None


def _objects(values: list[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def _in_bulk(source: RowSource, rows: Array) -> TypeGuard[Snapshot]:
    return len(rows) > _FEW_ROWS and isinstance(source, Snapshot)
