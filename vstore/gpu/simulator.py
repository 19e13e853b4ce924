"""A `Device` for NUMBA_ENABLE_CUDASIM=1: numba's simulator runs the kernels on NumPy's arrays."""

import math
import threading
import weakref
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from vstore.gpu import simulated
from vstore.gpu.device import MOST_SHARED_BYTES, DeviceMemoryError, Held
from vstore.gpu.language import Kernel
from vstore.vectors import Array

# The simulator runs one kernel at a time.
_lock = threading.RLock()


def _flat(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return type(argument)(*map(_flat, argument))
    if isinstance(argument, np.ndarray):
        return argument.reshape(-1)
    return np.float32(argument) if isinstance(argument, float) else argument


class Simulator:
    def __init__(self) -> None:
        self.name = "the CUDA simulator"
        self.workspace = 2**22
        self.capacity = 2**30
        self._used = 0

    def turn(self) -> AbstractContextManager[Any]:
        return _lock

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Held:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > self.free_bytes():
            raise DeviceMemoryError(f"{self.name} has too little GPU memory for {size:,} bytes")
        memory = np.full(size, simulated.GARBAGE, np.uint8)
        self._used += size
        weakref.finalize(memory, self._forget, size)
        return memory.view(dtype).reshape(shape)

    def _forget(self, size: int) -> None:
        self._used -= size

    def write(self, target: Held, values: Array) -> None:
        np.copyto(target, values, casting="no")

    def read(self, source: Held) -> Array:
        return np.array(source)

    def multiply(self, queries: Held, rows: Held, products: Held) -> None:
        products[:, : len(rows)] = queries.astype(np.float32) @ rows.astype(np.float32).T

    def launch(
        self, kernel: Kernel, grid: tuple[int, int], shared_bytes: int, *arguments: Any
    ) -> None:
        assert min(grid) > 0
        assert grid[1] < 2**16
        assert shared_bytes <= MOST_SHARED_BYTES
        kernel.flatten(arguments)
        flat = list(map(_flat, arguments))
        try:
            simulated.launch(lambda: kernel.function(*flat), grid, shared_bytes)
        finally:
            flat.clear()  # The simulator's threads leave cycles, which would keep the arrays.

    def free_bytes(self) -> int:
        return self.capacity - self._used

    def held_bytes(self) -> int:
        return self._used

    def release(self) -> None:
        pass
