"""The space in which a graph's codes live: centred, and perhaps turned and cut to fewer axes.

A basis is held as codes in the screen's block layout, so projecting is an integer product. Every
query reads all of it, so a large one has 4 bits a value, with each odd quad above the even one.
Rows and queries pass through the same codes, so their error is only a small share of a distance.
"""

from typing import Final, NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.codes.scalar import LARGEST_CODE, SMALLEST_SCALE, quantise, subtract
from vstore.codes.screen import QUAD, QUAD_BYTES, add_quad
from vstore.kernels.compiler import routine, step
from vstore.kernels.instructions import CODE_OFFSET, DOT_EXCESS, dot_nibbles
from vstore.kernels.lanes import Lanes, convert, load, reinterpret, splat, store
from vstore.kernels.pointers import Bytes, Floats, Int8s, cast
from vstore.kernels.rows import WIDTH, round_up
from vstore.kernels.scratch import Scratch, aligned_copy, reserve
from vstore.vectors import Array

_ROOM: Final = 4 * BLOCK
# With more values than this, halving the bytes saves more time than the error costs.
_MOST_FINE_VALUES: Final = 2**16
_TOP_NIBBLE: Final = 15
# Zero has a level of its own, so that dimensions which the data leaves unused add no error.
_ZERO_LEVEL: Final = 8
# An axis's levels span whichever of these shares of its largest value fits it best.
_SPANS: Final = (1.0, 0.8, 0.65, 0.5)


class Projection(NamedTuple):
    mean: Floats
    basis: Bytes  # (blocks, quads or pairs, BLOCK, QUAD); no blocks where the axes stay
    scales: Floats  # of each axis's codes
    blocks: int
    padded_dim: int
    bits: int


def projection_of(mean: Array, basis: Array, scales: Array) -> Projection:
    bits = 8 * QUAD * basis.shape[1] // len(mean)
    return Projection(mean, basis, scales, len(basis), len(mean), bits)


def _blocked(codes: Array) -> Array:
    return codes.astype(np.uint8).reshape(-1, BLOCK, codes.shape[1] // QUAD, QUAD).swapaxes(1, 2)


def _fine_codes(axes: Array, peaks: Array) -> tuple[Array, Array]:
    scales = peaks / LARGEST_CODE
    return _blocked(np.rint(axes / scales) + CODE_OFFSET), scales.ravel()


def _coarse_codes(axes: Array, peaks: Array) -> tuple[Array, Array]:
    gaps = np.array(_SPANS, np.float32)[:, None, None] * peaks / (_TOP_NIBBLE - _ZERO_LEVEL)
    tried = np.clip(np.rint(axes / gaps), -_ZERO_LEVEL, _TOP_NIBBLE - _ZERO_LEVEL)
    best = np.square(tried * gaps - axes).sum(axis=2).argmin(axis=0)
    levels = tried[best, np.arange(len(axes))]
    # Each coded axis measures its true one in full, as node codes do.
    scales = np.square(axes).sum(axis=1) / np.maximum((levels * axes).sum(axis=1), SMALLEST_SCALE)
    quads = _blocked(levels + _ZERO_LEVEL)
    return quads[:, ::2] | quads[:, 1::2] << 4, scales


def projection_onto(mean: Array, axes: Array) -> Projection:
    """For axes shaped (count, padded_dim). With none, vectors keep their own."""
    count, dim = axes.shape
    padded = np.zeros((round_up(count, BLOCK), dim), np.float32)
    padded[:count] = axes
    peaks = np.maximum(np.abs(padded).max(axis=1, keepdims=True), SMALLEST_SCALE)
    code = _coarse_codes if padded.size > _MOST_FINE_VALUES else _fine_codes
    basis, scales = code(padded, peaks)
    return projection_of(mean, aligned_copy(basis), scales)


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


@step
def _fine_products(axes: Bytes, codes: Int8s, dim: int, code_sum: int) -> Lanes:
    even, odd = splat(-DOT_EXCESS * code_sum, np.int32, BLOCK), splat(0, np.int32, BLOCK)
    for quad in range(0, dim // QUAD, 2):
        even = add_quad(even, load(axes + quad * QUAD_BYTES, QUAD_BYTES), codes, quad)
        odd = add_quad(odd, load(axes + (quad + 1) * QUAD_BYTES, QUAD_BYTES), codes, quad + 1)
    return convert(even + odd, np.float32)


@step
def _repeated_quad(codes: Int8s, quad: int) -> Lanes:
    return reinterpret(splat(cast(codes, np.int32)[quad], np.int32, BLOCK), np.int8)


@step
def _coarse_products(axes: Bytes, codes: Int8s, dim: int, code_sum: int) -> Lanes:
    sums = splat(-_ZERO_LEVEL * code_sum, np.int32, BLOCK)
    for pair in range(dim // (2 * QUAD)):
        even, odd = _repeated_quad(codes, 2 * pair), _repeated_quad(codes, 2 * pair + 1)
        sums = dot_nibbles(sums, load(axes + pair * QUAD_BYTES, QUAD_BYTES), even, odd)
    return convert(sums, np.float32)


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
        axes = projection.basis + block * dim * BLOCK * projection.bits // 8
        if projection.bits == 8:
            products = _fine_products(axes, into.codes, dim, coded.code_sum)
        else:
            products = _coarse_products(axes, into.codes, dim, coded.code_sum)
        scales = load(projection.scales + block * BLOCK, BLOCK) * coded.scale
        store(values + block * BLOCK, products * scales)
    for at in range(projection.blocks * BLOCK, dim, WIDTH):
        store(values + at, splat(0, np.float32, WIDTH))
