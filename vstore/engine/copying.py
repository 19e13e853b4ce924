"""Reads rows in batches to be written elsewhere, and tells which of them are sound."""

from collections.abc import Iterator, Sequence
from typing import Any, Final, NamedTuple

import numpy as np

from vstore.engine.changes import Change, Ids
from vstore.engine.snapshot import Snapshot
from vstore.vectors import Array

_BATCH_BYTES: Final = 1 << 22
_BATCH_ROWS: Final = 1 << 14


class Batch(NamedTuple):
    rows: Array
    ids: Ids
    vectors: Array
    # Encoded, one for each row; or empty if no row has any.
    metadata: Sequence[Any]
    # For each row: whether its string id, and whether its vector and metadata, pass their checks.
    sound_names: Array
    sound_values: Array

    def take(self, mask: Array) -> "Batch":
        places = np.flatnonzero(mask)
        metadata = [self.metadata[place] for place in places.tolist()] if self.metadata else ()
        sound = self.sound_names[places], self.sound_values[places]
        return Batch(
            self.rows[places], self.ids.take(places), self.vectors[places], metadata, *sound
        )

    def as_change(self) -> Change:
        return Change(self.ids, [self.vectors], self.metadata)


class RowReader:
    """`keys` and `revised` stand for the columns of those names, and are trusted."""

    def __init__(self, snapshot: Snapshot, keys: Array, revised: Array) -> None:
        self._snapshot = snapshot
        self._keys = keys
        self._vectors = snapshot.vectors(checked=False)
        # The revised rows, ascending, and the last revision of each.
        self._revised, from_end = np.unique(revised[::-1], return_index=True)
        self._revisions = len(revised) - 1 - from_end

    @classmethod
    def of(cls, snapshot: Snapshot) -> "RowReader":
        columns = snapshot.filed.columns
        return cls(snapshot, columns["keys"].ints(), columns["revised"].ints())

    def batches(self, ascending: Array) -> Iterator[Batch]:
        snapshot = self._snapshot
        size = min(max(_BATCH_BYTES // snapshot.row_bytes, 1), _BATCH_ROWS)
        filed, recent = np.split(ascending, [ascending.searchsorted(snapshot.filed.rows)])
        for start in range(0, len(filed), size):
            yield self._from_files(filed[start : start + size])
        if len(recent):
            yield self._from_tail(recent)

    def _from_files(self, rows: Array) -> Batch:
        snapshot, size = self._snapshot, self._snapshot.row_bytes
        names, sound_names = [], np.ones(len(rows), bool)
        if snapshot.has_names:
            starts, stops, sound_names = snapshot.filed.strings["names"].spans(rows)
            names = snapshot.filed.strings["names"].slices(starts, stops)
        metadata, sound = self._metadata(rows)
        sound &= snapshot.filed.columns["vectors"].sound_spans(rows * size, (rows + 1) * size)
        ids = Ids(self._keys[rows], list(map(bytes, names)))
        return Batch(rows, ids, self._vectors.take(rows), metadata, sound_names, sound)

    def _metadata(self, rows: Array) -> tuple[Sequence[Any], Array]:
        strings, recent = self._snapshot.filed.strings, self._snapshot.tail.revised
        starts, stops, sound = strings["metadata"].spans(rows)
        if not (len(self._revised) or recent or (starts < stops).any()):
            return (), sound
        metadata: list[Any] = strings["metadata"].slices(starts, stops)
        places = np.flatnonzero(np.isin(rows, self._revised[_span_of(self._revised, rows)]))
        revisions = self._revisions[self._revised.searchsorted(rows[places])]
        starts, stops, sound[places] = strings["revisions"].spans(revisions)
        revised = strings["revisions"].slices(starts, stops)
        for place, encoded in zip(places.tolist(), revised, strict=True):
            metadata[place] = encoded
        for place in np.flatnonzero(np.isin(rows, list(recent))).tolist():
            metadata[place], sound[place] = recent[rows.item(place)], True
        return metadata, sound

    def _from_tail(self, rows: Array) -> Batch:
        snapshot, sound = self._snapshot, np.ones(len(rows), bool)
        ids = snapshot.tail.as_change().ids.take(rows - snapshot.filed.rows)
        metadata = list(map(snapshot.encoded_metadata_at, rows.tolist()))
        return Batch(rows, ids, self._vectors.take(rows), metadata, sound, sound)


def _span_of(ascending: Array, rows: Array) -> slice:
    return slice(*ascending.searchsorted([rows[0], rows[-1] + 1]))
