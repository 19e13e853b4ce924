"""Named tuples of arrays and numbers, passed to a kernel as one cheap argument.

`pin` flattens the tuple into 8-byte words once. A call then only reads those words, where numba
would inspect every array again.
"""

import functools
import struct
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vstore.kernels.pointers import POINTER_WORDS


class Pinned(bytes):
    """A flattened named tuple. It keeps the tuple's arrays alive."""

    source: Any


def parameters_of(function: Callable[..., Any]) -> list[Any]:
    """Their annotations, with None for a missing one."""
    code = function.__code__
    return [function.__annotations__.get(name) for name in code.co_varnames[: code.co_argcount]]


@functools.cache
def element_of(annotation: Any) -> np.dtype[Any] | None:
    """What a pointer points at; None for any other annotation."""
    (mark,) = getattr(annotation, "__metadata__", [None])
    return mark if isinstance(mark, np.dtype) else None


@functools.cache
def fields_of(annotation: Any) -> list[Any]:
    """The annotations of a named tuple's fields; none for any other annotation."""
    return list(annotation.__annotations__.values()) if hasattr(annotation, "_fields") else []


def _check_array(element: np.dtype[Any], array: Any) -> None:
    """A byte pointer takes any contiguous array; others take their own dtype alone."""
    if not ((element.char == "B" or array.dtype == element) and array.flags.c_contiguous):
        raise TypeError(f"a kernel needs contiguous {element}, not {array.dtype}{array.strides}")


def _words(annotation: Any, value: Any) -> Iterator[bytes]:
    if annotation in (int, bool, float):
        yield struct.pack("f4x" if annotation is float else "q", value)
    elif (element := element_of(annotation)) is not None:
        _check_array(element, value)
        address = value.ctypes.data
        yield struct.pack("3Q", address, address, address + value.nbytes)[: 8 * POINTER_WORDS]
    else:
        for field_annotation, field in zip(fields_of(annotation), value, strict=True):
            yield from _words(field_annotation, field)


def pin(fields: tuple[Any, ...] | Pinned) -> Pinned:
    if isinstance(fields, Pinned):
        return fields
    pinned = Pinned(b"".join(_words(type(fields), fields)))
    pinned.source = fields
    return pinned


def admit(annotation: Any, value: Any) -> Any:
    """An argument as a kernel takes it."""
    if (element := element_of(annotation)) is not None:
        _check_array(element, value)
    return pin(value) if fields_of(annotation) else value
