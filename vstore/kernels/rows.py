"""The stored vectors inside a kernel: where a row lies, whether it is allowed, what it holds."""

import math
import struct
from typing import Final, NamedTuple

import numpy as np

from vstore.kernels.across import total
from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.cpu import CACHE_LINE
from vstore.kernels.instructions import from_float16
from vstore.kernels.lanes import Lanes, convert, load, load_first, multiply_add, splat, store
from vstore.kernels.pointers import POINTER_WORDS, Bytes, Floats, Longs, cast, prefetch
from vstore.kernels.predicate import passes
from vstore.kernels.program import Program
from vstore.kernels.scratch import aligned_zeros
from vstore.kernels.structs import Pinned
from vstore.vectors import Array, Vectors

EUCLIDEAN, COSINE, DOT = range(3)
_METRIC_NUMBERS: Final = {"euclidean": EUCLIDEAN, "cosine": COSINE, "dot": DOT}
# Float vectors are processed this many values at a time, and zero-padded to match.
WIDTH: Final = 16
_NO_IDS: Final = np.empty(0, np.int64)
_POINTER: Final = struct.Struct(f"{POINTER_WORDS}Q")
_NOTHING_EXCLUDED: Final = np.empty(0, np.uint8)


class Rows(NamedTuple):
    filed: Bytes
    recent: Bytes
    filed_rows: int
    all_rows: int
    dim: int
    padded_dim: int
    row_bytes: int
    metric: int
    filed_ids: Longs
    recent_ids: Longs
    # One bit a row, set where the row may not be returned. Rows past its end are allowed.
    excluded: Bytes
    excluded_bytes: int
    has_ids: bool
    paging: Longs
    # Where scans start.
    first_row: int
    # A program alone decides, and `excluded` then holds the rows that its parts do not speak for.
    has_program: bool = False
    program: Longs = _NO_IDS


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def rows_for(
    vectors: Vectors, ids: tuple[Array, Array] = (_NO_IDS, _NO_IDS), excluded: Array | None = None
) -> Rows:
    excluded = _NOTHING_EXCLUDED if excluded is None else excluded
    return Rows(
        vectors.filed,
        vectors.recent,
        len(vectors.filed),
        len(vectors),
        vectors.dim,
        round_up(vectors.dim, WIDTH),
        vectors.dim * vectors.filed.itemsize,
        _METRIC_NUMBERS[vectors.metric],
        *ids,
        excluded,
        len(excluded),
        ids[0] is not _NO_IDS,
        vectors.paging,
        vectors.first,
    )


def with_program(rows: Pinned, program: Program) -> Pinned:
    """Quicker than pinning again: `rows` has `has_program` set, and only its last field changes."""
    address, count = program.words.buffer_info()
    pinned = Pinned(
        rows[: -8 * POINTER_WORDS]
        + _POINTER.pack(*(address, address, address + 8 * count)[:POINTER_WORDS])
    )
    pinned.source = rows, program
    return pinned


@step
def has_bit(bitmap: Bytes, size: int, row: int) -> bool:
    return row >> 3 < size and bitmap[row >> 3] >> (row & 7) & 1 != 0


@step
def is_allowed(rows: Rows, row: int) -> bool:
    """False also for a number that is no row, such as padding or damage in an index."""
    if not 0 <= row < rows.all_rows:
        return False
    excluded = has_bit(rows.excluded, rows.excluded_bytes, row)
    return passes(rows.program, row, excluded) if rows.has_program else not excluded


@step
def vector_at(rows: Rows, row: int) -> Bytes:
    if row < rows.filed_rows:
        return rows.filed + row * rows.row_bytes
    return rows.recent + (row - rows.filed_rows) * rows.row_bytes


@step
def id_at(rows: Rows, row: int) -> Longs:
    if row < rows.filed_rows:
        return rows.filed_ids + row
    return rows.recent_ids + (row - rows.filed_rows)


@step
def prefetch_bytes(start: Bytes, count: int) -> None:
    offset = 0
    while offset < count:
        prefetch(start + offset)
        offset += CACHE_LINE


@step
def values_at(vector: Bytes, at: int, dim: int, row_bytes: int) -> Lanes:
    """WIDTH values of a float32 or float16 vector as float32, with zeros past its end."""
    if row_bytes == 4 * dim:
        singles = cast(vector, np.float32) + at
        return load(singles, WIDTH) if at + WIDTH <= dim else load_first(singles, WIDTH, dim - at)
    halves = cast(vector, np.int16) + at
    if at + WIDTH <= dim:
        return from_float16(load(halves, WIDTH))
    return from_float16(load_first(halves, WIDTH, dim - at))


@routine
def to_working(vector: Bytes, dim: int, row_bytes: int, metric: int, working: Floats) -> None:
    """The form in which indexes see a vector: padded float32, of unit length under cosine."""
    if metric != COSINE:
        for at in range(0, dim, WIDTH):
            store(working + at, values_at(vector, at, dim, row_bytes))
        return
    squares = splat(0, np.float64, WIDTH)
    for at in range(0, dim, WIDTH):
        values = convert(values_at(vector, at, dim, row_bytes), np.float64)
        squares = multiply_add(values, values, squares)
    shrink = 1 / math.sqrt(total(squares))
    for at in range(0, dim, WIDTH):
        values = convert(values_at(vector, at, dim, row_bytes), np.float64)
        store(working + at, convert(values * shrink, np.float32))


@step
def read_working(rows: Rows, row: int, working: Floats) -> None:
    to_working(vector_at(rows, row), rows.dim, rows.row_bytes, rows.metric, working)


@kernel
def _gather(rows: Rows, numbers: Longs, count: int, matrix: Floats) -> None:
    for i in range(count):
        prefetch_bytes(vector_at(rows, numbers[min(i + 2, count - 1)]), rows.row_bytes)
        read_working(rows, numbers[i], matrix + i * rows.padded_dim)


def working_matrix(rows: Rows, numbers: Array) -> Array:
    """The numbered rows in working form, shaped (len(numbers), padded_dim)."""
    matrix = aligned_zeros((len(numbers), rows.padded_dim), np.float32)
    _gather(rows, np.ascontiguousarray(numbers, np.int64), len(numbers), matrix)
    return matrix
