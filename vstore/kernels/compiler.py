"""The decorators that turn annotated functions into machine code.

A `kernel` is called from Python, compiled on first use and cached on disk. A `step` is inlined
into its caller, and a `routine` is a large step kept as a function of its own. Annotations give
the types: `int` is int64 and `float` is float32.
"""

import functools
from collections.abc import Callable
from functools import cached_property
from time import perf_counter
from typing import Any, ClassVar, cast

import numpy as np

from vstore.kernels.cache import cached_code
from vstore.kernels.intrinsics import Deferred, pipeline
from vstore.kernels.loading import load_code
from vstore.kernels.structs import admit, parameters_of
from vstore.kernels.workers import preparing


def step[Function: Callable[..., Any]](function: Function) -> Function:
    return cast("Function", Deferred(lambda: pipeline.dispatcher_of(function, forceinline=True)))


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    return cast("Function", Deferred(lambda: pipeline.dispatcher_of(function)))


class Kernel:
    """Runs without the GIL. Takes arrays for pointers, and named tuples, pinned or not."""

    # What this process has spent on compiling kernels and loading them.
    preparing_seconds: ClassVar[float] = 0.0

    def __init__(self, function: Callable[..., Any], keeps_gil: bool = False) -> None:
        self.function = function
        self._keeps_gil = keeps_gil
        self._parameters = parameters_of(function)

    @cached_property
    def unchecked(self) -> Callable[..., Any]:
        """The bare entry point, for callers sure of their arrays and with their tuples pinned."""
        with preparing:
            # Another thread may have prepared it while this one waited.
            if "unchecked" not in vars(self):
                self.unchecked = self._prepare()
        return self.unchecked

    def _prepare(self) -> Callable[..., Any]:
        start = perf_counter()
        entry = load_code(self.function.__name__, cached_code(self.function, self._compile))
        Kernel.preparing_seconds += perf_counter() - start
        return entry

    def _compile(self) -> bytes:
        return pipeline.machine_code(self.function, self._keeps_gil)

    def __call__(self, *args: Any) -> Any:
        return self.unchecked(*[admit(*pair) for pair in zip(self._parameters, args, strict=True)])


kernel = Kernel
# For work so short that handing the GIL to another thread would cost more than it frees.
brief_kernel = functools.partial(Kernel, keeps_gil=True)
# Keeps a value in float32, which is what `float` means in a kernel's annotations.
single = cast("Callable[[float], float]", np.float32)
