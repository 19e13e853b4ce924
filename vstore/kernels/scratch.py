"""A kernel's working memory: the stack for the usual sizes, the heap beyond them.

scratch = open_scratch()                  # in the kernel itself, not in a step
scores = reserve(scratch, np.float32, n)  # uninitialised, on a cache line
close_scratch(scratch)
"""

from typing import Annotated, Any

import numpy as np
from llvmlite import ir

from vstore.kernels.cpu import CACHE_LINE
from vstore.kernels.intrinsics import cgutils, intrinsic, kinds, types
from vstore.kernels.pointers import WORD, emit_call, emit_pointer
from vstore.vectors import Array

_STACK_BYTES = 64 * 1024
_RAW = ir.PointerType(ir.IntType(8))
# The first line holds the bytes used so far, then the head of a chain of heap blocks.
Scratch = Annotated[Any, "arena"]


def _header(builder: Any, arena: Any) -> tuple[Any, Any]:
    used = builder.bitcast(arena, ir.PointerType(WORD))
    return used, builder.bitcast(builder.gep(arena, [WORD(8)]), ir.PointerType(_RAW))


@intrinsic
def open_scratch(typing: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.goto_entry_block():
            arena = builder.alloca(ir.IntType(8), _STACK_BYTES)
            arena.align = CACHE_LINE
        used, chain = _header(builder, arena)
        builder.store(WORD(CACHE_LINE), used)
        builder.store(_RAW(None), chain)
        return arena

    return kinds.ARENA(), emit


@intrinsic
def reserve(typing: Any, scratch: Any, dtype: Any, count: Any) -> Any:
    kind = kinds.Pointer(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        arena, _, count = args
        used, chain = _header(builder, arena)
        nbytes = builder.mul(count, WORD(kind.itemsize))
        rounded = builder.and_(builder.add(nbytes, WORD(CACHE_LINE - 1)), WORD(-CACHE_LINE))
        start = builder.load(used)
        end = builder.add(start, rounded)
        address = cgutils.alloca_once_value(builder, builder.gep(arena, [start]))
        fits = builder.icmp_unsigned("<=", end, WORD(_STACK_BYTES))
        with builder.if_else(fits, likely=True) as (on_stack, on_heap):
            with on_stack:
                builder.store(end, used)
            with on_heap:
                size = builder.add(rounded, WORD(CACHE_LINE))
                block = emit_call(builder, "aligned_alloc", _RAW, WORD(CACHE_LINE), size)
                with cgutils.if_unlikely(builder, cgutils.is_null(builder, block)):
                    context.call_conv.return_user_exc(builder, MemoryError, ())
                builder.store(builder.load(chain), builder.bitcast(block, chain.type))
                builder.store(block, chain)
                builder.store(builder.gep(block, [WORD(CACHE_LINE)]), address)
        return emit_pointer(builder, builder.load(address), nbytes)

    return kind(scratch, dtype, types.int64), emit


@intrinsic
def close_scratch(typing: Any, scratch: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _, chain = _header(builder, args[0])
        test, release, done = (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        block = builder.load(chain)
        builder.cbranch(cgutils.is_null(builder, block), done, release)
        builder.position_at_end(release)
        builder.store(builder.load(builder.bitcast(block, chain.type)), chain)
        emit_call(builder, "free", ir.VoidType(), block)
        builder.branch(test)
        builder.position_at_end(done)

    return types.void(scratch), emit


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """An array that starts on a cache line, so that no vector load straddles two."""
    nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(nbytes + CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % CACHE_LINE :][:nbytes].view(dtype).reshape(shape)


def aligned_copy(array: Array) -> Array:
    copy = aligned_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy


def take_aligned(matrix: Array, rows: Array) -> Array:
    taken = aligned_zeros((len(rows), matrix.shape[1]), matrix.dtype)
    return np.take(matrix, rows, axis=0, out=taken, mode="clip")
