"""Typed pointers: how kernels see arrays, without reference counts or shapes.

In a kernel, `p[i]` reads or writes an element and `p + i` moves by elements. An array argument
arrives as a pointer to its first element. Under NUMBA_BOUNDSCHECK=1 every access, vector ones
too, is checked against the array that the pointer came from.
"""

import os
from typing import Annotated, Any, Final

import numpy as np
from llvmlite import ir

from vstore.kernels.intrinsics import cgutils, intrinsic, kinds, types

WORD = ir.IntType(64)
CHECKED: Final = os.environ.get("NUMBA_BOUNDSCHECK", "") not in ("", "0")
# A pointer is an address and, when checked, the bounds of its array.
POINTER_WORDS = 3 if CHECKED else 1

Bytes = Annotated[Any, np.dtype(np.uint8)]
Int8s = Annotated[Any, np.dtype(np.int8)]
Ints = Annotated[Any, np.dtype(np.int32)]
Longs = Annotated[Any, np.dtype(np.int64)]
Floats = Annotated[Any, np.dtype(np.float32)]
Doubles = Annotated[Any, np.dtype(np.float64)]


def emit_pointer(builder: Any, address: Any, nbytes: Any) -> Any:
    words = [address, address, builder.gep(address, [nbytes])] if CHECKED else [address]
    return cgutils.make_anonymous_struct(builder, words)


def emit_access(context: Any, builder: Any, pointer: Any, kind: Any, nbytes: Any) -> Any:
    """The LLVM address of a value of `kind` at `pointer`, of which `nbytes` will be touched."""
    address = builder.extract_value(pointer, 0)
    if CHECKED:
        _, begin, end = cgutils.unpack_tuple(builder, pointer)
        below = builder.icmp_unsigned("<", address, begin)
        above = builder.icmp_unsigned(">", builder.gep(address, [nbytes]), end)
        with cgutils.if_unlikely(builder, builder.or_(below, above)):
            message = f"out of bounds in {builder.function.name}"
            context.call_conv.return_user_exc(builder, IndexError, (message,))
    return builder.bitcast(address, ir.PointerType(kind))


def emit_move(builder: Any, kind: Any, pointer: Any, elements: Any) -> Any:
    offset = builder.mul(elements, WORD(kind.itemsize))
    return builder.insert_value(
        pointer, builder.gep(builder.extract_value(pointer, 0), [offset]), 0
    )


def emit_element(context: Any, builder: Any, kind: Any, pointer: Any, index: Any) -> Any:
    moved = emit_move(builder, kind, pointer, index)
    element = context.get_value_type(kind.dtype)
    return emit_access(context, builder, moved, element, WORD(kind.itemsize))


@intrinsic
def cast(typing: Any, pointer: Any, dtype: Any) -> Any:
    """The same memory as elements of another NumPy scalar type."""
    return kinds.Pointer(dtype.instance_type)(
        pointer, dtype
    ), lambda context, builder, _, args: args[0]


@intrinsic
def prefetch(typing: Any, pointer: Any) -> Any:
    """Starts loading one cache line. Any address is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        flag = ir.IntType(32)
        read, keep_near, data = flag(0), flag(3), flag(1)
        address = builder.extract_value(args[0], 0)
        emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, keep_near, data)

    return types.void(pointer), emit


def emit_call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)
