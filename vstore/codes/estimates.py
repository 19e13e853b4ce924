"""Bounds on rows' scores from their residual codes. They hold to a chosen number of deviations."""

import math
from typing import NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.codes.product import Table, block_products, new_table, noise_of, tabulate
from vstore.codes.rabitq import HEADER_BYTES, STRIDE, level_product, middle_level
from vstore.codes.residuals import ERROR_MASK, ERROR_UNIT, FACTORS_PER_BLOCK, Residuals, turn
from vstore.codes.scalar import quantise
from vstore.kernels.compiler import routine, single, step
from vstore.kernels.lanes import Lanes, convert, load, multiply_add, reinterpret
from vstore.kernels.pointers import Floats, Int8s, cast
from vstore.kernels.rows import prefetch_bytes
from vstore.kernels.scratch import Scratch, reserve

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
def block_scores(coded: Residuals, block: int, products: Lanes, reach: float) -> Lanes:
    """Estimates, less `reach` times each row's error, and without the centre's own score."""
    factors = coded.factors + block * FACTORS_PER_BLOCK
    scales = load(factors + BLOCK, BLOCK)
    errors = convert(reinterpret(scales, np.int32) & ERROR_MASK, np.float32)
    highest = multiply_add(errors, reach * single(ERROR_UNIT), products)
    return multiply_add(highest, scales, load(factors, BLOCK))


@step
def bound_block(
    coded: Residuals,
    block: int,
    upcoming: int,
    table: Table,
    reach: float,
    doubt: float,
    spare: Floats,
) -> Lanes:
    """Lower bounds, without the centre's own score. Fetches the block `upcoming` meanwhile.

    `reach` is the length of the query's residual, times the codes' spread.
    """
    product, size = coded.product, coded.product.depth * BLOCK
    factors = cast(coded.factors + upcoming * FACTORS_PER_BLOCK, np.uint8)
    prefetch_bytes(factors, 4 * FACTORS_PER_BLOCK)
    codes, next_codes = coded.codes + block * size, coded.codes + upcoming * size
    products = block_products(product, codes, next_codes, table, spare) + doubt * noise_of(table)
    return block_scores(coded, block, products, doubt * reach)


@step
def finer_estimate(coded: Residuals, slot: int, sight: Sight, reach: float) -> tuple[float, float]:
    """A row's estimate, without the centre's own score, and its standard deviation."""
    code = coded.finer.codes + slot * coded.finer.size
    levels = level_product(coded.finer, code + HEADER_BYTES, coded.rotation.dim, sight.codes)
    product = (single(levels) + sight.terms[_BASE]) * sight.terms[_WEIGHT]
    bias, scale = cast(code, np.float32)[0], cast(code, np.float32)[1]
    error = single(cast(code, np.int32)[1] & ERROR_MASK) * single(ERROR_UNIT)
    return bias + scale * product, -scale * (error * reach + sight.terms[_NOISE])
