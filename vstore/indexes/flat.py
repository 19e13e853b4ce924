"""Exact search that screens on 8-bit codes and reads only the vectors that survive."""

from collections.abc import Iterator, Mapping

import numpy as np

from vstore.codes.lists import BLOCK, Lists
from vstore.codes.nearest import SCREEN_COST, Flat, centre_of, search
from vstore.codes.screen import encode, screen_of
from vstore.indexes.data import IndexData
from vstore.indexes.method import Method
from vstore.indexes.shares import for_share
from vstore.kernels.rows import round_up, rows_for
from vstore.kernels.structs import pin
from vstore.kernels.workers import Workers
from vstore.storage.spool import AMPLE, Room
from vstore.vectors import Array, Vectors

# Beside its code, a row has three factors and a label.
_ROW_BYTES = 16


def least_memory(count: int, dim: int, given: Mapping[str, int]) -> int:
    """For a block of rows, and another on its way to the disk."""
    return 2 * BLOCK * (dim + _ROW_BYTES)


def build(vectors: Vectors, rows: Array, workers: Workers, room: Room = AMPLE) -> IndexData:
    stored, count = rows_for(vectors), len(rows)
    centre, size = centre_of(stored, rows), room.memory // least_memory(0, vectors.dim, {}) * BLOCK

    def parts() -> Iterator[dict[str, Array]]:
        for start in range(0, max(count, 1), size):
            part = rows[start : start + size]
            inner = for_share(workers, "encoding", start, start + len(part), count)
            arrays = encode(stored, Lists.single(part), centre, inner)
            yield {name: arrays[name] for name in ("codes", "factors", "labels")}

    starts = np.array([0, round_up(count, BLOCK) // BLOCK])
    arrays = room.gather(parts()) | {"starts": starts, "centres": centre}
    scanned = arrays["codes"].nbytes + arrays["factors"].nbytes
    return IndexData("flat", {}, {}, arrays, len(rows), len(vectors), scanned)


def method(index: IndexData, vectors: Vectors) -> Method:
    flat = pin(Flat(screen_of(index.arrays), index.covered))
    return Method("flat", search, flat, fixed_cost=index.rows * SCREEN_COST)
