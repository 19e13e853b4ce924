"""Bytes with a checksum for each block, so that a read checks only what it touches."""

import os
from itertools import count
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from vstore.errors import CorruptionError
from vstore.storage import cache, files
from vstore.vectors import Array

BLOCK_BITS = 14
BLOCK_BYTES = 1 << BLOCK_BITS
SUM_BYTES = 8
# The page cache can back a write with a huge page only if the write fills an aligned one.
HUGE_PAGE_BYTES = 2 << 20
# A long read checks this many blocks at a time.
_RUN_BLOCKS = 256


class Extent(NamedTuple):
    """How much of a file is committed, and the checksum of its unfinished last block."""

    length: int = 0
    last_sum: int = 0

    @property
    def full_blocks(self) -> int:
        return self.length >> BLOCK_BITS


def _sums_of(data: memoryview, first_block: int) -> Array:
    """Of the full blocks. With no bytecode between them, the CPU reads ahead thrice as fast."""
    blocks = np.ndarray((len(data) >> BLOCK_BITS, BLOCK_BYTES), np.uint8, data)
    return np.fromiter(map(xxh3_64_intdigest, blocks, count(first_block)), "<u8", len(blocks))


class CheckedBytes:
    """Mapped bytes whose blocks are each checked once, on first use."""

    def __init__(
        self,
        path: str,
        data: Array,
        sums: Array,
        extent: Extent,
        earlier: "CheckedBytes | None",
        huge_pages: bool,
    ) -> None:
        self.path = path
        self.extent = extent
        self._map, self._huge_pages = data, huge_pages
        self.is_scattered: bool = earlier.is_scattered if earlier else False
        if huge_pages or self.is_scattered:
            cache.advise(data, self.is_scattered, huge_pages)
        self._is_all_sound = False
        self.unchecked = data[: extent.length]
        self._view = self.unchecked.data
        self._sums = sums[: extent.full_blocks * SUM_BYTES].view("<u8")
        self._sound = bytearray(-(-extent.length // BLOCK_BYTES))
        if earlier:
            kept = min(earlier.extent.full_blocks, extent.full_blocks)
            self._sound[:kept] = earlier._sound[:kept]

    def advise(self, is_scattered: bool) -> None:
        """Whether reads will be small and far apart."""
        if is_scattered != self.is_scattered:
            self.is_scattered = is_scattered
            cache.advise(self._map, is_scattered, self._huge_pages)
            if self._huge_pages and not is_scattered:
                # Pages that were read one by one stand in the way of huge ones.
                cache.evict(self._map, self.path)

    def read(self, start: int, stop: int) -> memoryview:
        if stop > self.extent.length:
            raise CorruptionError(
                f"{self.path} ends at {self.extent.length}; expected {stop} bytes"
            )
        block, end = start >> BLOCK_BITS, (stop + BLOCK_BYTES - 1) >> BLOCK_BITS
        while (block := self._sound.find(0, block, end)) >= 0:
            run_end = min(block + _RUN_BLOCKS, end)
            if self.is_scattered:
                cache.fetch(self._map, block << BLOCK_BITS, run_end << BLOCK_BITS)
            self._check_block(block)
            if run_end > block + 1:
                self._note_sound(block + 1, run_end)
        return self._view[start:stop]

    def check_short(self, start: int, stop: int) -> None:
        """Of committed bytes that touch two blocks at most."""
        sound = self._sound
        if not (sound[start >> BLOCK_BITS] and sound[stop - 1 >> BLOCK_BITS]):
            self.read(start, stop)

    def read_all(self) -> Array:
        self.read(0, self.extent.length)
        self._is_all_sound = True
        return self.unchecked

    def is_checked(self) -> bool:
        return self._is_all_sound or 0 not in self._sound

    def check_more(self, size: int) -> None:
        """Checks that many bytes, from the first block that is not checked yet."""
        if (block := self._sound.find(0)) >= 0:
            start = block << BLOCK_BITS
            self.read(start, min(start + size, self.extent.length))

    def check_offsets(self, offsets: Array) -> None:
        blocks = offsets >> BLOCK_BITS
        for block in set(blocks[np.frombuffer(self._sound, np.uint8)[blocks] == 0].tolist()):
            self._check_block(block)

    def check_records(self, numbers: list[int], size: int) -> None:
        """Of records that lie end to end. Those past the end are passed over."""
        sound, length = self._sound, self.extent.length
        for number in () if self._is_all_sound else numbers:
            stop = (start := number * size) + size
            if stop <= length and not (
                sound[start >> BLOCK_BITS] and sound[stop - 1 >> BLOCK_BITS] and size <= BLOCK_BYTES
            ):
                self.read(start, stop)

    def sound_spans(self, starts: Array, stops: Array) -> Array:
        """For each span of bytes, whether all of its blocks pass their checks."""
        if not len(starts):
            return np.ones(0, bool)
        firsts, ends = starts >> BLOCK_BITS, (stops + BLOCK_BYTES - 1) >> BLOCK_BITS
        low, high = int(firsts.min()), int(ends.max())
        firsts, ends, size = firsts - low, ends - low, high - low + 1
        touching = (
            np.bincount(firsts, minlength=size) - np.bincount(ends, minlength=size)
        ).cumsum()
        sound = np.frombuffer(self._sound, bool)[low:high]
        for block in np.flatnonzero((touching[:-1] > 0) & ~sound).tolist():
            self._passes(low + block)
        failures = np.append(0, np.cumsum(~sound))
        passed: Array = (failures[firsts] == failures[ends]) | (starts == stops)
        return passed

    def sums(self) -> Array:
        """The checksums of the full blocks."""
        return self._sums

    def _check_block(self, block: int) -> None:
        if not self._passes(block):
            raise CorruptionError(
                f"{self.path} fails its checksum in the block at byte {block << BLOCK_BITS}"
            )

    def _note_sound(self, first: int, stop: int) -> None:
        """Which of these blocks pass, but for an unfinished one."""
        found = _sums_of(self._view[first << BLOCK_BITS : stop << BLOCK_BITS], first)
        run = slice(first, first + len(found))
        self._sound[run] = (found == self._sums[run]).tobytes()

    def _passes(self, block: int) -> bool:
        start = block << BLOCK_BITS
        expected = self._sums.item(block) if block < len(self._sums) else self.extent.last_sum
        passes = xxh3_64_intdigest(self._view[start : start + BLOCK_BYTES], block) == expected
        self._sound[block] = passes
        return passes


class BlockWriter:
    """Appends to a file in aligned pieces, and collects the checksums of the blocks it fills."""

    def __init__(self, path: str, existing: CheckedBytes | None = None) -> None:
        self.path = path
        self.length = self._written = existing.extent.length if existing else 0
        self._sums = bytearray()
        self._unwritten = bytearray()
        # Read with a check, or damage would be sealed under the block's next checksum.
        block_start = self.length - self.length % BLOCK_BYTES
        self._open_block = bytes(existing.read(block_start, self.length)) if existing else b""

    def write(self, data: bytes | Array) -> None:
        rest = memoryview(data) if isinstance(data, bytes) else files.bytes_of(data)
        while rest:
            room = HUGE_PAGE_BYTES - self.length % HUGE_PAGE_BYTES
            piece, rest = rest[:room], rest[room:]
            self.length += len(piece)
            if len(piece) == room and not self._unwritten:
                self._put(piece)
            else:
                self._unwritten += piece
                if len(piece) == room:
                    self._flush()

    def finish(self) -> tuple[Extent, bytes]:
        """The new extent and the new full blocks' checksums. Nothing is synced yet."""
        self._flush()
        last_sum = xxh3_64_intdigest(self._open_block, self.length >> BLOCK_BITS)
        return Extent(self.length, last_sum), bytes(self._sums)

    def _flush(self) -> None:
        if self._unwritten or not os.path.exists(self.path):
            self._put(memoryview(self._unwritten))
            self._unwritten = bytearray()

    def _put(self, piece: memoryview) -> None:
        files.write_at(self.path, self._written, piece)
        first_block = self._written >> BLOCK_BITS
        self._written += len(piece)
        if self._open_block:
            piece = memoryview(self._open_block + piece)
        self._sums += _sums_of(piece, first_block).tobytes()
        self._open_block = bytes(piece[len(piece) - len(piece) % BLOCK_BYTES :])
