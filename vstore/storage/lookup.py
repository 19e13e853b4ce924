"""Finds where a key stands in a column, through a few sorted parts.

A binary search reads unchecked bytes on its way. That is safe because the two keys on either
side of where it lands are checked: if they are sound, the place is the right one.
"""

import bisect
import sys
from collections.abc import Sequence

import numpy as np

from vstore.storage.arrays import ArrayFile, ArrayFileEntry, write_arrays
from vstore.storage.merging import Run, merged
from vstore.storage.spool import spool_each
from vstore.vectors import Array

LOOKUP_SUFFIX = ".lookup"
# Each part stays over this many times the size of the next, so n keys make O(log n) parts.
_GROWTH = 2
_ITEM_BYTES = 8
# A merge holds this many keys in memory.
MERGED_KEYS = 1 << 20


class _Part:
    """The keys of one range of positions, sorted, with equal keys in position order."""

    def __init__(self, folder: str, entry: ArrayFileEntry) -> None:
        self.entry = entry
        self.file = ArrayFile(folder, entry)
        self.keys = self.file.arrays["keys"]
        self.positions = self.file.arrays["positions"]
        self._key_view, self._position_view = self.keys.data, self.positions.data
        self._positions_offset = self.file.offsets["positions"]

    def find(self, key: int, before: int) -> int:
        keys, check = self._key_view, self.file.check_short
        place = bisect.bisect_right(keys, key) - 1
        while place >= 0:
            offset = place * _ITEM_BYTES
            check(offset, offset + 2 * _ITEM_BYTES)
            if keys[place] != key:
                return -1
            offset += self._positions_offset
            check(offset, offset + _ITEM_BYTES)
            if (position := self._position_view[place]) < before:
                return position
            place -= 1
        check(0, _ITEM_BYTES)
        return -1

    def find_last(self, keys: Array) -> Array:
        places = np.maximum(self.keys.searchsorted(keys, "right") - 1, 0)
        offsets = places * _ITEM_BYTES
        self.file.check_offsets(np.concatenate([offsets, offsets + _ITEM_BYTES]))
        present = self.keys[places] == keys
        self.file.check_offsets(self._positions_offset + offsets[present])
        return np.where(present, self.positions[places], -1)


class Lookup:
    """Parts over consecutive ranges of one key column, oldest first."""

    def __init__(
        self, folder: str, entries: Sequence[ArrayFileEntry], earlier: "Lookup | None" = None
    ) -> None:
        known = {part.entry.name: part for part in earlier._parts} if earlier else {}
        self._folder = folder
        self._parts: list[_Part] = [known.get(e.name) or _Part(folder, e) for e in entries]

    def find(self, key: int, before: int = sys.maxsize) -> int:
        """The key's last position before the one given, or -1."""
        for part in reversed(self._parts):
            if (position := part.find(key, before)) >= 0:
                return position
        return -1

    def find_last(self, keys: Array) -> Array:
        """The last position of each key, or -1."""
        positions = np.full(len(keys), -1)
        if self._parts:
            order = keys.argsort()  # Sorted keys walk each part in one direction.
            ascending = keys[order]
            for part in self._parts:
                positions[order] = np.maximum(positions[order], part.find_last(ascending))
        return positions

    def write_extended(self, keys: Array) -> list[ArrayFileEntry]:
        """The parts once `keys` follow in the column. The last is a new file, not yet synced."""
        start = sum(len(part.keys) for part in self._parts)
        kept, order = list(self._parts), keys.argsort(kind="stable")
        runs = [Run(keys[order], start + order)]
        while kept and len(kept[-1].keys) <= _GROWTH * sum(len(run.keys) for run in runs):
            part = kept.pop()
            part.file.read_all()
            runs.insert(0, Run(part.keys, part.positions))
        pieces = ({"keys": run.keys, "positions": run.values} for run in merged(runs, MERGED_KEYS))
        arrays = spool_each(self._folder, pieces)
        return [*(part.entry for part in kept), write_arrays(self._folder, LOOKUP_SUFFIX, arrays)]
