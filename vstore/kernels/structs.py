"""Named tuples of arrays and numbers, passed to a kernel as one cheap argument.

`pin` flattens the tuple into 8-byte words once. A call then only reads those words, where numba
would inspect every array again.
"""

import functools
import struct
from collections.abc import Iterator
from typing import Annotated, Any, get_origin

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import NativeValue, models, register_model, unbox

from vstore.kernels.pointers import POINTER_WORDS, WORD, Pointer

Double = Annotated[float, types.float64]
_SCALARS = {int: types.int64, float: types.float32, bool: types.boolean}


class Struct(types.NamedTuple):
    """A named tuple that arrives pinned."""


register_model(Struct)(models.TupleModel)


class Pinned(bytes):
    """A flattened named tuple. It keeps the tuple's arrays alive."""

    source: Any


@functools.cache
def numba_type(annotation: Any) -> Any:
    """The type that an annotation stands for in a kernel; None where it is left to inference."""
    if get_origin(annotation) is Annotated:
        return annotation.__metadata__[0]
    if hasattr(annotation, "_fields"):
        fields = [numba_type(field) for field in annotation.__annotations__.values()]
        return Struct(fields, annotation) if all(fields) else None
    return _SCALARS.get(annotation)


def check_array(kind: Pointer, array: Any) -> None:
    """A byte pointer takes any contiguous array; others take their own dtype alone."""
    fits = kind.dtype == types.uint8 or array.dtype == np.dtype(kind.dtype.name)
    if not (fits and array.flags.c_contiguous):
        raise TypeError(f"a kernel needs contiguous {kind.dtype}, not {array.dtype}{array.strides}")


def _words(kind: Any, value: Any) -> Iterator[bytes]:
    if isinstance(kind, Struct):
        for field_kind, field in zip(kind.types, value, strict=True):
            yield from _words(field_kind, field)
    elif isinstance(kind, Pointer):
        check_array(kind, value)
        address = value.ctypes.data
        yield struct.pack("3Q", address, address, address + value.nbytes)[: 8 * POINTER_WORDS]
    else:
        yield struct.pack("f4x" if kind == types.float32 else "q", value)


def pin(fields: tuple[Any, ...] | Pinned) -> Pinned:
    if isinstance(fields, Pinned):
        return fields
    pinned = Pinned(b"".join(_words(numba_type(type(fields)), fields)))
    pinned.source = fields
    return pinned


@unbox(Struct)
def _unbox_pinned(kind: Struct, pinned: Any, c: Any) -> Any:
    data = c.pyapi.bytes_as_string(pinned)
    offset = 0

    def read(kind: Any) -> Any:
        nonlocal offset
        if isinstance(kind, Struct):
            return cgutils.make_anonymous_struct(c.builder, [read(field) for field in kind.types])
        address = c.builder.gep(data, [WORD(offset)])
        offset += 8 * POINTER_WORDS if isinstance(kind, Pointer) else 8
        stored = ir.PointerType(c.context.get_data_type(kind))
        return c.context.unpack_value(c.builder, kind, c.builder.bitcast(address, stored), align=1)

    return NativeValue(read(kind))
