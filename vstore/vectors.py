"""A store's vectors as the layers without files see them."""

from dataclasses import dataclass, field, replace
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from vstore.metrics import Metric

Array = NDArray[Any]

# The places of a paging state: whether the vectors may be out of memory; whether searches have
# lately read from the disk; the size of the blocks in which hits are checked; and that of the
# blocks in which the index is asked for, or 0 if it is in memory.
IS_PAGED, IS_COLD, CHECKED_BYTES, INDEX_GRAIN = range(4)
IN_MEMORY: Final = np.zeros(4, np.int64)
# Linux may cut short a longer request to read ahead.
MOST_FETCHED_BYTES: Final = 1 << 17


@dataclass(frozen=True, eq=False)
class Vectors:
    """Rows in write order: those in the mapped file, then those of recent small commits.

    Both runs are C-contiguous, shaped (rows, dim), and float32 or float16 alike.
    """

    filed: Array
    recent: Array
    metric: Metric
    # `engine.paging` changes it while searches run.
    paging: Array = field(default_factory=lambda: IN_MEMORY)
    # Scans leave out the rows before this one.
    first: int = 0

    @classmethod
    def of(cls, matrix: Array, metric: Metric) -> "Vectors":
        return cls(matrix, matrix[:0], metric)

    @property
    def dim(self) -> int:
        return int(self.filed.shape[1])

    def __len__(self) -> int:
        return len(self.filed) + len(self.recent)

    def between(self, first: int, stop: int) -> "Vectors":
        """The rows keep their numbers."""
        recent = self.recent[: max(stop - len(self.filed), 0)]
        return replace(self, filed=self.filed[:stop], recent=recent, first=first)

    def take(self, rows: Array) -> Array:
        """Copies of the numbered rows, in the stored dtype."""
        in_file = rows < len(self.filed)
        if in_file.all():
            return self.filed[rows]
        taken = np.empty((len(rows), self.dim), self.filed.dtype)
        taken[in_file] = self.filed[rows[in_file]]
        taken[~in_file] = self.recent[rows[~in_file] - len(self.filed)]
        return taken
