"""A real GPU as a `Device`: CuPy holds the memory, calls cuBLAS and launches the kernels."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Final

import numpy as np

from vstore.errors import DeviceError
from vstore.gpu.compiling import binary_of
from vstore.gpu.device import WORKSPACES, DeviceMemoryError, Held
from vstore.gpu.language import Kernel, cu
from vstore.vectors import Array

_OLDEST: Final = (7, 5)
# Temporary arrays take at most a quarter of the memory that is free at first.
_SMALLEST_WORKSPACE, _LARGEST_WORKSPACE = 2**23, 2**29
_WORKSPACE_SHARE: Final = 4 * WORKSPACES
# cuBLAS reads its two factors through pointers.
_ONE, _ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)


class Card:
    """Works on a stream of its own, in order, so memory that is freed can be used again at once."""

    def __init__(self, cupy: Any, number: int) -> None:
        self._cupy, self._runtime = cupy, cupy.cuda.runtime
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._functions: dict[Kernel, Any] = {}
        self._pool = cupy.get_default_memory_pool()
        try:
            count = self._runtime.getDeviceCount()
        except RuntimeError as error:
            raise DeviceError(f"found no GPU with a driver for CUDA 13: {error}") from error
        if number >= count:
            raise DeviceError(f"there is no GPU cuda:{number}; this process can see {count}")
        self.name = f"cuda:{number}"
        with self._failures_named():
            facts = self._runtime.getDeviceProperties(number)
            self.name += f" ({facts['name'].decode()})"
            self._capability = facts["major"], facts["minor"]
            if self._capability < _OLDEST:
                raise DeviceError(f"the GPU {self.name} is older than compute capability 7.5")
            self._device = cupy.cuda.Device(number)
            with self._device:
                self._stream = cupy.cuda.Stream(non_blocking=True)
                self._cublas = cupy.cuda.cublas
                # CuPy's handles are one for each thread, and each takes memory.
                self._handle = self._cublas.create()
                free = self.free_bytes()
        self.workspace = min(free // _WORKSPACE_SHARE, _LARGEST_WORKSPACE)
        if self.workspace < _SMALLEST_WORKSPACE:
            needed = _WORKSPACE_SHARE * _SMALLEST_WORKSPACE
            raise DeviceMemoryError(
                f"the GPU {self.name} has too little memory: {free:,} bytes free of the "
                f"{needed:,} that a search needs"
            )

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        try:
            yield
        except self._cupy.cuda.memory.OutOfMemoryError as error:
            message = f"the GPU {self.name} has too little memory: {error}"
            raise DeviceMemoryError(message) from None
        except (RuntimeError, ImportError) as error:  # From the driver, the runtime or cuBLAS.
            raise DeviceError(f"the GPU {self.name} failed: {error}") from error

    @contextmanager
    def turn(self) -> Iterator[None]:
        if os.getpid() != self._process:
            raise DeviceError(
                f"the GPU {self.name} was opened before a fork, and CUDA cannot be used after one: "
                "start workers with 'spawn', or open the store there with device='cpu'"
            )
        with self._lock, self._failures_named(), self._device, self._stream:
            yield

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Held:
        return self._cupy.empty(shape, dtype)

    def write(self, target: Held, values: Array) -> None:
        if values.size:
            target.set(values := np.ascontiguousarray(values))
            # CUDA does not promise that the copy is over, and the caller may free `values` next.
            self._stream.synchronize()

    def read(self, source: Held) -> Array:
        values: Array = source.get()
        return values

    def multiply(self, queries: Held, rows: Held, products: Held) -> None:
        # CuPy's own product would round its results to float16. cuBLAS sees each array transposed.
        cublas, runtime, dim = self._cublas, self._runtime, rows.shape[1]
        cublas.gemmEx(
            self._handle,
            *(cublas.CUBLAS_OP_T, cublas.CUBLAS_OP_N, len(rows), len(queries), dim),
            _ONE.ctypes.data,
            *(rows.data.ptr, runtime.CUDA_R_16F, dim),
            *(queries.data.ptr, runtime.CUDA_R_16F, dim),
            _ZERO.ctypes.data,
            *(products.data.ptr, runtime.CUDA_R_32F, products.shape[1]),
            cublas.CUBLAS_COMPUTE_32F,
            cublas.CUBLAS_GEMM_DEFAULT,
        )

    def launch(
        self, kernel: Kernel, grid: tuple[int, int], shared_bytes: int, *arguments: Any
    ) -> None:
        if kernel not in self._functions:
            binary, module = binary_of(kernel, self._capability), self._cupy.cuda.Module()
            module.load(binary.cubin)
            self._functions[kernel] = module.get_function(binary.entry)
        flat = tuple(kernel.flatten(arguments))
        self._functions[kernel](grid, (cu.THREADS,), flat, shared_mem=shared_bytes)

    def free_bytes(self) -> int:
        free: int = self._runtime.memGetInfo()[0] + self._pool.free_bytes()
        limit: int = self._pool.get_limit()
        return min(free, limit - self._pool.used_bytes()) if limit else free

    def held_bytes(self) -> int:
        return int(self._pool.total_bytes())

    def release(self) -> None:
        # A store must close after a fork, or after its GPU has failed.
        with suppress(DeviceError), self.turn():
            self._pool.free_all_blocks(self._stream)
