"""Product codes: a vector cut into parts, each named by the nearest entry of its own codebook.

A query's products with every entry form a table, and a block of rows is scored by adding up what
its codes look up there. Codes of up to 16 entries are packed two to a byte, and are looked up in
registers, in a table rounded to 7 bits (FastScan).

    codebook   (dim, width) float32           entry e of a part is column e of the part's rows
    cuts       (parts + 1) int64              each part's first dimension
    codes      (blocks, depth, BLOCK) uint8   one part a byte, or two
"""

import math
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.codes.scalar import SMALLEST_SCALE, as_bytes
from vstore.kernels.across import interleave, lane_numbers, largest, smallest
from vstore.kernels.compiler import routine, single, step
from vstore.kernels.instructions import TABLE_ENTRIES, look_up
from vstore.kernels.lanes import (
    Lanes,
    convert,
    load,
    magnitude,
    maximum,
    minimum,
    multiply_add,
    reinterpret,
    splat,
    store,
)
from vstore.kernels.pointers import Bytes, Floats, Longs, cast, prefetch
from vstore.kernels.scratch import Scratch, aligned_zeros, reserve
from vstore.vectors import Array

_MOST_ENTRIES: Final = 256
# Table entries lie this far around their middle value at most, so two of them add up in a byte.
_REACH: Final = 63
# This many such bytes add up in 16 bits.
_PAIRS_PER_SUM: Final = 256
_HALF_BLOCK: Final = BLOCK // 2
_STEP, _BASE, _NOISE, _TERMS = range(4)


class Coding(NamedTuple):
    """How rows are to be coded."""

    codebook: Array
    parts: int
    signs: Array  # of the rotation
    bits: int = 1  # above one, rows get finer codes too
    ranked_below: float = 0  # residuals shorter than this are coded for ranking


class Product(NamedTuple):
    codebook: Floats
    cuts: Longs
    parts: int
    width: int  # a multiple of TABLE_ENTRIES
    depth: int  # bytes a row


class Table(NamedTuple):
    floats: Floats
    rounded: Bytes
    terms: Floats


def even_cuts(dim: int, parts: int) -> Array:
    return np.arange(parts + 1) * dim // parts


