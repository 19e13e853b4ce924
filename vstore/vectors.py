"""A store's vectors as the layers without files see them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vstore.metrics import Metric

Array = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Vectors:
    """Rows in write order: those in the mapped file, then those of recent small commits.

    Both runs are C-contiguous, shaped (rows, dim), and float32 or float16 alike.
    """

    filed: Array
    recent: Array
    metric: Metric

    @classmethod
    def of(cls, matrix: Array, metric: Metric) -> "Vectors":
        return cls(matrix, matrix[:0], metric)

    @property
    def dim(self) -> int:
        return int(self.filed.shape[1])

    def __len__(self) -> int:
        return len(self.filed) + len(self.recent)

    def take(self, rows: Array) -> Array:
        """Copies of the numbered rows, in the stored dtype."""
        in_file = rows < len(self.filed)
        if in_file.all():
            return self.filed[rows]
        taken = np.empty((len(rows), self.dim), self.filed.dtype)
        taken[in_file] = self.filed[rows[in_file]]
        taken[~in_file] = self.recent[rows[~in_file] - len(self.filed)]
        return taken
