"""Runs a `kernels.program` on a row, so that a new filter needs no pass over the store."""

from typing import Any

import numpy as np
from llvmlite import ir

from vstore.kernels.across import count_bits
from vstore.kernels.compiler import routine, step
from vstore.kernels.intrinsics import intrinsic, kinds, types
from vstore.kernels.pointers import Ints, Longs, cast, emit_pointer
from vstore.kernels.program import (
    ACCEPT,
    ADDRESS,
    COUNT,
    FIRST_ROW,
    FIRST_TEST,
    HEADER_WORDS,
    IF_FALSE,
    IF_TRUE,
    LISTED_ADDRESS,
    LISTED_COUNT,
    LOW,
    MASK,
    PART_COUNT,
    PART_WORDS,
    STOP_ROW,
)


@intrinsic
def bytes_at(typing: Any, address: Any, count: Any) -> Any:
    """A pointer to memory that the caller keeps alive."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = builder.inttoptr(args[0], ir.PointerType(ir.IntType(8)))
        return emit_pointer(builder, start, args[1])

    return kinds.Pointer(types.uint8)(types.int64, types.int64), emit


@step
def ints_at(address: int, count: int) -> Ints:
    return cast(bytes_at(address, 4 * count), np.int32)


@step
def _is_listed(address: int, count: int, value: int) -> bool:
    if count == 0:
        return False
    ascending, at = ints_at(address, count), 0
    while count > 1:
        half = count >> 1
        at += half * (ascending[at + half] <= value)
        count -= half
    return bool(ascending[at] == value)


@step
def _holds(test: Longs, doc: int) -> bool:
    if test[MASK] == 0:
        return _is_listed(test[ADDRESS], test[COUNT], doc)
    entry = ints_at(test[ADDRESS] + doc * (count_bits(test[MASK]) >> 3), 1)[0] & test[MASK]
    return bool(np.uint64(entry - test[LOW]) < np.uint64(test[COUNT]))


@routine
def passes(program: Longs, row: int, outside_parts: bool) -> bool:
    """`outside_parts` is set for a row that is dead, or whose metadata was revised."""
    for number in range(0 if outside_parts else program[PART_COUNT]):
        part = program + HEADER_WORDS + number * PART_WORDS
        if row < part[STOP_ROW]:
            place = part[FIRST_TEST]
            while place >= 0:
                test = program + place
                place = test[IF_TRUE] if _holds(test, row - part[FIRST_ROW]) else test[IF_FALSE]
            return bool(place == ACCEPT)
    return _is_listed(program[LISTED_ADDRESS], program[LISTED_COUNT], row)
