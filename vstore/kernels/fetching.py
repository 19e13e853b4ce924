"""Asks the disk for many pieces of mapped files at once, where faults would wait for each in turn.

`Rows.paging` says when that is called for, so searches of cached files make no system call.
"""

import mmap
from typing import Any, Final, NamedTuple

import numpy as np
from llvmlite import ir

from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.intrinsics import intrinsic, types
from vstore.kernels.pointers import WORD, Bytes, Longs, cast, emit_call
from vstore.kernels.rows import Rows
from vstore.kernels.topk import row_of
from vstore.vectors import CHECKED_BYTES, INDEX_GRAIN, IS_COLD, IS_PAGED, MOST_FETCHED_BYTES

# Reading a gap this long takes less time than another request.
_BRIDGED_BYTES: Final = 1 << 14
_PIECE_BYTES: Final = MOST_FETCHED_BYTES - mmap.PAGESIZE
_ID_BYTES: Final = 8
# A scan stays this far ahead of itself.
_SCANNED_BYTES: Final = 1 << 21


class Span(NamedTuple):
    """Bytes of one array that are yet to be asked for."""

    start: int
    stop: int


@intrinsic
def _will_need(typing: Any, pointer: Any, count: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address, flag = builder.extract_value(args[0], 0), ir.IntType(32)
        within = builder.and_(builder.ptrtoint(address, WORD), WORD(mmap.PAGESIZE - 1))
        page, size = builder.gep(address, [builder.neg(within)]), builder.add(args[1], within)
        emit_call(builder, "madvise", flag, page, size, flag(mmap.MADV_WILLNEED))

    return types.void(pointer, types.int64), emit


@step
def is_paged(rows: Rows) -> bool:
    return rows.paging[IS_PAGED] != 0


@step
def is_cold(rows: Rows) -> bool:
    return is_paged(rows) and rows.paging[IS_COLD] != 0


@step
def is_index_cold(rows: Rows) -> bool:
    return rows.paging[INDEX_GRAIN] != 0 and rows.paging[IS_COLD] != 0


@routine
def fetch(data: Bytes, start: int, stop: int) -> None:
    """Starts reading some bytes, and does not wait for them. Any address is harmless."""
    while start < stop:
        _will_need(data + start, min(stop - start, _PIECE_BYTES))
        start += _PIECE_BYTES


@step
def no_span() -> Span:
    return Span(int(-2 * _BRIDGED_BYTES), int(-2 * _BRIDGED_BYTES))


@step
def add_to_span(data: Bytes, span: Span, start: int, count: int) -> Span:
    """Joins bytes to the span if they follow it closely, or else fetches it and starts anew."""
    if span.start <= start <= span.stop + _BRIDGED_BYTES:
        return Span(span.start, max(span.stop, start + count))
    fetch(data, span.start, span.stop)
    return Span(start, start + count)


@step
def add_of_index(rows: Rows, data: Bytes, span: Span, start: int, stop: int) -> Span:
    grain = max(rows.paging[INDEX_GRAIN], 1)
    first = start & -grain
    return add_to_span(data, span, first, (stop + grain - 1 & -grain) - first)


@step
def add_row(rows: Rows, span: Span, row: int) -> Span:
    if row >= rows.filed_rows:
        return span
    return add_to_span(rows.filed, span, row * rows.row_bytes, rows.row_bytes)


@routine
def fetch_stretch(rows: Rows, start: int, stop: int) -> int:
    """For a scan that is at `start`. Returns the row at which to call again."""
    stop, stretch = min(stop, rows.filed_rows), 1 + _SCANNED_BYTES // rows.row_bytes
    fetch(rows.filed, start * rows.row_bytes, min(start + 2 * stretch, stop) * rows.row_bytes)
    return start + stretch


@routine
def fetch_vectors(rows: Rows, keys: Longs, count: int) -> None:
    """Of the rows that some keys name. A row's number may stand for its key."""
    span = no_span()
    for i in range(count):
        span = add_row(rows, span, row_of(keys[i]))
    fetch(rows.filed, span.start, span.stop)


@kernel
def fetch_numbered(rows: Rows, numbers: Longs, count: int) -> None:
    fetch_vectors(rows, numbers, count)


@step
def _fetch_blocks(data: Bytes, row: int, size: int, block: int) -> None:
    fetch(data, row * size & -block, (row + 1) * size + block - 1 & -block)


@routine
def fetch_hits(rows: Rows, keys: Longs, count: int) -> None:
    """Their vectors and ids, in the whole blocks that checking them will read."""
    block = rows.paging[CHECKED_BYTES]
    for i in range(count):
        row = row_of(keys[i])
        if row < rows.filed_rows:
            _fetch_blocks(rows.filed, row, rows.row_bytes, block)
            _fetch_blocks(cast(rows.filed_ids, np.uint8), row, _ID_BYTES, block)
