"""Stand-ins for what needs numba. Importing it takes longer than loading a cached kernel does."""

import functools
import importlib
from collections.abc import Callable
from types import FunctionType
from typing import Any, cast


class _OnDemand:
    """A module that is imported when something in it is first used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(importlib.import_module(self._name), attribute)


types: Any = _OnDemand("numba.core.types")
cgutils: Any = _OnDemand("numba.core.cgutils")
kinds: Any = _OnDemand("vstore.kernels.kinds")
pipeline: Any = _OnDemand("vstore.kernels.pipeline")
_extending: Any = _OnDemand("numba.extending")


class Deferred:
    """A function that only kernels can call. numba first sees it when one of them is compiled."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self.for_numba = functools.cache(make)


def for_numba(function: Any) -> FunctionType:
    """A copy that sees numba's own object in place of each `Deferred` that it names."""
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        if isinstance(scope.get(name), Deferred):
            scope[name] = scope[name].for_numba()
    return FunctionType(function.__code__, scope)


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that emits LLVM IR."""
    return cast("Any", Deferred(lambda: _extending.intrinsic(function)))


def literal_intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """For one that needs a constant argument's value, such as a count of lanes."""
    return cast("Any", Deferred(lambda: _extending.intrinsic(prefer_literal=True)(function)))