def product_of(codebook: Array, parts: int) -> Product:
    dim, width = codebook.shape
    depth = -(-parts // 2) if width == TABLE_ENTRIES else parts
    return Product(codebook, even_cuts(dim, parts), parts, width, depth)


@step
def _is_packed(product: Product) -> bool:
    return product.width == TABLE_ENTRIES


@routine
def encode_parts(product: Product, vector: Floats, codes: Bytes, decoded: Floats) -> None:
    """Writes one row's codes, BLOCK apart over zeros, and the vector that they stand for."""
    for part in range(product.parts):
        first, last = product.cuts[part], product.cuts[part + 1]
        # A distance's lowest bits give way to its entry's number, so one minimum finds both.
        nearest = splat(2**31 - 1, np.int32, TABLE_ENTRIES)
        for entry in range(0, product.width, TABLE_ENTRIES):
            squares = splat(0, np.float32, TABLE_ENTRIES)
            for at in range(first, last):
                gaps = (
                    load(product.codebook + at * product.width + entry, TABLE_ENTRIES) - vector[at]
                )
                squares = multiply_add(gaps, gaps, squares)
            numbers = lane_numbers(TABLE_ENTRIES) + entry
            nearest = minimum(nearest, reinterpret(squares, np.int32) & -_MOST_ENTRIES | numbers)
        code = smallest(nearest) & (_MOST_ENTRIES - 1)
        for at in range(first, last):
            decoded[at] = product.codebook[at * product.width + code]
        if _is_packed(product):
            codes[(part >> 1) * BLOCK] |= code << 4 * (part & 1)
        else:
            codes[part * BLOCK] = code


@step
def new_table(scratch: Scratch, product: Product) -> Table:
    # Any byte of a damaged code stays inside the table.
    floats = reserve(scratch, np.float32, product.parts * product.width + _MOST_ENTRIES)
    rounded = reserve(scratch, np.uint8, 2 * product.depth * TABLE_ENTRIES)
    return Table(floats, rounded, reserve(scratch, np.float32, _TERMS))


def empty_tables(product: Product, count: int) -> Table:
    """Tables for packed codes. They share their floats, which only `tabulate` needs."""
    return Table(
        aligned_zeros((product.parts, TABLE_ENTRIES), np.float32),
        aligned_zeros((count, 2 * product.depth, TABLE_ENTRIES), np.uint8),
        np.zeros((count, _TERMS), np.float32),
    )


@step
def nth_table(tables: Table, product: Product, n: int) -> Table:
    rounded = tables.rounded + n * 2 * product.depth * TABLE_ENTRIES
    return Table(tables.floats, rounded, tables.terms + n * _TERMS)


@routine
def tabulate(product: Product, vector: Floats, table: Table) -> None:
    peak = splat(0, np.float32, TABLE_ENTRIES)
    for entry in range(0, product.width, TABLE_ENTRIES):
        for part in range(product.parts):
            sums = splat(0, np.float32, TABLE_ENTRIES)
            for at in range(product.cuts[part], product.cuts[part + 1]):
                entries = load(product.codebook + at * product.width + entry, TABLE_ENTRIES)
                sums = multiply_add(entries, vector[at], sums)
            store(table.floats + part * product.width + entry, sums)
            peak = maximum(peak, magnitude(sums))
    table.terms[_NOISE] = 0
    if not _is_packed(product):
        return
    step = single(max(largest(peak) / _REACH, SMALLEST_SCALE))
    per_step = single(1) / step
    store(
        table.rounded + (2 * product.depth - 1) * TABLE_ENTRIES, splat(0, np.uint8, TABLE_ENTRIES)
    )
    for at in range(0, product.parts * TABLE_ENTRIES, TABLE_ENTRIES):
        steps = multiply_add(load(table.floats + at, TABLE_ENTRIES), per_step, _REACH)
        store(cast(table.rounded, np.int8) + at, as_bytes(steps))
    table.terms[_STEP] = step
    table.terms[_BASE] = -_REACH * product.parts
    table.terms[_NOISE] = step * math.sqrt(product.parts / 12)


@step
def noise_of(table: Table) -> float:
    """The standard deviation that the table's rounding gives a product."""
    return table.terms[_NOISE]


@step
def packed_products(product: Product, codes: Bytes, upcoming: Bytes, table: Table) -> Lanes:
    """The tabulated vector's products with one block of packed codes. Fetches another meanwhile."""
    steps = splat(table.terms[_BASE], np.float32, BLOCK)
    for first in range(0, product.depth, _PAIRS_PER_SUM):
        # Two rows share a 16-bit lane. The odd row is summed alone too, and taken out at the end.
        both = odd = splat(0, np.uint16, _HALF_BLOCK)
        for pair in range(first, min(first + _PAIRS_PER_SUM, product.depth)):
            prefetch(upcoming + pair * BLOCK)
            packed = load(codes + pair * BLOCK, BLOCK)
            entries = table.rounded + pair * 2 * TABLE_ENTRIES
            low = look_up(load(entries, TABLE_ENTRIES), packed & 15)
            high = look_up(load(entries + TABLE_ENTRIES, TABLE_ENTRIES), packed >> 4)
            words = reinterpret(low + high, np.uint16)
            both += words
            odd += words >> 8
        steps += convert(interleave(both - (odd << 8), odd), np.float32)
    return steps * table.terms[_STEP]


@routine
def _add_entries(product: Product, codes: Bytes, entries: Floats, sums: Floats) -> None:
    for lane in range(0, BLOCK, 4):
        a = b = c = d = single(0)
        for part in range(product.parts):
            own, four = entries + part * product.width, codes + part * BLOCK + lane
            a, b, c, d = a + own[four[0]], b + own[four[1]], c + own[four[2]], d + own[four[3]]
        sums[lane], sums[lane + 1], sums[lane + 2], sums[lane + 3] = a, b, c, d


@step
def block_products(
    product: Product, codes: Bytes, upcoming: Bytes, table: Table, spare: Floats
) -> Lanes:
    """The same for codes of either kind. `spare` has BLOCK places."""
    if _is_packed(product):
        return packed_products(product, codes, upcoming, table)
    _add_entries(product, codes, table.floats, spare)
    return load(spare, BLOCK)
