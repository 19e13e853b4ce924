"""A screen that keeps only the front of each residual: its part along the leading principal axes.

Of the rest it keeps the length, the *tail*. For a query's residual t and a row's r,

    |t - r|^2  >=  |front(t) - front(r)|^2 + (tail(t) - tail(r))^2

so pruning the other dimensions loses nothing. As in PDX, fronts lie dimension by dimension in
blocks of rows, and only a row that survives them is read whole.

    axes    (tiles, padded_dim, BLOCK) float32   an axis is a column
    tails   (slots,) float32
"""

import math
from collections.abc import Mapping
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.centres import middle
from vstore.codes.lists import BLOCK, PADDING, Lists
from vstore.codes.scalar import SMALLEST_SCALE, inner_product, subtract
from vstore.codes.screen import (
    QUAD,
    Probe,
    Screen,
    aim,
    block_sums,
    bounds_at,
    encode,
    fetch_list,
    offset_of,
    rounding_of,
    screen_of,
)
from vstore.kernels.compiler import routine, single
from vstore.kernels.lanes import load, multiply_add, splat, store
from vstore.kernels.pointers import Floats, cast
from vstore.kernels.rows import COSINE, Rows, prefetch_bytes, rows_for, working_matrix
from vstore.kernels.scratch import aligned_copy, aligned_zeros
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

_SLICE_VALUES: Final = 2**19
# Rounding moves a distance D by e at most, and (D - e)^2 >= (1 - _GIVE) D^2 - e^2 / _GIVE.
_GIVE: Final = 1e-3


class Fronts(NamedTuple):
    space: Rows  # the fronts of the centres, as rows
    screen: Screen
    tails: Floats
    axes: Floats
    origin: Floats


def split(residuals: Array, axes: Array) -> tuple[Array, Array]:
    """Fronts and tails, for orthonormal `axes` shaped (padded_dim, count)."""
    fronts = residuals @ axes
    rest = residuals - fronts @ axes.T
    return fronts, np.sqrt(np.einsum("ij,ij->i", rest, rest))


def encode_fronts(
    rows: Rows, lists: Lists, centres: Array, axes: Array, workers: Workers
) -> dict[str, Array]:
    dim, count = axes.shape
    origin, owners = middle(centres), lists.owners()
    codes = aligned_zeros((lists.blocks, count // QUAD, BLOCK, QUAD), np.uint8)
    factors = aligned_zeros((lists.blocks, 3, BLOCK), np.float32)
    tails = aligned_zeros((lists.blocks * BLOCK,), np.float32)

    def encode_blocks(start: int, stop: int) -> None:
        labels = lists.labels[start * BLOCK : stop * BLOCK]
        real = np.flatnonzero(labels != PADDING)
        residuals = working_matrix(rows, labels[real]) - centres[owners[start + real // BLOCK]]
        fronts, tails[start * BLOCK + real] = split(residuals, axes)
        numbered = Lists.single(
            np.where(labels == PADDING, PADDING, np.cumsum(labels != PADDING) - 1)
        )
        space = rows_for(Vectors.of(fronts, "euclidean"))
        coded = encode(space, numbered, np.zeros(count, np.float32), Workers())
        codes[start:stop], factors[start:stop] = coded["codes"], coded["factors"]

    workers.run(encode_blocks, lists.blocks, 1 + _SLICE_VALUES // (BLOCK * dim), "encoding")
    padded = np.pad(axes, ((0, 0), (0, -count % BLOCK)))
    return {
        "codes": codes,
        "factors": factors,
        "tails": tails,
        "labels": lists.labels,
        "starts": lists.starts,
        "centres": centres,
        "front_centres": aligned_copy((centres - origin) @ axes),
        "axes": aligned_copy(padded.reshape(dim, -1, BLOCK).swapaxes(0, 1)),
        "origin": origin,
    }


def fronts_of(arrays: Mapping[str, Array]) -> Fronts:
    centres = arrays["front_centres"]
    space = rows_for(Vectors.of(centres, "euclidean"))
    screen = screen_of({**arrays, "centres": centres})
    return Fronts(space, screen, arrays["tails"], arrays["axes"], arrays["origin"])


@routine
def take_front(rows: Rows, fronts: Fronts, working: Floats, spare: Floats, front: Floats) -> float:
    """Writes a query's front, in whole tiles. Returns the length on which its rounding depends."""
    dim = rows.padded_dim
    subtract(working, fronts.origin, dim, spare)
    for first in range(0, fronts.space.dim, BLOCK):
        axes = fronts.axes + first * dim
        even = odd = splat(0, np.float32, BLOCK)
        for at in range(0, dim, 2):
            even = multiply_add(load(axes + at * BLOCK, BLOCK), spare[at], even)
            odd = multiply_add(load(axes + (at + 1) * BLOCK, BLOCK), spare[at + 1], odd)
        store(front + first, even + odd)
    return math.sqrt(inner_product(spare, spare, dim)) + (rows.metric == COSINE)


@routine
def bound_fronts(
    rows: Rows,
    fronts: Fronts,
    number: int,
    front: Floats,
    length: float,
    score: float,
    probe: Probe,
    lowers: Floats,
) -> Floats:
    """Bounds each slot of a list whose centre has `score`. Returns the end of `lowers`."""
    space, screen = fronts.space, fronts.screen
    fetch_list(screen, number)
    aim(space, front, screen.centres + number * space.dim, probe)
    distance = math.sqrt(score)
    front_error = 2 * rounding_of(rows) * (length + distance)
    # The query's tail is the root of a difference, and is least sure where it is short.
    tail = single(math.sqrt(max(score - offset_of(probe), 0)))
    square_error = 3 * front_error * (distance + front_error)
    error = front_error + square_error / max(tail, math.sqrt(square_error), SMALLEST_SCALE)
    offset = single((1 - _GIVE) * offset_of(probe) - error * error / _GIVE)
    for block in range(screen.starts[number], screen.starts[number + 1]):
        tails = fronts.tails + block * BLOCK
        prefetch_bytes(cast(tails, np.uint8), 4 * BLOCK)
        bounds = bounds_at(screen, block * BLOCK, block_sums(screen, block, probe), probe)
        gaps = load(tails, BLOCK) - tail
        store(lowers, multiply_add(multiply_add(gaps, gaps, bounds), 1 - _GIVE, offset))
        lowers = lowers + BLOCK
    return lowers
