"""Rows laid out list by list, in blocks that one pass of vector instructions scores together."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from vstore.errors import CorruptionError
from vstore.vectors import Array

BLOCK: Final = 64
PADDING: Final = -1


def grouping_order(assignments: Array, count: int) -> Array:
    # NumPy sorts 16-bit keys by radix, ten times as fast as wider ones.
    return np.argsort(assignments.astype(np.min_scalar_type(count)), kind="stable")


def layout_of(sizes: Array) -> tuple[Array, Array]:
    """The lists' `starts`, and for each list the padding before it."""
    starts = np.concatenate([[0], np.cumsum(-(-sizes // BLOCK))])
    return starts, starts[:-1] * BLOCK - (np.cumsum(sizes) - sizes)


@dataclass(frozen=True)
class Lists:
    # The row in each slot. Each list is padded to whole blocks.
    labels: Array
    # Each list's first block, and then the number of blocks.
    starts: Array

    @classmethod
    def of(cls, rows: Array, assignments: Array, count: int) -> "Lists":
        sizes = np.bincount(assignments, minlength=count)
        starts, shifts = layout_of(sizes)
        labels = np.full(starts[-1] * BLOCK, PADDING, np.int32)
        slots = np.arange(len(rows)) + np.repeat(shifts, sizes)
        labels[slots] = rows[grouping_order(assignments, count)]
        return cls(labels, starts)

    @classmethod
    def single(cls, rows: Array) -> "Lists":
        blocks = -(-len(rows) // BLOCK)
        labels = np.full(blocks * BLOCK, PADDING, np.int32)
        labels[: len(rows)] = rows
        return cls(labels, np.array([0, blocks]))

    @property
    def blocks(self) -> int:
        return len(self.labels) // BLOCK

    def owners(self) -> Array:
        """The list of each block."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def checked(self) -> "Lists":
        """Kernels use the starts as addresses, so those read from a file are checked first."""
        starts = self.starts
        if starts[0] != 0 or starts[-1] != self.blocks or (starts[1:] < starts[:-1]).any():
            raise CorruptionError("an index's list offsets are damaged; rebuild the index")
        return self
