"""Typed pointers: how kernels see arrays, without reference counts or shapes.

In a kernel, `p[i]` reads or writes an element and `p + i` moves by elements. An array argument
arrives as a pointer to its first element. Under NUMBA_BOUNDSCHECK=1 every access, vector ones
too, is checked against the array that the pointer came from.
"""

import operator
from typing import Annotated, Any

from llvmlite import ir
from numba.core import cgutils, config, types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox

from vstore.kernels.intrinsics import intrinsic

WORD = ir.IntType(64)
CHECKED = bool(config.BOUNDSCHECK)
# A pointer is an address and, when checked, the bounds of its array.
POINTER_WORDS = 3 if CHECKED else 1
# An ndarray's data pointer follows the object header; that is part of NumPy's stable ABI.
_DATA_OFFSET = object.__basicsize__


class Pointer(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.itemsize = dtype.bitwidth // 8
        super().__init__(f"Pointer({dtype})")


Bytes = Annotated[Any, Pointer(types.uint8)]
Int8s = Annotated[Any, Pointer(types.int8)]
Ints = Annotated[Any, Pointer(types.int32)]
Longs = Annotated[Any, Pointer(types.int64)]
Floats = Annotated[Any, Pointer(types.float32)]
Doubles = Annotated[Any, Pointer(types.float64)]

_BYTE = ir.IntType(8)
_RAW = ir.PointerType(_BYTE)
_LAYOUT = ir.LiteralStructType([_RAW] * POINTER_WORDS)


@register_model(Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pointer) -> None:
        super().__init__(manager, kind, _LAYOUT)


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


def _emit_move(builder: Any, kind: Pointer, pointer: Any, elements: Any) -> Any:
    offset = builder.mul(elements, WORD(kind.itemsize))
    return builder.insert_value(
        pointer, builder.gep(builder.extract_value(pointer, 0), [offset]), 0
    )


def _emit_element(context: Any, builder: Any, kind: Pointer, pointer: Any, index: Any) -> Any:
    moved = _emit_move(builder, kind, pointer, index)
    element = context.get_value_type(kind.dtype)
    return emit_access(context, builder, moved, element, WORD(kind.itemsize))


@unbox(Pointer)
def _unbox_array(kind: Pointer, array: Any, c: Any) -> Any:
    field = c.builder.gep(c.builder.bitcast(array, _RAW), [WORD(_DATA_OFFSET)])
    address = c.builder.load(c.builder.bitcast(field, ir.PointerType(_RAW)))
    nbytes = None
    if CHECKED:
        size = c.pyapi.object_getattr_string(array, "nbytes")
        nbytes = c.pyapi.long_as_longlong(size)
        c.pyapi.decref(size)
    return NativeValue(emit_pointer(c.builder, address, nbytes))


def declare(operation: Any, signature_for: Any) -> None:
    """Types an operator directly, which compiles far quicker than numba's @overload."""

    class Template(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            return signature_for(*args)

    infer_global(operation)(Template)


def _indexed(pointer: Any, index: Any) -> bool:
    return isinstance(pointer, Pointer) and isinstance(index, types.Integer)


declare(operator.add, lambda p, i: p(p, types.int64) if _indexed(p, i) else None)
declare(operator.getitem, lambda p, i: p.dtype(p, types.int64) if _indexed(p, i) else None)
declare(
    operator.setitem,
    lambda p, i, _: types.void(p, types.int64, p.dtype) if _indexed(p, i) else None,
)


@lower_builtin(operator.add, Pointer, types.int64)
def _move(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _emit_move(builder, signature.args[0], *args)


@lower_builtin(operator.getitem, Pointer, types.int64)
def _read(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_emit_element(context, builder, signature.args[0], *args), align=1)


@lower_builtin(operator.setitem, Pointer, types.int64, types.Number)
def _write(context: Any, builder: Any, signature: Any, args: Any) -> None:
    builder.store(args[2], _emit_element(context, builder, signature.args[0], *args[:2]), align=1)


@intrinsic
def cast(typing: Any, pointer: Any, dtype: Any) -> Any:
    """The same memory as elements of another NumPy scalar type."""
    return Pointer(dtype.instance_type)(pointer, dtype), lambda context, builder, _, args: args[0]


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
