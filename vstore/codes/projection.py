"""The space in which a graph's codes live: centred, and perhaps turned and cut to fewer axes.

A basis is held as 8-bit codes in the screen's block layout, so projecting is an integer product.
"""

from typing import Final, NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.codes.scalar import LARGEST_CODE, quantise, subtract
from vstore.codes.screen import QUAD, QUAD_BYTES, add_quad
from vstore.kernels.compiler import routine, step
from vstore.kernels.instructions import CODE_OFFSET, DOT_EXCESS
from vstore.kernels.lanes import convert, load, splat, store
from vstore.kernels.pointers import Bytes, Floats, Int8s
from vstore.kernels.rows import WIDTH, round_up
from vstore.kernels.scratch import Scratch, aligned_copy, reserve
from vstore.vectors import Array

_ROOM: Final = 4 * BLOCK


class Projection(NamedTuple):
    mean: Floats
    basis: Bytes  # (blocks, quads, BLOCK, QUAD); no blocks where the axes stay as they are
    scales: Floats  # of each axis's codes
    blocks: int
    padded_dim: int


def projection_of(mean: Array, basis: Array, scales: Array) -> Projection:
    return Projection(mean, basis, scales, len(basis), len(mean))


def projection_onto(mean: Array, axes: Array) -> Projection:
    """For axes shaped (count, padded_dim). With none, vectors keep their own."""
    count, dim = axes.shape
    padded = np.zeros((round_up(count, BLOCK), dim), np.float32)
    padded[:count] = axes
    scales = np.abs(padded).max(axis=1, keepdims=True) / LARGEST_CODE
    codes = np.rint(padded / np.where(scales, scales, 1)) + CODE_OFFSET
    blocked = codes.astype(np.uint8).reshape(-1, BLOCK, dim // QUAD, QUAD).swapaxes(1, 2)
    return projection_of(mean, aligned_copy(blocked), scales.ravel())


class Projected(NamedTuple):
    values: Floats  # zero past the last axis, for as far as any code reads
    codes: Int8s


@step
def new_projected(scratch: Scratch, projection: Projection, coded_dims: int) -> Projected:
    size = max(projection.padded_dim, coded_dims) + _ROOM
    values = reserve(scratch, np.float32, size + WIDTH)
    for at in range(0, size, WIDTH):
        store(values + at, splat(0, np.float32, WIDTH))
    return Projected(values, reserve(scratch, np.int8, size))


@routine
def project(projection: Projection, working: Floats, centre: bool, into: Projected) -> None:
    dim, values = projection.padded_dim, into.values
    if centre:
        subtract(working, projection.mean, dim, values)
    else:
        for at in range(0, dim, WIDTH):
            store(values + at, load(working + at, WIDTH))
    if projection.blocks == 0:
        return
    coded = quantise(values, dim, into.codes)
    for block in range(projection.blocks):
        axes = projection.basis + block * dim * BLOCK
        even = splat(-DOT_EXCESS * coded.code_sum, np.int32, BLOCK)
        odd = splat(0, np.int32, BLOCK)
        for quad in range(0, dim // QUAD, 2):
            even = add_quad(even, load(axes + quad * QUAD_BYTES, QUAD_BYTES), into.codes, quad)
            odd = add_quad(
                odd, load(axes + (quad + 1) * QUAD_BYTES, QUAD_BYTES), into.codes, quad + 1
            )
        scales = load(projection.scales + block * BLOCK, BLOCK) * coded.scale
        store(values + block * BLOCK, convert(even + odd, np.float32) * scales)
    for at in range(projection.blocks * BLOCK, dim, WIDTH):
        store(values + at, splat(0, np.float32, WIDTH))
