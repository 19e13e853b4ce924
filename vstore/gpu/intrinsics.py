"""The primitives of `language` on a GPU. `simulated` has the same ones, and says what each does."""

from typing import Any, Final

import numpy as np
from llvmlite import ir
from numba import cuda
from numba.cuda import types
from numba.cuda.extending import intrinsic, register_jitable

THREADS: Final = 128
# Eight lanes that read 16 bytes each read one cache line.
_LANE_BITS: Final = 3
_LANES: Final = 1 << _LANE_BITS
_TEAM_MASK: Final = (1 << _LANES) - 1
_WARP: Final = 32
_SHARED_SPACE: Final = 3
_SHARED_NAME: Final = "vstore_shared"
_I8, _I16, _I32, _F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.FloatType()

_inlined = register_jitable(forceinline=True)


@_inlined
def thread() -> Any:
    return np.int64(cuda.threadIdx.x)


@_inlined
def threads() -> Any:
    return THREADS


@_inlined
def lane() -> Any:
    return thread() & _LANES - 1


@_inlined
def lanes() -> Any:
    return _LANES


@_inlined
def team() -> Any:
    return thread() >> _LANE_BITS


@_inlined
def teams() -> Any:
    return THREADS >> _LANE_BITS


@_inlined
def block() -> Any:
    return np.int64(cuda.blockIdx.x)


@_inlined
def blocks() -> Any:
    return np.int64(cuda.gridDim.x)


@_inlined
def split() -> Any:
    return np.int64(cuda.blockIdx.y)


@_inlined
def splits() -> Any:
    return np.int64(cuda.gridDim.y)


@_inlined
def barrier() -> None:
    cuda.syncthreads()


@_inlined
def team_sum(value: Any) -> Any:
    # The mask names this team alone, since the warp's other teams may have left the loop.
    mask = _TEAM_MASK << (thread() & _WARP - _LANES)
    for bit in range(_LANE_BITS):
        value += cuda.shfl_xor_sync(mask, value, 1 << bit)
    return value


@intrinsic
def shared(typing: Any, dtype: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        memory = builder.module.globals.get(_SHARED_NAME)
        if memory is None:
            # An external array of no length is the block's dynamic shared memory.
            kind = ir.ArrayType(_I8, 0)
            memory = ir.GlobalVariable(builder.module, kind, _SHARED_NAME, _SHARED_SPACE)
            memory.linkage, memory.align = "external", 16
        start = builder.gep(builder.addrspacecast(memory, _I8.as_pointer()), [args[1]])
        return builder.bitcast(start, context.get_value_type(signature.return_type))

    return types.CPointer(dtype.instance_type)(dtype, types.int64), emit


def _atomic(operation: str) -> Any:
    def declare(typing: Any, counters: Any, at: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            place = builder.gep(args[0], [args[1]])
            return builder.atomic_rmw(operation, place, args[2], "monotonic")

        return types.int32(counters, types.int64, types.int32), emit

    return intrinsic(declare)


fetch_add, fetch_min = _atomic("add"), _atomic("min")


@intrinsic
def compare_swap(typing: Any, table: Any, at: Any, expected: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place = builder.gep(args[0], [args[1]])
        return builder.extract_value(builder.cmpxchg(place, *args[2:], "monotonic", "monotonic"), 0)

    return types.int32(table, types.int64, types.int32, types.int32), emit


def _load_16_bytes(builder: Any, pointer: Any, at: Any, element: Any) -> list[Any]:
    place = builder.bitcast(builder.gep(pointer, [at]), ir.VectorType(element, 4).as_pointer())
    vector = builder.load(place, align=16)
    return [builder.extract_element(vector, _I32(i)) for i in range(4)]


@intrinsic
def four(typing: Any, values: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        loaded = _load_16_bytes(builder, args[0], args[1], _F32)
        return context.make_tuple(builder, signature.return_type, loaded)

    return types.UniTuple(types.float32, 4)(values, types.int64), emit


# A float16 is held as its 16 bits, since numba's own type needs a C++ library linked in.
def _widened(builder: Any, half: Any) -> Any:
    return builder.asm(ir.FunctionType(_F32, [_I16]), "cvt.f32.f16 $0, $1;", "=f,h", [half], False)


@intrinsic
def widen(typing: Any, half: Any) -> Any:
    return types.float32(types.uint16), lambda _, builder, __, args: _widened(builder, args[0])


@intrinsic
def narrow(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_I16, [_F32])
        return builder.asm(kind, "cvt.rn.f16.f32 $0, $1;", "=h,f", list(args), False)

    return types.uint16(types.float32), emit


@intrinsic
def product_of_eight(typing: Any, a: Any, at: Any, b: Any, other_at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def eight(pointer: Any, start: Any) -> list[Any]:
            words = _load_16_bytes(builder, pointer, start, _I32)
            halves = [half for word in words for half in (word, builder.lshr(word, _I32(16)))]
            return [_widened(builder, builder.trunc(half, _I16)) for half in halves]

        total = _F32(0)
        for left, right in zip(eight(*args[:2]), eight(*args[2:]), strict=True):
            total = builder.fadd(total, builder.fmul(left, right))
        return total

    return types.float32(a, types.int64, b, types.int64), emit
