"""Turns values into levels of 1, 2, 4 or 8 bits, and packs those into codes.

One range serves all hyperplanes. It is cut into 2^width equal steps, and values beyond it take
the level at its end. Level i of a code lies at bit i * width, counted from the low end of byte 0.
Zeros pad a code to whole 64-bit words.
"""

from typing import Final, NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.codes.scalar import SMALLEST_SCALE
from vstore.kernels.across import evens, lane_numbers, odds, total
from vstore.kernels.compiler import kernel, routine, single, step
from vstore.kernels.lanes import convert, load, maximum, minimum, multiply_add, select, splat, store
from vstore.kernels.pointers import Bytes, Floats, Longs, cast
from vstore.kernels.rows import WIDTH, Rows, round_up
from vstore.kernels.scratch import aligned_copy, close_scratch, open_scratch, reserve
from vstore.kernels.workers import Workers
from vstore.sketches.planes import GROUP, Planes, new_batch, project_rows, slice_rows
from vstore.vectors import Array

_RANGE_QUANTILES: Final = (0.025, 0.975)
_MOST_RANGE_VALUES: Final = 2**20
_HALF_BLOCK: Final = BLOCK // 2


class Coder(NamedTuple):
    # Moved so that the middle of the range is the value 0.
    planes: Planes
    width: int
    step: float
    size: int  # bytes a code


def coder_of(planes: Planes, width: int, step: float) -> Coder:
    return Coder(planes, width, step, round_up(planes.nbits * width, 64) // 8)


def value_range(values: Array, width: int) -> tuple[float, float]:
    """One bit is a sign, so its range is centred on 0."""
    some = values[:: 1 + values.size // _MOST_RANGE_VALUES]
    low, high = map(float, np.quantile(some, _RANGE_QUANTILES))
    return (low, high) if width > 1 else ((low - high) / 2, (high - low) / 2)


def coder_for(planes: Planes, width: int, low: float, high: float) -> Coder:
    moved = planes._replace(offsets=aligned_copy(planes.offsets + np.float32((low + high) / 2)))
    return coder_of(moved, width, max((high - low) / 2**width, SMALLEST_SCALE))


@step
def middle_level(width: int) -> float:
    return single((1 << width) - 1) * single(0.5)


@routine
def to_levels(coder: Coder, values: Floats, step: float, levels: Bytes) -> tuple[float, float]:
    """Returns the values' squared length, and what scales the levels, less their middle, to them.

    As in RaBitQ, that scale makes an estimated product exact along the values themselves.
    """
    middle, per_step = middle_level(coder.width), np.float32(1) / step
    squares = products = splat(0, np.float32, WIDTH)
    for at in range(0, coder.planes.room, WIDTH):
        some = load(values + at, WIDTH)
        if coder.width == 1:
            whole = select(some < 0, splat(0, np.int32, WIDTH), 1)
        else:
            exact = multiply_add(some, per_step, middle + np.float32(0.5))
            whole = convert(minimum(maximum(exact, 0), middle + middle), np.int32)
        whole = select(lane_numbers(WIDTH) < coder.planes.nbits - at, whole, 0)
        store(levels + at, convert(whole, np.uint8))
        squares = multiply_add(some, some, squares)
        products = multiply_add(some, convert(whole, np.float32) - middle, products)
    return total(squares), total(squares) / max(total(products), np.float32(SMALLEST_SCALE))


@routine
def pack(coder: Coder, levels: Bytes) -> None:
    """In place, by joining neighbours. `levels` has a BLOCK of spare places."""
    count, width = coder.planes.room, coder.width
    while width < 8:
        for at in range(0, count, BLOCK):
            low, high = load(levels + at, _HALF_BLOCK), load(levels + at + _HALF_BLOCK, _HALF_BLOCK)
            store(levels + at // 2, evens(low, high) | odds(low, high) << width)
        count, width = count // 2, 2 * width


@kernel
def _encode(
    rows: Rows, coder: Coder, numbers: Longs, count: int, codes: Bytes, factors: Floats
) -> None:
    scratch = open_scratch()
    planes = coder.planes
    batch = new_batch(scratch, planes, GROUP)
    levels = reserve(scratch, np.uint8, planes.room + BLOCK)
    for i in range(count):
        if i % GROUP == 0:
            project_rows(rows, planes, numbers + i, min(GROUP, count - i), batch)
        values = batch.values + i % GROUP * planes.room
        factors[2 * i], factors[2 * i + 1] = to_levels(coder, values, coder.step, levels)
        pack(coder, levels)
        for word in range(coder.size // 8):
            cast(codes + i * coder.size, np.int64)[word] = cast(levels, np.int64)[word]
    close_scratch(scratch)


def encode(
    rows: Rows, numbers: Array, coder: Coder, workers: Workers, phase: str = ""
) -> tuple[Array, Array]:
    """The rows' codes, and for each the two factors that `to_levels` returns."""
    codes = np.empty((len(numbers), coder.size), np.uint8)
    factors = np.empty((len(numbers), 2), np.float32)
    numbers = np.ascontiguousarray(numbers, np.int64)
    workers.run(
        lambda a, b: _encode(rows, coder, numbers[a:b], b - a, codes[a:b], factors[a:b]),
        len(numbers),
        slice_rows(coder.planes),
        phase,
    )
    return codes, factors
