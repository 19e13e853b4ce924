"""The primitives of `language` in numba's CUDA simulator, which runs a Python thread for each."""

import sys
import threading
from collections.abc import Callable
from typing import Any, Final

import numpy as np
from numba import cuda

# The simulator takes milliseconds for each barrier, so blocks have one thread unless a test says.
THREADS = 1
LANES = 1
# Memory that a kernel has not written holds this byte, which makes NaNs and wild numbers.
GARBAGE: Final = 0xFF
_PATIENCE_SECONDS: Final = 60


class _Launch:
    """What the threads of one launch share, beside their memory. Blocks run one after another."""

    def __init__(self) -> None:
        self.meetings = [threading.Barrier(LANES) for _ in range(teams())]
        self.offered: list[Any] = [None] * THREADS
        self.places: list[Any] = [None] * THREADS


_launch: _Launch


def _run_thread(call: Callable[[], None]) -> None:
    if thread() == 0:
        shared(np.uint8, 0)[:] = GARBAGE
    barrier()
    with np.errstate(all="ignore"):
        call()
    barrier()


def launch(call: Callable[[], None], grid: tuple[int, int], shared_bytes: int) -> None:
    global _launch  # noqa: PLW0603
    _launch = _Launch()
    cuda.jit(_run_thread)[grid, THREADS, 0, shared_bytes](call)


def thread() -> int:
    return int(cuda.threadIdx.x) if THREADS > 1 else 0


def threads() -> int:
    return THREADS


def lane() -> int:
    return thread() % LANES


def lanes() -> int:
    return LANES


def team() -> int:
    return thread() // LANES


def teams() -> int:
    return THREADS // LANES


def block() -> int:
    """The block's place along the grid's first axis, which is most often its query."""
    return int(cuda.blockIdx.x)


def blocks() -> int:
    return int(cuda.gridDim.x)


def split() -> int:
    """Its place along the second, among the blocks that share one query's work."""
    return int(cuda.blockIdx.y)


def splits() -> int:
    return int(cuda.gridDim.y)


def barrier() -> None:
    """Waits for the whole block. A GPU would hang on threads that wait at different barriers."""
    if THREADS > 1:
        caller = sys._getframe(1)
        _launch.places[thread()] = caller.f_code, caller.f_lineno
        is_same = cuda.syncthreads_and(True) and len(set(_launch.places)) == 1
        if not cuda.syncthreads_and(is_same):
            raise AssertionError(f"threads wait at different barriers: {_launch.places}")


def team_sum(value: Any) -> Any:
    """Gives every lane the sum over its team. This stands in for warp shuffles."""
    if LANES == 1:
        return value
    meeting, first = _launch.meetings[team()], team() * LANES
    _launch.offered[thread()] = value
    meeting.wait(_PATIENCE_SECONDS)
    total = sum(_launch.offered[first : first + LANES])
    meeting.wait(_PATIENCE_SECONDS)
    return total


def shared(dtype: Any, offset: int) -> Any:
    """The block's shared memory, from a byte offset on."""
    return cuda.shared.array(0, np.dtype(np.uint8))[offset:].view(dtype)


def fetch_add(counters: Any, at: int, value: int) -> int:
    return int(cuda.atomic.add(counters, at, value))


def fetch_min(counters: Any, at: int, value: int) -> int:
    return int(cuda.atomic.min(counters, at, value))


def compare_swap(table: Any, at: int, expected: int, value: int) -> int:
    return int(cuda.atomic.cas(table, at, expected, value))


def _aligned(values: Any, at: int, count: int) -> Any:
    """A GPU faults on a wide load that does not start on a multiple of its size."""
    if at < 0 or at % count or at + count > len(values):
        raise IndexError(f"cannot load {count} values at {at} of {len(values)}")
    return values[at : at + count]


def four(values: Any, at: int) -> Any:
    """Four float32 in one load."""
    return tuple(_aligned(values, at, 4))


widen, narrow = np.float32, np.float16


def product_of_eight(a: Any, at: int, b: Any, other_at: int) -> Any:
    """The float32 product of two runs of eight float16, each read in one load."""
    return _aligned(a, at, 8).astype(np.float32).dot(_aligned(b, other_at, 8))
