"""What device kernels are written in: annotated functions over flat pointers, and `cu`.

A `kernel` is launched from Python and a `step` is inlined into it. `int` is int64 and `float` is
float32. `cu` holds the few primitives that differ between a GPU and numba's simulator.

A block's threads form *teams* of neighbouring *lanes*, and a team reads one row at a time. Kernels
hold for any size of block and team. Every thread of a block must reach each `cu.barrier`, and every
lane of a team each `cu.team_sum`.
"""

import importlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Final, cast

import numpy as np
from numba import config
from numba.cuda.extending import register_jitable

IS_SIMULATED: Final = bool(config.ENABLE_CUDASIM)
cu: Any = importlib.import_module(f"vstore.gpu.{'simulated' if IS_SIMULATED else 'intrinsics'}")

Bytes = Annotated[Any, np.dtype(np.uint8)]
Halves = Annotated[Any, np.dtype(np.float16)]
Floats = Annotated[Any, np.dtype(np.float32)]
Ints = Annotated[Any, np.dtype(np.int32)]
Longs = Annotated[Any, np.dtype(np.int64)]

# Conversions that mean the same compiled and simulated, under the types that annotations use.
int64 = cast("Callable[[Any], int]", np.int64)
float32 = cast("Callable[[Any], float]", np.float32)
float64 = cast("Callable[[Any], float]", np.float64)


def step[Function: Callable[..., Any]](function: Function) -> Function:
    if not IS_SIMULATED:
        register_jitable(forceinline=True)(function)
    return function


class Kernel:
    """Takes device arrays for pointers, numbers, and named tuples of those."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        self.annotations = [p.annotation for p in inspect.signature(function).parameters.values()]
        # One for each parameter of the compiled code: `int`, `float`, or a pointer's dtype.
        self.parameters = list(_leaves(self.annotations))

    def flatten(self, arguments: Sequence[Any]) -> list[Any]:
        """Compiled code trusts its arguments, so this is where they are checked."""
        flat: list[Any] = []
        for argument in arguments:
            flat += argument if isinstance(argument, tuple) else (argument,)
        return [_admit(*pair) for pair in zip(self.parameters, flat, strict=True)]


def _leaves(annotations: Sequence[Any]) -> Iterator[Any]:
    for annotation in annotations:
        if annotation in (int, float):
            yield annotation
        elif hasattr(annotation, "_fields"):
            yield from _leaves(list(annotation.__annotations__.values()))
        else:
            yield annotation.__metadata__[0]


def _admit(kind: Any, value: Any) -> Any:
    if kind is int:
        return np.int64(value)
    if kind is float:
        return np.float32(value)
    if value.dtype != kind or not value.flags.c_contiguous:
        raise TypeError(f"a kernel needs a contiguous array of {kind}; got one of {value.dtype}")
    return value


kernel = Kernel
