"""A growing set of rows on a device: their codes and vectors, each resident if there is room."""

from typing import Final

import numpy as np

from vstore.gpu.codes import LOAD, Codes, Stored, encode, weights_for
from vstore.gpu.device import WORKSPACES, Device, DeviceMemoryError, Held, upload
from vstore.gpu.pool import Allowed
from vstore.kernels.rows import DOT, round_up, rows_for, working_matrix
from vstore.vectors import Array, Vectors

_CENTRE_SAMPLE: Final = 256
# This many blocks keep every multiprocessor of a large GPU busy.
FULL_GRID: Final = 2048
_ROWS_PER_BLOCK: Final = 16


class Space:
    """Rows never change, so each call is given the state that it searches: a prefix of them all."""

    def __init__(self, device: Device, vectors: Vectors, capacity: int = 0) -> None:
        rows = rows_for(vectors)
        self.device = device
        self.capacity = max(capacity, len(vectors))
        self.dim, self.metric, self.row_bytes = rows.dim, rows.metric, rows.row_bytes
        self.padded_dim = round_up(rows.dim, LOAD)
        self.weights = weights_for(self.metric, self.padded_dim)
        # How many rows are uploaded or coded at a time.
        self.chunk = max(device.workspace // (4 * self.padded_dim) // LOAD, 1) * LOAD
        sample = working_matrix(
            rows, np.arange(0, len(vectors), 1 + len(vectors) // _CENTRE_SAMPLE)
        )
        # A far row would drag a mean away, and all the others' codes would then be alike.
        self._centre = upload(device, np.median(sample, axis=0) * np.float32(self.metric != DOT))
        self._dtype = vectors.filed.dtype
        self._none = {kind: device.empty((0,), kind) for kind in ("f2", "f4", "i4", "u1")}
        # What is resident and how many rows it holds. None stands for what did not fit.
        self._arrays: dict[str, tuple[Held, ...] | None] = {}
        self._filled = {"vectors": 0, "codes": 0}

    def as_stored(self, matrix: Held) -> Stored:
        if matrix.dtype == np.float16:
            return Stored(self._none["f4"], matrix, 1, self.dim, self.metric)
        return Stored(matrix, self._none["f2"], 0, self.dim, self.metric)

    def allowed(self, rows: int, excluded: Array | None = None) -> Allowed:
        if excluded is None or not len(excluded):
            return Allowed(self._none["u1"], 0, rows)
        return Allowed(upload(self.device, excluded), len(excluded), rows)

    def listing(self, numbers: Array | None) -> tuple[Held, int]:
        """A kernel's optional list of rows, and whether there is one."""
        if numbers is None:
            return self._none["i4"], 0
        return upload(self.device, numbers.astype(np.int32, copy=False)), 1

    def vectors(self, vectors: Vectors) -> Held | None:
        """Every row's vector, or None where they have to be read from the file."""
        if "vectors" not in self._arrays:
            fits = self._fits(self.row_bytes)
            shape = self.capacity, self.dim
            self._arrays["vectors"] = (self.device.empty(shape, self._dtype),) if fits else None
        if (arrays := self._arrays["vectors"]) is None:
            return None
        while (start := self._filled["vectors"]) < len(vectors):
            run = _run_of(vectors, start, start + self.chunk)
            self.device.write(arrays[0][start : start + len(run)], run)
            self._filled["vectors"] += len(run)
        return arrays[0]

    def codes(self, vectors: Vectors) -> Codes | None:
        """Every row's code, or None where each search has to make them again."""
        if "codes" not in self._arrays:
            fits = self._fits(2 * self.padded_dim + 4)
            self._arrays["codes"] = self._new_codes(self.capacity)[:2] if fits else None
        if (arrays := self._arrays["codes"]) is None:
            return None
        while (start := self._filled["codes"]) < len(vectors):
            if (resident := self.vectors(vectors)) is None:
                run = upload(self.device, _run_of(vectors, start, start + self.chunk))
            else:
                run = resident[start : len(vectors)]
            self._encode(run, None, Codes(arrays[0][start:], arrays[1][start:], self.padded_dim))
            self._filled["codes"] += len(run)
        return Codes(arrays[0], arrays[1], self.padded_dim)

    def require_codes(self, vectors: Vectors, kind: str) -> Codes:
        if (codes := self.codes(vectors)) is None:
            size = self.capacity * (2 * self.padded_dim + 4) + WORKSPACES * self.device.workspace
            raise DeviceMemoryError(
                f"the GPU {self.device.name} has too little memory for the {kind} index: it needs "
                f"{size:,} bytes more, and {self.device.free_bytes():,} are free. "
                "ivf_pq needs less, and exact=True streams the rows from the file"
            )
        return codes

    def gather(self, vectors: Vectors, numbers: Array) -> tuple[Held, Array | None]:
        """A matrix with the ascending numbered rows, and their places unless it has just those."""
        if (resident := self.vectors(vectors)) is not None:
            return resident, numbers
        run = _run_of(vectors, int(numbers[0]), int(numbers[-1]) + 1)
        is_run = len(run) == len(numbers) == numbers[-1] + 1 - numbers[0]
        return upload(self.device, run if is_run else vectors.take(numbers)), None

    def encode(self, matrix: Held, places: Array | None = None) -> Codes:
        """New codes, for all of the matrix or for the rows at some places."""
        codes = self._new_codes(len(matrix if places is None else places))
        self._encode(matrix, places, codes)
        return codes

    def _encode(self, matrix: Held, places: Array | None, codes: Codes) -> None:
        count = len(matrix if places is None else places)
        grid = min(-(-count // _ROWS_PER_BLOCK), FULL_GRID), 1
        arguments = self.as_stored(matrix), *self.listing(places), count, self._centre, codes
        self.device.launch(encode, grid, 0, *arguments)

    def _new_codes(self, count: int) -> Codes:
        directions = self.device.empty((count, self.padded_dim), np.float16)
        lengths = self.device.empty((round_up(count, LOAD),), np.float32)
        return Codes(directions, lengths, self.padded_dim)

    def _fits(self, row_bytes: int) -> bool:
        device = self.device
        return self.capacity * row_bytes + WORKSPACES * device.workspace <= device.free_bytes()


def _run_of(vectors: Vectors, start: int, stop: int) -> Array:
    """A view of these rows, or of those of them that lie in the file."""
    filed = len(vectors.filed)
    return (
        vectors.filed[start:stop] if start < filed else vectors.recent[start - filed : stop - filed]
    )
