"""Arrays too large for private memory: written in pieces to a nameless file, and then mapped."""

import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import accumulate
from typing import IO, Final

import numpy as np

from vstore.storage import files
from vstore.vectors import Array

# Pieces of up to this size in all stay in memory, and so does a lone piece of any size.
_HELD_BYTES: Final = 1 << 22
_ALIGNMENT: Final = 8


class _Spool:
    def __init__(self, folder: str, stack: ExitStack, first: Array) -> None:
        self._folder, self._stack = folder, stack
        self._held, self._length, self._size = [first], len(first), first.nbytes
        self._dtype, self._shape = first.dtype, first.shape[1:]
        self._file: IO[bytes] | None = None

    def append(self, piece: Array) -> None:
        self._held.append(piece)
        self._length += len(piece)
        self._size += piece.nbytes
        if self._size <= _HELD_BYTES:
            return
        with files.storage_errors("write a temporary file in", self._folder):
            if self._file is None:
                file = tempfile.TemporaryFile(buffering=0, dir=self._folder)  # noqa: SIM115
                self._file = self._stack.enter_context(file)
            for held in self._held:
                files.write_all(self._file.fileno(), self._file.seek(0, 2), files.bytes_of(held))
        self._held = []

    def array(self) -> Array:
        if self._file is None:
            return np.concatenate(self._held) if len(self._held) > 1 else self._held[0]
        with files.storage_errors("map a temporary file in", self._folder):
            data = files.map_open(self._file.fileno(), self._size)
        return data.view(self._dtype).reshape(self._length, *self._shape)


def spool_each(folder: str, pieces: Iterable[Mapping[str, Array]]) -> dict[str, Array]:
    """For each name, its pieces end to end. A file's space is freed with its array, or a kill."""
    spools: dict[str, _Spool] = {}
    with ExitStack() as stack:
        for named in pieces:
            for name, piece in named.items():
                if name in spools:
                    spools[name].append(piece)
                else:
                    spools[name] = _Spool(folder, stack, piece)
        return {name: spool.array() for name, spool in spools.items()}


def spooled(folder: str, pieces: Iterable[Array]) -> Array:
    """One or more pieces, end to end."""
    return spool_each(folder, ({"": piece} for piece in pieces))[""]


def parked(folder: str, arrays: Sequence[Array]) -> list[Array]:
    """Copies of the arrays, in one nameless file."""
    sizes = [array.nbytes + -array.nbytes % _ALIGNMENT for array in arrays]
    offsets = list(accumulate(sizes, initial=0))
    with (
        files.storage_errors("write a temporary file in", folder),
        tempfile.TemporaryFile(buffering=0, dir=folder) as file,
    ):
        for array, offset in zip(arrays, offsets, strict=False):
            files.write_all(file.fileno(), offset, files.bytes_of(array))
        data = files.map_open(file.fileno(), offsets[-1])
    return [np.ndarray(a.shape, a.dtype, data, at) for a, at in zip(arrays, offsets, strict=False)]


@dataclass(frozen=True)
class Room:
    """What a build may use: bytes of memory, and a folder for what does not fit them."""

    memory: int = sys.maxsize
    folder: str = "."

    def gather(self, pieces: Iterable[Mapping[str, Array]]) -> dict[str, Array]:
        return spool_each(self.folder, pieces)


AMPLE: Final = Room()
