"""A compaction that survives damage: it copies the sound rows, and sets the others aside."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Final

import msgpack
import numpy as np

from vstore.engine.changes import Tail, key_of
from vstore.engine.compaction import Copy, Reindex
from vstore.engine.copying import Batch, RowReader
from vstore.engine.generation import Generation
from vstore.engine.saved_index import SavedIndex
from vstore.engine.snapshot import Snapshot
from vstore.errors import CorruptionError
from vstore.kernels.workers import Workers
from vstore.records import Id
from vstore.storage import files
from vstore.storage.arrays import ArrayFile
from vstore.storage.columns import INT_BYTES
from vstore.storage.folder import move_files, new_work_folder
from vstore.storage.journal import Journal
from vstore.storage.manifest import Manifest
from vstore.storage.recovery import SET_ASIDE_PREFIX
from vstore.vectors import Array

# Pads a short file. As a row's number or an offset it is -1, which names nothing.
_PADDING: Final = b"\xff"
_PADDING_PIECE: Final = 1 << 22


@dataclass
class Losses:
    ids: list[Id] = field(default_factory=list)
    # Rows set aside whose ids are unreadable too.
    nameless: int = 0
    file: str | None = None
    notes: list[str] = field(default_factory=list)


def salvage(folder: str, workers: Workers, reindex: Reindex) -> Losses:
    """The caller holds both locks, and the journal is sound."""
    journal = Journal(folder)
    try:
        head, manifest, changes = journal.read(None)
        assert manifest
        bare = replace(manifest, lookups={}, parts={})
        filed = Generation(_padded_columns(folder, manifest), bare, None)
        indexes = {name: SavedIndex(folder, name, e) for name, e in manifest.indexes.items()}
        snapshot = Snapshot(head, manifest, filed, Tail(None, changes), indexes)
        sorter, copy = _Sorter(folder, snapshot), Copy(folder, manifest, workers)
        copy.add_rows(sorter.sound_batches(), len(sorter.live))
        copy.save()
        repaired = copy.move_in(manifest, copy.index(snapshot, reindex))
        sorter.move_in()
        journal.commit(head, repaired, 0, ())
        return sorter.losses
    finally:
        journal.close()


def _padded_columns(folder: str, manifest: Manifest) -> str:
    """A folder in which every column has its committed length, so that it can be mapped."""
    work, sizes = new_work_folder(folder), files.file_sizes(folder)
    for name, length in manifest.column_sizes().items():
        source, target = os.path.join(folder, name), os.path.join(work, name)
        with files.storage_errors("write", target):
            if sizes.get(name, -1) >= length:
                os.symlink(source, target)
            elif name in sizes:
                shutil.copyfile(source, target)
        for start in range(sizes.get(name, 0), length, _PADDING_PIECE):
            files.write_at(target, start, _PADDING * min(_PADDING_PIECE, length - start))
    return work


class _Sorter:
    """Tells the rows that can be trusted from those that cannot."""

    def __init__(self, folder: str, snapshot: Snapshot) -> None:
        self._folder, self._snapshot, self._work = folder, snapshot, new_work_folder(folder)
        self._name, self._written = SET_ASIDE_PREFIX + files.unique_name(".rows"), 0
        self.losses = Losses()
        keys, sound_keys = self._ints("keys")
        self._sound_keys = np.append(sound_keys, np.ones(len(snapshot.tail.keys), bool))
        self._doubtful = np.zeros(snapshot.rows, bool)
        revised = self._row_numbers("revised", "changes of metadata", "older metadata")
        deleted = self._row_numbers("deleted", "deletions", "come back")
        alive = np.ones(snapshot.rows, bool)
        alive[deleted[deleted >= 0]] = alive[snapshot.tail.deleted_rows()] = False
        if (deleted < 0).any():
            alive &= self._is_last_of_its_id(keys)
        self.live = np.flatnonzero(alive)
        self._reader = RowReader(snapshot, keys, revised)

    def sound_batches(self) -> Iterator[Batch]:
        for batch in self._reader.batches(self.live):
            named = self._sound_keys[batch.rows] & batch.sound_names
            for place in np.flatnonzero(~named).tolist() if batch.ids.names else ():
                # A string id and its key vouch for each other.
                key = key_of(batch.ids.names[place])
                named[place] = batch.sound_names[place] or key == batch.ids.keys[place]
                batch.ids.keys[place] = key
            kept = named & batch.sound_values & ~self._doubtful[batch.rows]
            if not kept.all():
                self._set_aside(batch.take(~kept), named[~kept])
            yield batch.take(kept)

    def move_in(self) -> None:
        if self._written:
            files.sync(os.path.join(self._work, self._name))
            move_files(self._work, self._folder, [self._name])
            self.losses.file = os.path.join(self._folder, self._name)

    def _set_aside(self, batch: Batch, named: Array) -> None:
        packer = msgpack.Packer(autoreset=False)
        for place, is_named in enumerate(named.tolist()):
            metadata = bytes(batch.metadata[place]) if batch.metadata else b""
            packer.pack((batch.ids.raw(place), batch.vectors[place].tobytes(), metadata))
            if is_named:
                self.losses.ids.append(batch.ids.shown(place))
        self.losses.nameless += int((~named).sum())
        files.write_at(os.path.join(self._work, self._name), self._written, packer.bytes())
        self._written += len(packer.bytes())

    def _ints(self, name: str) -> tuple[Array, Array]:
        """A column's values, and which are sound. Its look-up, if any, is a second copy."""
        column = self._snapshot.filed.columns[name]
        values = column.unchecked.view("<i8").copy()
        offsets = np.arange(len(values)) * INT_BYTES
        sound = column.sound_spans(offsets, offsets + INT_BYTES)
        for entry in () if sound.all() else self._snapshot.manifest.lookups.get(name, ()):
            with suppress(CorruptionError):
                part = ArrayFile(self._folder, entry)
                keys, positions = part.checked("keys"), part.checked("positions")
                values[positions], sound[positions] = keys, True
        return values, sound

    def _row_numbers(self, name: str, entries: str, outcome: str) -> Array:
        """-1 for a damaged entry. The row that it seems to name is no longer trusted."""
        rows, sound = self._ints(name)
        if not sound.all():
            seeming = rows[~sound]
            self._doubtful[seeming[(seeming >= 0) & (seeming < len(self._doubtful))]] = True
            self.losses.notes.append(
                f"the record of {len(seeming):,} {entries} is damaged: the rows that it seems to "
                f"name are set aside, and up to as many others may have {outcome}"
            )
        return np.where(sound, rows, -1)

    def _is_last_of_its_id(self, filed_keys: Array) -> Array:
        keys = np.append(filed_keys, np.array(self._snapshot.tail.keys, np.int64))
        known = np.flatnonzero(self._sound_keys)[::-1]
        is_last = ~self._sound_keys
        is_last[known[np.unique(keys[known], return_index=True)[1]]] = True
        return is_last
