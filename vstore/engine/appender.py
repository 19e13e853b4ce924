"""Writes changes to the end of a generation's files, with their look-ups and postings."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice, pairwise
from typing import Final

import numpy as np

from vstore.engine.changes import Change
from vstore.engine.generation import Generation
from vstore.engine.parts import with_new_parts
from vstore.kernels.workers import Workers
from vstore.storage.columns import ColumnWriter
from vstore.storage.manifest import Manifest
from vstore.vectors import Array

_STRINGS_PER_STEP: Final = 4096
_BYTES_PER_WRITE: Final = 1 << 22


class Appender:
    """What it writes counts once the new manifest's files are synced, and it is committed."""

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
        self._write_strings("revisions", change.revised.values())
        self._write("deleted", change.deleted)

    def append_departed(self, pairs: Array) -> None:
        self._write("departed", pairs)

    def finish(self, manifest: Manifest, posted: bool = True) -> tuple[Manifest, Generation]:
        """The manifest that lists what was appended, and its rows. Nothing is synced yet."""
        before, lookups = self._generation, dict(manifest.lookups)
        extents = {name: writer.close() for name, writer in self._writers.items()}
        for name, runs in self._new_keys.items():
            lookups[name] = before.lookups[name].write_extended(np.concatenate(runs))
        manifest = replace(manifest, columns={**manifest.columns, **extents}, lookups=lookups)
        grown = Generation(before.folder, manifest, before)
        if posted:
            manifest = with_new_parts(grown, manifest, self._workers)
        return manifest, Generation(before.folder, manifest, grown)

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

    def _write_strings(self, column: str, strings: Iterable[bytes]) -> None:
        rest = iter(strings)
        while step := list(islice(rest, _STRINGS_PER_STEP)):
            ends = np.fromiter(map(len, step), np.int64, len(step)).cumsum()
            self._write(f"{column}-ends", self._length(column) + ends)
            cuts = np.flatnonzero(np.diff(ends // _BYTES_PER_WRITE)) + 1
            for start, stop in pairwise([0, *cuts.tolist(), len(step)]):
                self._write(column, b"".join(step[start:stop]))
