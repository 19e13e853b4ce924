"""numba's types for pointers, vectors and pinned tuples, and how they arrive from Python."""

import functools
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import NativeValue, models, register_model, unbox

from vstore.kernels.pointers import CHECKED, POINTER_WORDS, WORD, emit_pointer
from vstore.kernels.scratch import Scratch
from vstore.kernels.structs import element_of, fields_of

ARENA = types.Opaque("Scratch")
_PLAIN = {int: types.int64, float: types.float32, bool: types.boolean, Scratch: ARENA}
_RAW = ir.PointerType(ir.IntType(8))
# An ndarray's data pointer follows the object header; that is part of NumPy's stable ABI.
_DATA_OFFSET = object.__basicsize__


class Pointer(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.itemsize = dtype.bitwidth // 8
        super().__init__(f"Pointer({dtype})")


@register_model(Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Pointer) -> None:
        super().__init__(manager, kind, ir.LiteralStructType([_RAW] * POINTER_WORDS))


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        self.floating = isinstance(dtype, types.Float)
        self.signed = getattr(dtype, "signed", False)
        self.bits = getattr(dtype, "bitwidth", 1)
        super().__init__(f"Vector({dtype}, {count})")

    @property
    def llvm(self) -> Any:
        floats = {32: ir.FloatType(), 64: ir.DoubleType()}
        return ir.VectorType(
            floats[self.bits] if self.floating else ir.IntType(self.bits), self.count
        )

    @property
    def suffix(self) -> str:
        """How LLVM's overloaded intrinsics name this type."""
        return f"v{self.count}{'f' if self.floating else 'i'}{self.bits}"

    def pick(self, floating: str, signed: str, unsigned: str) -> str:
        return floating if self.floating else signed if self.signed else unsigned


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.llvm)


class Struct(types.NamedTuple):
    """A named tuple that arrives pinned."""


register_model(Struct)(models.TupleModel)


@functools.cache
def numba_type(annotation: Any) -> Any:
    """The type that an annotation stands for in a kernel; None where it is left to inference."""
    if (element := element_of(annotation)) is not None:
        return Pointer(getattr(types, element.name))
    if fields := fields_of(annotation):
        members = list(map(numba_type, fields))
        return Struct(members, annotation) if all(members) else None
    return _PLAIN.get(annotation)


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
