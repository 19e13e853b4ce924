"""Writes the node codes that `codes.nodes` describes and scores."""

import math
from typing import Final

import numpy as np

from vstore.codes.nodes import (
    FLOAT_BITS,
    HEADER_BYTES,
    Codes,
    code_dims,
    copy_lines,
    headers_of,
    padded_dims,
    unbiased_scale,
)
from vstore.codes.projection import Projected, Projection, new_projected, project
from vstore.codes.scalar import (
    SMALLEST_SCALE,
    as_bytes,
    inner_product,
    quantise,
    rounded,
    square_gap,
)
from vstore.kernels.compiler import kernel, routine, single
from vstore.kernels.cpu import CACHE_LINE
from vstore.kernels.instructions import CODE_OFFSET
from vstore.kernels.lanes import (
    convert,
    load,
    maximum,
    minimum,
    multiply_add,
    splat,
    store,
)
from vstore.kernels.pointers import Bytes, Floats, Longs, cast
from vstore.kernels.rows import WIDTH, Rows, prefetch_bytes, read_working, vector_at
from vstore.kernels.scratch import aligned_zeros, close_scratch, open_scratch, reserve
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# The distance between levels that best codes a standard normal value.
_STEP: Final = 0.3352
# Neighbours are partly alike off the coded axes too, so only this much of a tail counts.
_TAIL_SHARE: Final = 0.3
_LONGEST_TAILS: Final = 0.9
_SLICE_VALUES: Final = 2**21


@routine
def _write_code(codes: Codes, vector: Projected, code: Bytes) -> None:
    if codes.bits == FLOAT_BITS:
        copy_lines(vector.values, code, codes.size)
        return
    dims, span, levels = padded_dims(codes), codes.size - HEADER_BYTES, vector.codes
    square = inner_product(vector.values, vector.values, dims)
    top = (1 << codes.bits) - 1
    middle = single(0 if codes.bits == 8 else top / 2)
    if codes.bits == 8:
        quantise(vector.values, dims, levels)
    else:
        gap = math.sqrt(square / dims) * _STEP
        per_gap = 1 / max(gap, SMALLEST_SCALE)
        for at in range(0, dims, WIDTH):
            exact = multiply_add(load(vector.values + at, WIDTH), per_gap, middle)
            store(levels + at, as_bytes(rounded(minimum(maximum(exact, 0), top))))
    for at in range(0, codes.size, CACHE_LINE):
        packed = splat(CODE_OFFSET if codes.bits == 8 else 0, np.uint8, CACHE_LINE)
        for field in range(8 // codes.bits):
            values = load(cast(levels, np.uint8) + field * span + at, CACHE_LINE)
            packed += values << field * codes.bits
        store(code + at, packed)
    header = cast(code + span, np.float32)
    header[0] = 0 if codes.by_product else square
    header[1] = unbiased_scale(vector.values, levels, dims, middle, square)


@kernel
def _encode(
    rows: Rows,
    projection: Projection,
    numbers: Longs,
    codes: Codes,
    whole_squares: Floats,
    start: int,
    stop: int,
) -> None:
    scratch = open_scratch()
    working = reserve(scratch, np.float32, rows.padded_dim)
    vector = new_projected(scratch, projection, 2 * codes.size)
    for i in range(start, stop):
        prefetch_bytes(vector_at(rows, numbers[min(i + 2, stop - 1)]), rows.row_bytes)
        read_working(rows, numbers[i], working)
        whole_squares[i] = square_gap(working, projection.mean, rows.padded_dim)
        project(projection, working, True, vector)
        _write_code(codes, vector, codes.data + i * codes.size)
    close_scratch(scratch)


def _count_tails(squares: Array, whole_squares: Array) -> None:
    """Without this, a row that lies mostly off the coded axes seems nearer than it is."""
    tails = whole_squares - squares
    # The limit lets a query that shares a rare, long tail still find its row.
    usual, most = np.quantile(tails, (0.5, _LONGEST_TAILS))
    squares += _TAIL_SHARE * (np.minimum(tails, most) - usual)


def encode(
    rows: Rows,
    numbers: Array,
    projection: Projection,
    size: int,
    bits: int,
    by_product: bool,
    workers: Workers,
) -> Codes:
    codes = Codes(aligned_zeros((len(numbers), size), np.uint8), size, bits, by_product)
    numbers = np.ascontiguousarray(numbers, np.int64)
    whole_squares = np.empty(len(numbers), np.float32)
    workers.run(
        lambda start, stop: _encode(rows, projection, numbers, codes, whole_squares, start, stop),
        len(numbers),
        1 + _SLICE_VALUES // rows.padded_dim,
        "encoding",
    )
    if bits == 4 and not by_product and projection.blocks and code_dims(size, bits) < rows.dim:
        _count_tails(headers_of(codes.data)[:, 0], whole_squares)
    return codes


@kernel
def _encode_means(codes: Codes, members: Longs, ends: Longs, means: Codes, count: int) -> None:
    scratch = open_scratch()
    span = codes.size - HEADER_BYTES
    mean = Projected(
        reserve(scratch, np.float32, codes.size), reserve(scratch, np.int8, codes.size)
    )
    start = 0
    for group in range(count):
        for at in range(0, codes.size, WIDTH):
            store(mean.values + at, splat(0, np.float32, WIDTH))
        for i in range(start, ends[group]):
            code = codes.data + members[i] * codes.size
            weight = cast(code + span, np.float32)[1] / (ends[group] - start)
            for at in range(0, codes.size, WIDTH):
                levels = convert(load(code + at, WIDTH), np.float32) - CODE_OFFSET
                store(mean.values + at, multiply_add(levels, weight, load(mean.values + at, WIDTH)))
        store(mean.values + span, splat(0, np.float32, HEADER_BYTES))
        _write_code(means, mean, means.data + group * means.size)
        start = ends[group]
    close_scratch(scratch)


def encode_means(codes: Codes, groups: Array) -> Codes:
    """The mean of each group of 8-bit codes that is not empty."""
    sizes = np.bincount(groups)
    ends = np.cumsum(sizes[sizes > 0])
    means = codes._replace(data=aligned_zeros((len(ends), codes.size), np.uint8))
    _encode_means(codes, np.argsort(groups, kind="stable"), ends, means, len(ends))
    return means
