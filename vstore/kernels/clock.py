"""A clock for timing work that may run a kernel for the first time."""

import time

from vstore.kernels.compiler import Kernel


def working_seconds() -> float:
    """Stands still while the process compiles kernels or loads them."""
    return time.perf_counter() - Kernel.preparing_seconds
