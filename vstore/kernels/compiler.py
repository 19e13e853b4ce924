"""The decorators that turn annotated functions into machine code.

A `kernel` is called from Python, compiled on first use and cached on disk. A `step` is inlined
into its caller, and a `routine` is a large step kept as a function of its own. Annotations give
the types: `int` is int64 and `float` is float32.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba.core.registry import CPUDispatcher

from vstore.kernels.cache import open_cache
from vstore.kernels.pipeline import KernelCompiler, StepCompiler
from vstore.kernels.pointers import Pointer
from vstore.kernels.structs import Struct, check_array, numba_type, pin

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels own no Python objects, so they need no reference counting.
_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def _declared_types(function: Callable[..., Any]) -> list[Any]:
    return [numba_type(p.annotation) for p in inspect.signature(function).parameters.values()]


class _Step(CPUDispatcher):
    def get_call_template(self, args: Any, keywords: Any) -> Any:
        # Converting arguments to the declared types compiles a step once, not once a literal.
        args = [
            given if declared is None or isinstance(declared, Struct) else declared
            for given, declared in zip(args, _declared_types(self.py_func), strict=True)
        ]
        return super().get_call_template(args, keywords)

    def add_overload(self, compiled: Any) -> None:
        # A step has no machine code of its own, so a bare token stands for its entry point.
        token = object()
        self.targetctx.insert_user_function(token, compiled.fndesc, [compiled.library])
        self.overloads[tuple(compiled.signature.args)] = compiled._replace(entry_point=token)


def _inner(function: Function, **options: Any) -> Function:
    options = {**_OPTIONS, "no_cpython_wrapper": True, "no_rewrites": True, **options}
    return cast("Function", _Step(function, targetoptions=options, pipeline_class=StepCompiler))


def step(function: Function) -> Function:
    return _inner(function, forceinline=True)


def routine(function: Function) -> Function:
    return _inner(function)


class Kernel:
    """Runs without the GIL. Takes arrays for pointers, and named tuples, pinned or not."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.types = tuple(_declared_types(function))

    @functools.cached_property
    def dispatcher(self) -> Any:
        options = {**_OPTIONS, "nogil": True}
        dispatcher = CPUDispatcher(
            self.function, targetoptions=options, pipeline_class=KernelCompiler
        )
        dispatcher._cache = open_cache(self.function, dispatcher.targetctx)
        return dispatcher

    @functools.cached_property
    def unchecked(self) -> Callable[..., Any]:
        """The bare entry point, for callers sure of their arrays and with their tuples pinned."""
        return cast("Callable[..., Any]", self.dispatcher.compile(self.types))

    def __call__(self, *args: Any) -> Any:
        return self.unchecked(*[_admit(*pair) for pair in zip(self.types, args, strict=True)])


def _admit(kind: Any, value: Any) -> Any:
    if isinstance(kind, Pointer):
        check_array(kind, value)
    return pin(value) if isinstance(kind, Struct) else value


kernel = Kernel
# Keeps a value in float32, which is what `float` means in a kernel's annotations.
single = cast("Callable[[float], float]", np.float32)
