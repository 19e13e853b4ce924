"""Append-only files, each with its checksums in a second file beside it."""

import ctypes
import struct
from contextlib import suppress

import numpy as np

from vstore.errors import CorruptionError
from vstore.storage import files
from vstore.storage.blocks import BLOCK_BYTES, SUM_BYTES, BlockWriter, CheckedBytes, Extent
from vstore.vectors import Array

SUMS_SUFFIX = ".sums"
INT_BYTES = 8
_MIN_SPARE_BYTES = 1 << 16
RUN_BITS = 7
_MOST_RUN_BYTES = 1 << 17
_ONE_INT = struct.Struct("<q")
_OFFSETS_ONLY, WHOLE_RUN = 1, 2


class Column(CheckedBytes):
    """The committed part of an append-only file."""

    def __init__(
        self, path: str, extent: Extent, earlier: "Column | None" = None, huge_pages: bool = False
    ) -> None:
        data = files.map_file(
            path,
            extent.length,
            spare=extent.length // 4 + _MIN_SPARE_BYTES,
            reuse=earlier._map if earlier else files.NO_BYTES,
        )
        sums = files.map_file(path + SUMS_SUFFIX, extent.full_blocks * SUM_BYTES)
        super().__init__(path, data, sums, extent, earlier, huge_pages)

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

    def ints_at(self, positions: Array) -> Array:
        self.check_offsets(positions.astype(np.int64) * INT_BYTES)
        values: Array = self.unchecked.view("<i8")[positions]
        return values

    def check_spans(self, starts: Array, stops: Array) -> None:
        """Afterwards, each span is known to lie within the column."""
        if not len(starts):
            return
        if starts.min() < 0 or stops.max() > self.extent.length:
            raise CorruptionError(f"{self.path} ends at {self.extent.length}; expected more bytes")
        starts, stops = _runs(starts, stops)
        long = stops - starts > BLOCK_BYTES
        for start, stop in zip(starts[long].tolist(), stops[long].tolist(), strict=True):
            self.read(start, stop)
        filled = starts < stops
        self.check_offsets(np.concatenate([starts[filled], stops[filled] - 1]))


def _runs(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Joins each span to the next if that begins where it ends. There is at least one."""
    apart = np.ones(len(starts) + 1, bool)
    np.not_equal(starts[1:], stops[:-1], out=apart[1:-1])
    return starts[apart[:-1]], stops[apart[1:]]


def bounds_of(ends: Column, start: int, stop: int) -> Array:
    """Where each string of a range starts, and then where the last one ends."""
    return ends.ints(start - 1, stop) if start else np.append(0, ends.ints(0, stop))


class StringColumn:
    """Byte strings that lie end to end in one column, and end where another column says."""

    def __init__(self, strings: Column, ends: Column) -> None:
        self._strings, self._ends = strings, ends
        self._bytes, self._offsets = strings.unchecked.data, ends.unchecked.view("<i8").data
        # For each run of strings, how much of it was checked. Hits read two strings each.
        self._checked = bytearray((ends.int_count >> RUN_BITS) + 1)

    def at(self, position: int) -> memoryview:
        checked = self._checked[position >> RUN_BITS]
        if position and checked == WHOLE_RUN:
            return self._bytes[self._offsets[position - 1] : self._offsets[position]]
        if not self._bytes:
            return self._bytes
        if not (checked or self._check_run(position >> RUN_BITS)):
            self._ends.ints(max(position - 1, 0), position + 1)
        start = self._offsets[position - 1] if position else 0
        return self._strings.read(start, self._offsets[position])

    def arrays(self) -> tuple[Array, Array, Array]:
        """For a kernel: the bytes, their ends, and how much of each run `at` has checked by now."""
        ends = self._ends.unchecked.view("<i8")
        return self._strings.unchecked, ends, np.frombuffer(self._checked, np.uint8)

    def each(self, positions: Array) -> list[bytes]:
        return self._copies(*self._checked_spans(positions))

    def sizes(self, positions: Array) -> Array:
        starts, stops = self._checked_spans(positions)
        sizes: Array = stops - starts
        return sizes

    def joined(self, positions: Array) -> tuple[bytes, Array]:
        """At least one string, end to end, and the size of each."""
        starts, stops = self._checked_spans(positions)
        return self.join(starts, stops), stops - starts

    def join(self, starts: Array, stops: Array) -> bytes:
        """At least one span that is known to be sound, end to end."""
        return b"".join(self._copies(*_runs(starts, stops)))

    def _checked_spans(self, positions: Array) -> tuple[Array, Array]:
        if not self._bytes:
            return (nothing := np.zeros(len(positions), np.int64)), nothing
        stops = self._ends.ints_at(positions)
        starts = np.where(positions > 0, self._ends.ints_at(np.maximum(positions - 1, 0)), 0)
        self._strings.check_spans(starts, stops)
        return starts, stops

    def _copies(self, starts: Array, stops: Array) -> list[bytes]:
        """A pointer's slices are bytes, where a memoryview's would each need a second object."""
        chars = self._strings.unchecked.ctypes.data_as(ctypes.POINTER(ctypes.c_char))
        spans = zip(starts.tolist(), stops.tolist(), strict=True)
        return [chars[start:stop] for start, stop in spans]  # type: ignore[misc]

    def spans(self, positions: Array) -> tuple[Array, Array, Array]:
        """Where each string starts and stops, and whether it is sound. Damage raises nothing."""
        ends, length = self._ends.unchecked.view("<i8"), self._strings.extent.length
        before = np.maximum(positions - 1, 0)
        stops = ends[positions].clip(0, length)
        starts = np.minimum(np.where(positions > 0, ends[before], 0).clip(0), stops)
        sound = self._ends.sound_spans(before * INT_BYTES, (positions + 1) * INT_BYTES)
        # A column with no bytes needs no offsets.
        return starts, stops, (sound | (length == 0)) & self._strings.sound_spans(starts, stops)

    def slices(self, starts: Array, stops: Array) -> list[memoryview]:
        return list(map(self._bytes.__getitem__, map(slice, starts.tolist(), stops.tolist())))

    def _check_run(self, run: int) -> int:
        """Only a short run is checked whole. Damage in it is left to the reads that meet it."""
        first, stop = run << RUN_BITS, min((run + 1) << RUN_BITS, len(self._offsets))
        with suppress(CorruptionError):
            bounds = bounds_of(self._ends, first, stop)
            self._checked[run] = _OFFSETS_ONLY
            start, end = bounds.item(0), bounds.item(-1)
            if end - start <= _MOST_RUN_BYTES:
                self._strings.read(start, end)
                self._checked[run] = WHOLE_RUN
        return self._checked[run]


class ColumnWriter(BlockWriter):
    """Writes past a column's committed length, where readers never look."""

    def __init__(self, column: Column) -> None:
        super().__init__(column.path, column)
        self._sums_offset = column.extent.full_blocks * SUM_BYTES

    def close(self) -> Extent:
        """Nothing is synced yet."""
        extent, sums = self.finish()
        if sums:
            files.write_at(self.path + SUMS_SUFFIX, self._sums_offset, sums)
        return extent

    def _put(self, piece: memoryview) -> None:
        super()._put(piece)
        files.start_writing_back(self.path)  # The disk works while the next piece is made.
