"""The steps of a build that a GPU takes over. Both are exact searches."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from vstore.clustering.points import Assign
from vstore.gpu.device import Device
from vstore.gpu.exact import Fixed
from vstore.gpu.pool import as_found
from vstore.kernels.found import distances_of, rows_of
from vstore.kernels.rows import working_matrix
from vstore.kernels.structs import Pinned
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# Searches on the handle, and Ctrl-C, wait for at most one slice of this many rows.
_SLICE: Final = 4096


@dataclass(frozen=True)
class BuildSteps:
    device: Device

    def assigner(self, centroids: Array) -> Assign:
        """Stands in for `clustering.exact.assign_exactly`."""
        with self.device.turn():
            centres = Fixed(self.device, centroids)

        def assign(pinned: Pinned, start: int, stop: int) -> None:
            task = pinned.source
            points = working_matrix(task.rows, task.numbers[start:stop])
            with self.device.turn():
                keys = centres.nearest(points, 1)
            found = as_found(keys, keys)
            task.labels[start:stop] = rows_of(found)[:, 0]
            task.distances[start:stop] = distances_of(found)[:, 0] ** 2

        return assign

    def neighbours(self, matrix: Array, count: int, workers: Workers) -> Array:
        """For each row, the numbers of the `count` nearest, in order."""
        nearest = np.empty((len(matrix), count), np.int32)
        with self.device.turn():
            rows = Fixed(self.device, matrix)

        def find(start: int, stop: int) -> None:
            with self.device.turn():
                nearest[start:stop] = rows.nearest(matrix[start:stop], count).astype(np.int32)

        Workers(1, workers.progress).run(find, len(matrix), _SLICE, "linking")
        return nearest
