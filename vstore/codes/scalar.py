"""A vector as a scale and one signed byte a dimension."""

from typing import Final, NamedTuple

import numpy as np

from vstore.kernels.across import largest, total
from vstore.kernels.compiler import routine, single, step
from vstore.kernels.lanes import (
    Lanes,
    convert,
    load,
    magnitude,
    maximum,
    multiply_add,
    reinterpret,
    splat,
    store,
)
from vstore.kernels.pointers import Floats, Int8s
from vstore.kernels.rows import WIDTH

LARGEST_CODE: Final = 127
# Keeps the scale's reciprocal finite.
SMALLEST_SCALE: Final = 1e-30
# Adding this to a small float32 rounds it, and leaves the integer in its low bits.
_ROUNDER: Final = 1.5 * 2**23


class Quantised(NamedTuple):
    scale: float
    square: float  # of the vector's length
    error_square: float
    code_sum: int


@step
def rounded(values: Lanes) -> Lanes:
    return values + _ROUNDER - _ROUNDER


@step
def as_bytes(whole: Lanes) -> Lanes:
    """Whole floats from -128 to 127 as int8."""
    return convert(reinterpret(whole + _ROUNDER, np.int32), np.int8)


@routine
def subtract(vector: Floats, centre: Floats, padded_dim: int, residual: Floats) -> None:
    for at in range(0, padded_dim, WIDTH):
        store(residual + at, load(vector + at, WIDTH) - load(centre + at, WIDTH))


@routine
def inner_product(a: Floats, b: Floats, padded_dim: int) -> float:
    products = splat(0, np.float32, WIDTH)
    for at in range(0, padded_dim, WIDTH):
        products = multiply_add(load(a + at, WIDTH), load(b + at, WIDTH), products)
    return total(products)


@step
def square_gap(a: Floats, b: Floats, padded_dim: int) -> float:
    squares = splat(0, np.float32, WIDTH)
    for at in range(0, padded_dim, WIDTH):
        gaps = load(a + at, WIDTH) - load(b + at, WIDTH)
        squares = multiply_add(gaps, gaps, squares)
    return total(squares)


@routine
def quantise(vector: Floats, padded_dim: int, codes: Int8s) -> Quantised:
    peak = squares = errors = sums = splat(0, np.float32, WIDTH)
    for at in range(0, padded_dim, WIDTH):
        peak = maximum(peak, magnitude(load(vector + at, WIDTH)))
    scale = single(max(largest(peak) / LARGEST_CODE, SMALLEST_SCALE))
    per_scale = 1 / scale
    for at in range(0, padded_dim, WIDTH):
        values = load(vector + at, WIDTH)
        whole = rounded(values * per_scale)
        store(codes + at, as_bytes(whole))
        error = multiply_add(whole, -scale, values)
        squares = multiply_add(values, values, squares)
        errors = multiply_add(error, error, errors)
        sums += whole
    return Quantised(scale, total(squares), total(errors), int(total(sums)))
