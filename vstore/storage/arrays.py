"""Named arrays in one file that is written once and never changed."""

import math
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from vstore.storage import files
from vstore.storage.blocks import SUM_BYTES, BlockWriter, CheckedBytes, Extent
from vstore.vectors import Array

ALIGNMENT = 64


class ArrayFileEntry(NamedTuple):
    """What the manifest records of an array file."""

    name: str
    length: int
    last_sum: int
    # For each array: its dtype, shape and byte offset.
    layout: Mapping[str, Any]

    @property
    def extent(self) -> Extent:
        return Extent(self.length, self.last_sum)

    @property
    def disk_bytes(self) -> int:
        return self.length + self.extent.full_blocks * SUM_BYTES


def write_arrays(folder: str, suffix: str, arrays: Mapping[str, Array]) -> ArrayFileEntry:
    """Writes a new file, without syncing it."""
    name = files.unique_name(suffix)
    writer = BlockWriter(os.path.join(folder, name))
    layout = {}
    for key, array in arrays.items():
        layout[key] = [array.dtype.str, list(array.shape), writer.length]
        writer.write(array)
        writer.write(bytes(-writer.length % ALIGNMENT))
    extent, sums = writer.finish()
    files.write_at(writer.path, extent.length, sums)
    return ArrayFileEntry(name, *extent, layout)


class ArrayFile(CheckedBytes):
    """A mapped array file. Its `arrays` are not checked until their bytes are `read`."""

    def __init__(self, folder: str, entry: ArrayFileEntry, huge_pages: bool = False) -> None:
        path = os.path.join(folder, entry.name)
        data = files.map_file(path, entry.disk_bytes)
        super().__init__(path, data, data[entry.length :], entry.extent, None, huge_pages)
        self.arrays: dict[str, Array] = {}
        self.offsets: dict[str, int] = {}
        for key, (dtype, shape, offset) in entry.layout.items():
            size = math.prod(shape) * np.dtype(dtype).itemsize
            self.arrays[key] = data[offset : offset + size].view(dtype).reshape(shape)
            self.offsets[key] = offset

    def checked(self, key: str) -> Array:
        array, start = self.arrays[key], self.offsets[key]
        self.read(start, start + array.nbytes)
        return array
