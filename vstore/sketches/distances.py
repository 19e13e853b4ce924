"""Tables of squared distances, in levels, from codes or from raw values to packed codes."""

from collections.abc import Callable
from typing import Any, Final, NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.kernels.across import lane_numbers
from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.lanes import Lanes, convert, load_each, maximum, minimum, reinterpret, store
from vstore.kernels.pointers import Doubles, Int8s, Ints
from vstore.kernels.rows import round_up
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.structs import pin
from vstore.sketches.blocks import by_field, differing_bits, level_products, level_squares
from vstore.sketches.models import all_cores
from vstore.vectors import Array

# A query's level is held as two signed bytes, the second worth this many of the first.
_COARSE: Final = 128
_LARGEST: Final = 127 * _COARSE
_SLICE_BYTES: Final = 2**25
# Laying a block out takes about as long as comparing this many queries with it.
_GATHER_COST: Final = 8
_SLICE_QUERIES: Final = 256


class Table(NamedTuple):
    codes: Ints
    rows: int
    words: int
    width: int
    cells: Ints  # (queries, rows), of int32 or float32


class Queries(NamedTuple):
    digits: Int8s  # (queries, parts, levels)
    weights: Doubles  # of each part's products
    squares: Doubles
    parts: int
    whole: bool


@routine
def _gather(table: Table, first: int, block: Ints) -> None:
    places = minimum(lane_numbers(BLOCK), table.rows - first - 1) * table.words
    for word in range(table.words):
        store(block + word * BLOCK, load_each(table.codes + first * table.words + word, places))


@step
def _write(cells: Ints, left: int, distances: Lanes, spare: Ints) -> None:
    if left >= BLOCK:
        store(cells, distances)
        return
    store(spare, distances)
    for lane in range(left):
        cells[lane] = spare[lane]


@kernel
def _arrange(values: Int8s, count: int, size: int, width: int, queries: Int8s) -> None:
    length = size * 8 // width
    for n in range(count):
        by_field(values + n * length, size, width, queries + n * length)


@kernel
def _count_differences(table: Table, queries: Ints, count: int, start: int, stop: int) -> None:
    scratch = open_scratch()
    block = reserve(scratch, np.int32, table.words * BLOCK)
    spare = reserve(scratch, np.int32, BLOCK)
    for row in range(start, stop, BLOCK):
        _gather(table, row, block)
        for n in range(count):
            counts = differing_bits(block, table.words, queries + n * table.words)
            _write(table.cells + n * table.rows + row, stop - row, counts, spare)
    close_scratch(scratch)


@kernel
def _measure(table: Table, queries: Queries, count: int, start: int, stop: int) -> None:
    scratch = open_scratch()
    words, width = table.words, table.width
    block, spare = reserve(scratch, np.int32, words * BLOCK), reserve(scratch, np.int32, BLOCK)
    for row in range(start, stop, BLOCK):
        _gather(table, row, block)
        squares = convert(level_squares(block, words, width), np.float64)
        for n in range(count):
            sums = squares + queries.squares[n]
            for part in range(n * queries.parts, (n + 1) * queries.parts):
                digits = queries.digits + part * (32 * words // width)
                products = convert(level_products(block, words, width, digits), np.float64)
                sums += products * queries.weights[part]
            if queries.whole:
                cells = convert(sums, np.int32)
            else:
                cells = reinterpret(convert(maximum(sums, 0), np.float32), np.int32)
            _write(table.cells + n * table.rows + row, stop - row, cells, spare)
    close_scratch(scratch)


def _fill(job: Callable[..., None], codes: Array, width: int, cells: Array, *queries: Any) -> None:
    words = codes.view(np.int32)
    table = pin(Table(words, len(codes), words.shape[1], width, cells.view(np.int32)))
    rows = round_up(1 + _SLICE_BYTES // (codes.shape[1] * (len(cells) + _GATHER_COST)), BLOCK)
    all_cores().run(lambda a, b: job(table, *queries, len(cells), a, b), len(codes), rows)


def bit_distances(queries: Array, codes: Array) -> Array:
    """Both are rows of bytes."""
    cells = np.empty((len(queries), len(codes)), np.int32)
    _fill(_count_differences, codes, 1, cells, queries.view(np.int32))
    return cells


def unpack(codes: Array, width: int) -> Array:
    """Every level, the padding too."""
    levels: Array = codes[:, :, None] >> np.arange(0, 8, width, dtype=np.uint8) & 2**width - 1
    return levels.reshape(len(codes), codes.shape[1] * 8 // width)


def level_distances(levels: Array, codes: Array, width: int) -> Array:
    """From unpacked levels, exactly, as int32; or from levels with fractions, as float32."""
    whole = levels.dtype == np.uint8
    cells = np.empty((len(levels), len(codes)), np.int32 if whole else np.float32)
    for start in range(0, len(levels), _SLICE_QUERIES):
        some = np.s_[start : start + _SLICE_QUERIES]
        queries = pin(_queries_of(levels[some].astype(np.float64), whole, codes.shape[1], width))
        _fill(_measure, codes, width, cells[some], queries)
    return cells


def _queries_of(levels: Array, whole: bool, size: int, width: int) -> Queries:
    unit = np.ones((len(levels), 1))
    if not whole:
        unit = np.maximum(np.abs(levels).max(axis=1, keepdims=True), 1) / _LARGEST
    units = np.rint(levels / unit)
    parts = 1 if whole and width < 8 else 2
    digits = np.zeros((len(levels), parts, size * 8 // width), np.int8)
    for part, digit in enumerate((units % _COARSE, units // _COARSE)[:parts]):
        digits[:, part, : levels.shape[1]] = digit
    arranged = np.empty_like(digits)
    _arrange(digits, len(levels) * parts, size, width, arranged)
    weights = -2 * unit * _COARSE ** np.arange(parts)
    return Queries(arranged, weights, np.square(units * unit).sum(axis=1), parts, whole)
