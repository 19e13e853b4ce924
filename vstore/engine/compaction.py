"""Copies the live rows into a new generation of files, while readers and writers go on.

The copy is made in a work folder from one snapshot, and then follows what was written meanwhile.
Only its last and shortest such step holds the write lock.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Final, Literal

import numpy as np

from vstore.engine import bitmaps, gathering, numbering
from vstore.engine.appender import Appender
from vstore.engine.changes import NO_INTS, Change, Tail
from vstore.engine.copying import Batch, RowReader
from vstore.engine.engine import Engine
from vstore.engine.generation import Generation
from vstore.engine.snapshot import Snapshot
from vstore.errors import CorruptionError
from vstore.kernels.workers import Workers
from vstore.storage import files
from vstore.storage.folder import move_files, new_work_folder, remove_files
from vstore.storage.manifest import IndexEntry, Manifest
from vstore.storage.spool import spooled
from vstore.vectors import Array

# A scan can go on after any of this many ids that were the last to be deleted.
DEPARTED_IDS: Final = 1024
_DEPARTED_SOUGHT: Final = 64 * DEPARTED_IDS
_MOST_CATCH_UPS: Final = 8
# So many changes are quick enough to copy while writers wait.
_FEW_CHANGES: Final = 2048

# Makes the indexes of a copy, given the snapshot copied and each row's number there.
Reindex = Callable[[Snapshot, Snapshot, Array], Mapping[str, IndexEntry]]


class Copy:
    """The next generation of the store in `folder`. Its rows keep their order."""

    def __init__(self, folder: str, manifest: Manifest, workers: Workers) -> None:
        self._folder, self._work, self._workers = folder, new_work_folder(folder), workers
        self._manifest = replace(
            manifest,
            generation=manifest.generation + 1,
            columns={},
            lookups={},
            parts={},
            indexes={},
            deltas={},
        )
        self.filed = Generation(self._work, self._manifest, None)
        self._appender = Appender(self.filed, workers)
        self._synced = self._manifest
        # Each row's number in the generation before. Those that followed are kept apart, so that
        # no step under the write lock takes time for every row.
        self._former = self._followed = NO_INTS

    def add_rows(self, batches: Iterable[Batch], expected: int) -> None:
        """The first rows, before any that follow."""
        self._former = spooled(self._work, self._copy(batches, expected))

    def _copy(self, batches: Iterable[Batch], expected: int) -> Iterator[Array]:
        yield NO_INTS
        done = flushed = 0
        for batch in batches:
            self._workers.report("copying", done, expected)
            if done - flushed >= numbering.PIECE_ROWS:
                self._flush()
                flushed = done
            self._appender.append(batch.as_change())
            done += len(batch.rows)
            yield batch.rows
        self._workers.report("copying", expected, expected)

    def follow(self, copied: Snapshot, newer: Snapshot) -> None:
        """Adds what was written between the two states."""
        deleted = newer.deleted()
        rows = bitmaps.rows_outside(deleted, copied.rows, newer.rows)
        dead = self._places(self._copied_among(_deleted_since(copied, newer)))
        revised = self._copied_among(_revised_since(copied, newer))
        revised = revised[~bitmaps.has_rows(deleted, revised)]
        metadata = (bytes(newer.encoded_metadata_at(row)) for row in revised.tolist())
        revisions = dict(zip(self._places(revised).tolist(), metadata, strict=True))
        self._appender.append(Change(deleted=dead, revised=revisions))
        runs = self._copy(_sound_batches(newer, rows), len(rows))
        self._followed = np.concatenate([self._followed, *runs])

    def note_departed(self, snapshot: Snapshot) -> None:
        """Keeps the places of the ids deleted last, for scans that are paging past them."""
        column = snapshot.filed.columns["deleted"]
        rows = column.ints(max(column.int_count - _DEPARTED_SOUGHT, 0))
        rows = np.concatenate([rows, snapshot.tail.deleted_rows()])
        keys = gathering.keys_at(snapshot, rows)
        pairs = np.concatenate([snapshot.filed.departed(), np.stack([keys, rows], axis=1)])
        pairs = pairs[self.filed.lookups["keys"].find_last(pairs[:, 0]) < 0][-DEPARTED_IDS:]
        pairs[:, 1] = self._places(pairs[:, 1])
        self._appender.append_departed(pairs)

    def save(self) -> None:
        """Syncs all that was added."""
        self._flush()
        files.sync_all(self._work, self._manifest.written_since(self._synced))
        self._synced = self._manifest

    def _flush(self) -> None:
        """Makes the look-ups and postings of what was added. Until then its keys are held."""
        before = self._manifest.array_files()
        self._manifest, self.filed = self._appender.finish(self._manifest)
        remove_files(self._work, before - self._manifest.array_files())
        self._appender = Appender(self.filed, self._workers)

    def index(self, copied: Snapshot, reindex: Reindex) -> Mapping[str, IndexEntry]:
        saved = Snapshot(copied.head, self._manifest, self.filed, Tail(), {})
        return reindex(copied, saved, self._former)

    def move_in(self, last: Manifest, indexes: Mapping[str, IndexEntry]) -> Manifest:
        """The manifest to commit after `last`. The caller holds the write lock."""
        move_files(self._work, self._folder, sorted(self._manifest.files()))
        undropped = {name: indexes[name] for name in last.indexes if name in indexes}
        return replace(self._manifest, indexes=undropped, attrs=last.attrs)

    def _places(self, rows: Array, side: Literal["left", "right"] = "left") -> Array:
        """Where rows of the generation before stand here, or would."""
        places: Array = self._former.searchsorted(rows, side)
        return places + self._followed.searchsorted(rows, side)

    def _copied_among(self, rows: Array) -> Array:
        among: Array = rows[self._places(rows, "right") > self._places(rows)]
        return among


def has_garbage(snapshot: Snapshot) -> bool:
    revised = snapshot.filed.columns["revised"].int_count or snapshot.tail.revised
    return snapshot.live < snapshot.rows or bool(revised)


def compact(engine: Engine, workers: Workers, reindex: Reindex) -> None:
    """The caller holds the maintenance lock."""
    copied = engine.unchecked()
    copy = Copy(engine.folder, copied.manifest, workers)
    copy.add_rows(_sound_batches(copied, numbering.spooled_live_rows(copied)), copied.live)
    copy.save()
    indexes = copy.index(copied, reindex)
    for _ in range(_MOST_CATCH_UPS):
        newer = engine.current()
        if _changes(newer) - _changes(copied) <= _FEW_CHANGES:
            break
        copy.follow(copied, newer)
        copy.save()
        copied = newer
    with engine.publishing(workers.progress) as draft:
        last = draft.snapshot
        draft.touched_files = True
        copy.follow(copied, last)
        copy.note_departed(last)
        copy.save()
        draft.set_generation(copy.move_in(last.manifest, indexes))


def _sound_batches(snapshot: Snapshot, rows: Array) -> Iterable[Batch]:
    for batch in RowReader.of(snapshot).batches(rows) if len(rows) else ():
        if not (batch.sound_names & batch.sound_values).all():
            raise CorruptionError(
                f"some rows in {snapshot.filed.folder} fail their checksums; "
                "verify names the files, and repair sets the rows aside"
            )
        yield batch


def _changes(snapshot: Snapshot) -> int:
    revisions = snapshot.filed.columns["revised"].int_count + len(snapshot.tail.revised)
    return 2 * snapshot.rows - snapshot.live + revisions


def _deleted_since(earlier: Snapshot, later: Snapshot) -> Array:
    filed = later.filed.columns["deleted"].ints(earlier.filed.deleted_count)
    rows = np.concatenate([filed, later.tail.deleted_rows()])
    return rows[~np.isin(rows, earlier.tail.deleted_rows())]


def _revised_since(earlier: Snapshot, later: Snapshot) -> Array:
    filed = later.filed.columns["revised"].ints(earlier.filed.columns["revised"].int_count)
    known = earlier.tail.revised
    recent = [row for row, value in later.tail.revised.items() if known.get(row) != value]
    return np.unique(np.concatenate([filed, np.array(recent, np.int64)]))
