"""Compares a query with a block of packed codes at once, without unpacking them to memory.

    a block   (words, BLOCK) int32    one 32-bit word of each code in turn

A *field* is the same few bits of every byte. An 8-bit level is read as two fields.
"""

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.codes.screen import QUAD
from vstore.kernels.compiler import routine, step
from vstore.kernels.instructions import dot_small
from vstore.kernels.lanes import Lanes, load, reinterpret, splat
from vstore.kernels.pointers import Int8s, Ints, cast
from vstore.kernels.population import ones_in
from vstore.vectors import Array

_EVERY_BYTE = 0x01010101


def blocks_of(codes: Array, into: Array) -> None:
    """Lays rows of codes out as blocks. Lanes past the last row stay as they are."""
    words, lanes = codes.view(np.int32), into.swapaxes(1, 2)
    whole, rest = divmod(len(codes), BLOCK)
    lanes[:whole] = words[: whole * BLOCK].reshape(whole, BLOCK, words.shape[1])
    lanes[whole : whole + 1, :rest] = words[whole * BLOCK :]


@routine
def by_field(values: Int8s, size: int, width: int, query: Int8s) -> None:
    """Orders a query's values for codes of `size` bytes: those of each field together."""
    fields = 8 // width
    for field in range(fields):
        for byte in range(size):
            query[field * size + byte] = values[byte * fields + field]


@step
def level_products(block: Ints, words: int, width: int, query: Int8s) -> Lanes:
    field_bits, sums = min(width, 4), splat(0, np.int32, BLOCK)
    mask = _EVERY_BYTE * ((1 << field_bits) - 1)
    # From the highest field down, so that an 8-bit level's upper half can be weighed in place.
    for shift in range(8 - field_bits, -1, -field_bits):
        if width == 8:
            sums = sums << field_bits
        quads = cast(query + shift // width * QUAD * words, np.int32)
        for word in range(words):
            field = reinterpret(load(block + word * BLOCK, BLOCK) >> shift & mask, np.uint8)
            sums = dot_small(sums, field, reinterpret(splat(quads[word], np.int32, BLOCK), np.int8))
    return sums


@step
def differing_bits(block: Ints, words: int, code: Ints) -> Lanes:
    counts = splat(0, np.int32, BLOCK)
    for word in range(words):
        counts += ones_in(load(block + word * BLOCK, BLOCK) ^ code[word])
    return counts


@step
def level_squares(block: Ints, words: int, width: int) -> Lanes:
    squares = splat(0, np.int32, BLOCK)
    for word in range(words):
        packed = load(block + word * BLOCK, BLOCK)
        if width == 1:
            squares += ones_in(packed)
            continue
        for shift in range(0, 32, width):
            levels = packed >> shift & (1 << width) - 1
            squares += levels * levels
    return squares
