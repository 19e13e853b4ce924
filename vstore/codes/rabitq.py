"""RaBitQ: a rotated unit vector's signs, as a product code, and the same vector at more bits.

The signs are scanned a block at a time. The finer code of a row lies in one piece, and is read
only where the signs leave the row in reach.

    a finer code   a header, then planes of 4, 2 or 1 bits, lowest bits first
    a plane        byte i holds the values at i, i + length, i + 2 * length... from low bits up
"""

import math
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.codes.product import Coding
from vstore.codes.rotation import random_signs, rotated_dim
from vstore.codes.scalar import rounded
from vstore.kernels.across import bits, total
from vstore.kernels.compiler import routine, single, step
from vstore.kernels.instructions import TABLE_ENTRIES, dot_small
from vstore.kernels.lanes import (
    convert,
    load,
    load_first,
    maximum,
    minimum,
    reinterpret,
    select,
    splat,
    store,
)
from vstore.kernels.pointers import Bytes, Floats, Int8s
from vstore.kernels.rows import WIDTH
from vstore.kernels.scratch import aligned_copy
from vstore.vectors import Array

_ROUNDS: Final = 4
_SIGNS_PER_PART: Final = 4
_SIGNS_PER_BYTE: Final = 8
# A header is a float32 bias and a packed scale.
HEADER_BYTES: Final = 8
# A plane is read this many bytes at a time, so a query's codes have as many spare places.
STRIDE: Final = 64
# For 2 to 8 bits, the spacing of even levels that best fits a standard normal value.
_SPACINGS: Final = (0.9957, 0.5860, 0.3352, 0.1881, 0.1041, 0.0569, 0.0308)


class Finer(NamedTuple):
    codes: Bytes
    size: int  # bytes a row
    bits: int  # none where there are no finer codes
    spacing: float


def sign_coding(dim: int, bits: int, rng: np.random.Generator) -> Coding:
    """Its codebook's entries are all the patterns of signs, in a vector of unit length."""
    size = rotated_dim(dim)
    set_bits = np.arange(TABLE_ENTRIES) >> np.arange(size)[:, None] % _SIGNS_PER_PART & 1
    codebook = aligned_copy(((2 * set_bits - 1) / math.sqrt(size)).astype(np.float32))
    return Coding(codebook, size // _SIGNS_PER_PART, random_signs(dim, _ROUNDS, rng), bits)


def finer_size(dim: int, bits: int) -> int:
    return HEADER_BYTES + dim * bits // 8 if bits > 1 else 0


def finer_of(codes: Array, dim: int) -> Finer:
    size = codes.shape[1]
    bits = max(size - HEADER_BYTES, 0) * 8 // dim
    return Finer(codes, size, bits, _SPACINGS[bits - 2] / math.sqrt(dim) if bits else 0)


@routine
def encode_signs(unit: Floats, dim: int, codes: Bytes, decoded: Floats) -> None:
    """What `encode_parts` would write with the codebook of signs, without its search."""
    level = single(1 / math.sqrt(dim))
    for at in range(0, dim, _SIGNS_PER_BYTE):
        negative = load(unit + at, _SIGNS_PER_BYTE) < 0
        codes[at // _SIGNS_PER_BYTE * BLOCK] = ~bits(negative)
        store(decoded + at, select(negative, splat(-level, np.float32, _SIGNS_PER_BYTE), level))


@step
def _plane_bits(remaining: int) -> int:
    return 4 if remaining >= 4 else min(remaining, 2)


@step
def middle_level(finer: Finer) -> float:
    return single((1 << finer.bits) - 1) * single(0.5)


@routine
def encode_finer(
    finer: Finer, unit: Floats, dim: int, levels: Bytes, planes: Bytes, decoded: Floats
) -> None:
    """Writes the planes over zeros, and the vector that they stand for. `levels` is spare."""
    middle, per_spacing = middle_level(finer), single(1) / finer.spacing
    for at in range(0, dim, WIDTH):
        whole = rounded(load(unit + at, WIDTH) * per_spacing + middle)
        whole = minimum(maximum(whole, 0), middle + middle)
        store(levels + at, convert(convert(whole, np.int32), np.uint8))
        store(decoded + at, (whole - middle) * finer.spacing)
    done = 0
    while done < finer.bits:
        width = _plane_bits(finer.bits - done)
        length = dim * width >> 3
        for shift in range(0, 8, width):
            source = levels + shift // width * length
            for at in range(0, length, 4):
                field = load(source + at, 4) >> done & (1 << width) - 1
                store(planes + at, load(planes + at, 4) | field << shift)
        planes, done = planes + length, done + width


@step
def level_product(finer: Finer, planes: Bytes, dim: int, query: Int8s) -> int:
    """The product of a row's levels and a query's 8-bit codes."""
    sums, done = splat(0, np.int32, WIDTH), 0
    while done < finer.bits:
        width = _plane_bits(finer.bits - done)
        length, plane_sums = dim * width >> 3, splat(0, np.int32, WIDTH)
        for at in range(0, length, STRIDE):
            packed, values = load_first(planes + at, STRIDE, min(length - at, STRIDE)), query + at
            words = reinterpret(packed, np.uint16)
            for shift in range(0, 8, width):
                field = reinterpret(words >> shift, np.uint8) & (1 << width) - 1
                plane_sums = dot_small(plane_sums, field, load(values, STRIDE))
                values = values + length
        sums += plane_sums << done
        planes, done = planes + length, done + width
    return total(convert(sums, np.int64))
