"""Append-only files, each with its checksums in a second file beside it."""

import struct

import numpy as np

from vstore.storage import files
from vstore.storage.blocks import SUM_BYTES, BlockWriter, CheckedBytes, Extent
from vstore.vectors import Array

SUMS_SUFFIX = ".sums"
INT_BYTES = 8
_MIN_SPARE_BYTES = 1 << 16
_ONE_INT = struct.Struct("<q")
_TWO_INTS = struct.Struct("<qq")


class Column(CheckedBytes):
    """The committed part of an append-only file."""

    def __init__(
        self, path: str, extent: Extent, earlier: "Column | None" = None, huge_pages: bool = False
    ) -> None:
        self._map: Array = files.map_file(
            path,
            extent.length,
            spare=extent.length // 4 + _MIN_SPARE_BYTES,
            reuse=earlier._map if earlier else files.NO_BYTES,
            huge_pages=huge_pages,
        )
        sums = files.map_file(path + SUMS_SUFFIX, extent.full_blocks * SUM_BYTES)
        super().__init__(path, self._map, sums, extent, earlier)

    @property
    def int_count(self) -> int:
        return self.extent.length // INT_BYTES

    def int_at(self, position: int) -> int:
        start = position * INT_BYTES
        value: int = _ONE_INT.unpack(self.read(start, start + INT_BYTES))[0]
        return value

    def ints(self, start: int = 0, stop: int | None = None) -> Array:
        end = self.extent.length if stop is None else stop * INT_BYTES
        return np.frombuffer(self.read(start * INT_BYTES, end), "<i8")


def bounds_of(ends: Column, start: int, stop: int) -> Array:
    """Where each string of a range starts, and then where the last one ends."""
    return ends.ints(start - 1, stop) if start else np.append(0, ends.ints(0, stop))


def string_at(strings: Column, ends: Column, position: int) -> memoryview:
    """One of the byte strings that lie end to end in `strings`."""
    if not strings.extent.length:
        return strings.read(0, 0)
    if position == 0:
        return strings.read(0, ends.int_at(0))
    middle = position * INT_BYTES
    return strings.read(*_TWO_INTS.unpack(ends.read(middle - INT_BYTES, middle + INT_BYTES)))


class ColumnWriter(BlockWriter):
    """Writes past a column's committed length, where readers never look."""

    def __init__(self, column: Column) -> None:
        super().__init__(column.path, column)
        self._sums_offset = column.extent.full_blocks * SUM_BYTES

    def close(self, unsynced: set[str]) -> Extent:
        """Adds the files it wrote to `unsynced`."""
        extent, sums = self.finish()
        unsynced.add(self.path)
        if sums:
            files.write_at(self.path + SUMS_SUFFIX, self._sums_offset, sums)
            unsynced.add(self.path + SUMS_SUFFIX)
        return extent
