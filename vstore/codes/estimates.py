"""Bounds on rows' scores from their residual codes. They hold to a chosen number of deviations."""

import math
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.codes.product import Table, block_products, new_table, noise_of, tabulate
from vstore.codes.rabitq import HEADER_BYTES, STRIDE, level_product, middle_level
from vstore.codes.residuals import ERROR_MASK, ERROR_UNIT, FACTORS_PER_BLOCK, Residuals, turn
from vstore.codes.scalar import quantise
from vstore.kernels.compiler import routine, step
from vstore.kernels.lanes import Lanes, convert, load, multiply_add, reinterpret, store
from vstore.kernels.pointers import Floats, Int8s, cast
from vstore.kernels.rows import prefetch_bytes
from vstore.kernels.scratch import Scratch, reserve

_HEAD_BYTES: Final = 2048
_WEIGHT, _BASE, _NOISE, _TERMS = range(4)


class Sight(NamedTuple):
    """A query as seen from one origin."""

    turned: Floats
    spare: Floats
    table: Table
    codes: Int8s  # for the finer codes, as are the terms
    terms: Floats


@step
def new_sight(scratch: Scratch, coded: Residuals) -> Sight:
    dim = coded.rotation.dim
    return Sight(
        reserve(scratch, np.float32, dim),
        reserve(scratch, np.float32, dim),
        new_table(scratch, coded.product),
        reserve(scratch, np.int8, dim + STRIDE),
        reserve(scratch, np.float32, _TERMS),
    )


@routine
def look_from(coded: Residuals, working: Floats, origin: Floats, dim: int, sight: Sight) -> None:
    turn(coded, working, origin, dim, sight.turned, sight.spare)
    tabulate(coded.product, sight.turned, sight.table)


@step
def prepare_finer(coded: Residuals, sight: Sight) -> None:
    query = quantise(sight.turned, coded.rotation.dim, sight.codes)
    sight.terms[_WEIGHT] = query.scale * coded.finer.spacing
    sight.terms[_BASE] = -middle_level(coded.finer) * query.code_sum
    sight.terms[_NOISE] = math.sqrt(query.error_square / coded.rotation.dim)


@step
def fetch_head(coded: Residuals, block: int) -> None:
    """Starts loading a list, up to where its scan's own prefetching takes over."""
    prefetch_bytes(coded.codes + block * coded.product.depth * BLOCK, _HEAD_BYTES)
    _fetch_factors(coded, block)


@step
def _fetch_factors(coded: Residuals, block: int) -> None:
    factors = cast(coded.factors + block * FACTORS_PER_BLOCK, np.uint8)
    prefetch_bytes(factors, 4 * FACTORS_PER_BLOCK)


@step
def block_scores(coded: Residuals, block: int, products: Lanes, reach: float) -> Lanes:
    """Estimates, less `reach` times each row's error, and without the centre's own score."""
    factors = coded.factors + block * FACTORS_PER_BLOCK
    scales = load(factors + BLOCK, BLOCK)
    errors = convert(reinterpret(scales, np.int32) & ERROR_MASK, np.float32)
    highest = multiply_add(errors, reach * np.float32(ERROR_UNIT), products)
    return multiply_add(highest, scales, load(factors, BLOCK))


@routine
def bound_list(
    coded: Residuals,
    number: int,
    table: Table,
    score: float,
    reach: float,
    doubt: float,
    lowers: Floats,
) -> None:
    """Writes a lower bound for each slot of a list, whose centre has `score`.

    `reach` is the length of the query's residual, times the codes' spread.
    """
    noise = doubt * noise_of(table)
    for block in range(coded.starts[number], coded.starts[number + 1]):
        _fetch_factors(coded, block + 1)
        codes = coded.codes + block * coded.product.depth * BLOCK
        products = block_products(coded.product, codes, table, lowers) + noise
        store(lowers, block_scores(coded, block, products, doubt * reach) + score)
        lowers = lowers + BLOCK


@step
def finer_estimate(coded: Residuals, slot: int, sight: Sight, reach: float) -> tuple[float, float]:
    """A row's estimate, without the centre's own score, and its standard deviation."""
    code = coded.finer.codes + slot * coded.finer.size
    levels = level_product(coded.finer, code + HEADER_BYTES, coded.rotation.dim, sight.codes)
    product = (np.float32(levels) + sight.terms[_BASE]) * sight.terms[_WEIGHT]
    bias, scale = cast(code, np.float32)[0], cast(code, np.float32)[1]
    error = np.float32(cast(code, np.int32)[1] & ERROR_MASK) * np.float32(ERROR_UNIT)
    return bias + scale * product, -scale * (error * reach + sight.terms[_NOISE])
