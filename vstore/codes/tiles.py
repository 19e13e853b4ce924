"""The products of a few queries with a block of 8-bit codes: the core of a blocked product."""

from typing import Final

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.codes.screen import QUAD, QUAD_BYTES, Probe, Screen, add_quad
from vstore.kernels.compiler import step
from vstore.kernels.cpu import FAMILY
from vstore.kernels.lanes import Lanes, load, splat
from vstore.kernels.pointers import Bytes, Int8s, Ints

# A tile's sums fill half of the CPU's vector registers.
TILE_QUERIES: Final = 4
TILE_ROWS: Final = 64 if FAMILY == "avx512" else 16
_TILE_BYTES: Final = QUAD * TILE_ROWS


@step
def tile_products(
    codes: Bytes, quads: int, queries: Int8s, stride: int, first_sums: Ints
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """`codes` points into a block laid out as in `screen`. The queries lie `stride` bytes apart."""
    a = splat(first_sums[0], np.int32, TILE_ROWS)
    b = splat(first_sums[1], np.int32, TILE_ROWS)
    c = splat(first_sums[2], np.int32, TILE_ROWS)
    d = splat(first_sums[3], np.int32, TILE_ROWS)
    for quad in range(quads):
        loaded = load(codes + quad * QUAD_BYTES, _TILE_BYTES)
        a = add_quad(a, loaded, queries, quad)
        b = add_quad(b, loaded, queries + stride, quad)
        c = add_quad(c, loaded, queries + 2 * stride, quad)
        d = add_quad(d, loaded, queries + 3 * stride, quad)
    return a, b, c, d


@step
def tile_sums(
    screen: Screen, slot: int, probe: Probe, stride: int
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The coded products of a screen's rows from `slot` on with `probe` and the three after it."""
    codes = screen.codes + slot // BLOCK * screen.quads * QUAD_BYTES + slot % BLOCK * QUAD
    return tile_products(codes, screen.quads, probe.codes, stride, probe.first_sum)
