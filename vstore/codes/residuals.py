"""Rows as product codes of their residuals, with what turns a look-up into an estimated score.

A row's residual r from its list's centre c is cut to unit length and coded as y: by a trained
codebook, or by its signs after a rotation.
With g = |r|^2 / <r, y>, the product <t, r> is about g <t, y> for any t, and exactly that for
t = r. One table of <q - origin, y> serves all lists, as a row's bias holds the rest:

    score = score(q, c) + bias + scale * <q - origin, y>          scale = -2 g
    bias = |r|^2 - scale * <c - origin, y>

A list far from the origin would lose its precision that way, and is its own origin: *anchored*.
Under dot the origin and the bias are zero, and scale = -g.

    factors   (blocks, 2, BLOCK) float32   bias, scale

A scale's lowest bits hold the code's error |r / g - y|, from which a search bounds its estimate.
Where rows are ranked without bounds, a poor code's large g would put many wrong rows first. So
there g = |r| / |y|, for all but the outlying rows, which have to find themselves.
"""

import math
from collections.abc import Mapping
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK, PADDING, Lists
from vstore.codes.product import Coding, Product, encode_parts, product_of
from vstore.codes.rabitq import (
    HEADER_BYTES,
    Finer,
    encode_finer,
    encode_signs,
    finer_of,
    finer_size,
)
from vstore.codes.rotation import Rotation, rotate, rotation_of
from vstore.codes.scalar import SMALLEST_SCALE, inner_product, subtract
from vstore.kernels.compiler import kernel, routine, single, step
from vstore.kernels.lanes import load, splat, store
from vstore.kernels.pointers import Bytes, Floats, Ints, Longs, cast
from vstore.kernels.rows import DOT, WIDTH, Rows, prefetch_bytes, read_working, vector_at
from vstore.kernels.scratch import Scratch, aligned_zeros, close_scratch, open_scratch, reserve
from vstore.kernels.structs import pin
from vstore.kernels.workers import Workers
from vstore.vectors import Array

FACTORS_PER_BLOCK: Final = 2 * BLOCK
ERROR_MASK: Final = 2**10 - 1
ERROR_UNIT: Final = 1 / 512
# Holds g back where a code says almost nothing about its row.
_LEAST_AGREEMENT: Final = 0.005
_SLICE_VALUES: Final = 2**21


class Residuals(NamedTuple):
    product: Product
    rotation: Rotation
    finer: Finer
    codes: Bytes
    factors: Floats
    labels: Ints
    starts: Longs
    centres: Floats
    origin: Floats
    anchored: Bytes


class _Work(NamedTuple):
    unit: Floats
    previous: Floats  # the unit vector of the row before
    offset: Floats  # c - origin
    decoded: Floats
    spare: Floats
    by_product: bool
    ranked_below: float


def residuals_of(arrays: Mapping[str, Array], parts: int) -> Residuals:
    lists = Lists(arrays["labels"], arrays["starts"]).checked()
    rotation = rotation_of(arrays["signs"])
    return Residuals(
        product_of(arrays["codebook"], parts),
        rotation,
        finer_of(arrays["finer"], rotation.dim),
        arrays["codes"],
        arrays["factors"],
        lists.labels,
        lists.starts,
        arrays["centres"],
        arrays["origin"],
        arrays["anchored"],
    )


@routine
def turn(
    coded: Residuals, vector: Floats, origin: Floats, dim: int, into: Floats, spare: Floats
) -> None:
    """vector - origin, in the space of the codes."""
    subtract(vector, origin, dim, into)
    rotate(coded.rotation, into, dim, spare)


@step
def _zeros(scratch: Scratch, count: int) -> Floats:
    values = reserve(scratch, np.float32, count)
    for at in range(0, count, WIDTH):
        store(values + at, splat(0, np.float32, WIDTH))
    return values


@routine
def _write_factors(
    work: _Work, dim: int, length: float, factors: Floats, apart: int
) -> tuple[float, float]:
    """Returns the squares of the code's error along the row before, and in all."""
    if length < work.ranked_below:
        agreement = math.sqrt(inner_product(work.decoded, work.decoded, dim))
    else:
        agreement = inner_product(work.unit, work.decoded, dim)
    agreement = max(agreement, single(_LEAST_AGREEMENT))
    for at in range(0, dim, WIDTH):
        shrunk = load(work.unit + at, WIDTH) * agreement
        store(work.spare + at, shrunk - load(work.decoded + at, WIDTH))
    error_square = inner_product(work.spare, work.spare, dim) if length else single(0)
    error = min(int(math.sqrt(error_square) / ERROR_UNIT) + 1, ERROR_MASK)
    scale = np.float32((-1 if work.by_product else -2) * length / agreement)
    cast(factors, np.int32)[apart] = scale.view(np.int32) & ~ERROR_MASK | error
    shift = factors[apart] * inner_product(work.offset, work.decoded, dim)
    factors[0] = 0 if work.by_product else length * length - shift
    along = inner_product(work.spare, work.previous, dim) if length else single(0)
    return along * along, error_square


@step
def _read_unit(rows: Rows, coded: Residuals, row: int, centre: Floats, work: _Work) -> float:
    dim = coded.rotation.dim
    for at in range(0, dim, WIDTH):
        store(work.previous + at, load(work.unit + at, WIDTH))
    read_working(rows, row, work.unit)
    turn(coded, work.unit, centre, rows.padded_dim, work.unit, work.spare)
    length = math.sqrt(inner_product(work.unit, work.unit, dim))
    shrink = single(1 / length if length > SMALLEST_SCALE else 0)
    for at in range(0, dim, WIDTH):
        store(work.unit + at, load(work.unit + at, WIDTH) * shrink)
    return length


@kernel
def _encode(
    rows: Rows,
    coded: Residuals,
    owners: Longs,
    ranked_below: float,
    errors: Floats,
    start: int,
    stop: int,
) -> None:
    scratch = open_scratch()
    dim, finer = coded.rotation.dim, coded.finer
    room = _zeros(scratch, 5 * dim)
    work = _Work(
        room,
        room + dim,
        room + 2 * dim,
        room + 3 * dim,
        room + 4 * dim,
        rows.metric == DOT,
        ranked_below,
    )
    for block in range(start, stop):
        centre = coded.centres + owners[block] * rows.padded_dim
        origin = centre if coded.anchored[owners[block]] else coded.origin
        turn(coded, centre, origin, rows.padded_dim, work.offset, work.spare)
        for lane in range(BLOCK):
            slot, factors = block * BLOCK + lane, coded.factors + block * FACTORS_PER_BLOCK + lane
            if coded.labels[slot] == PADDING:
                factors[0] = np.inf
                continue
            upcoming = coded.labels[min(slot + 2, stop * BLOCK - 1)]
            prefetch_bytes(vector_at(rows, upcoming), rows.row_bytes)
            length = _read_unit(rows, coded, coded.labels[slot], centre, work)
            codes = coded.codes + block * coded.product.depth * BLOCK + lane
            if coded.rotation.rounds:
                encode_signs(work.unit, dim, codes, work.decoded)
            else:
                encode_parts(coded.product, work.unit, codes, work.decoded)
            along, in_all = _write_factors(work, dim, length, factors, BLOCK)
            if lane:
                errors[2 * block] += along
                errors[2 * block + 1] += in_all
            if finer.bits:
                code, levels = finer.codes + slot * finer.size, cast(work.spare, np.uint8)
                encode_finer(finer, work.unit, dim, levels, code + HEADER_BYTES, work.decoded)
                _write_factors(work, dim, length, cast(code, np.float32), 1)
    close_scratch(scratch)


def encode_residuals(
    rows: Rows, lists: Lists, space: Mapping[str, Array], coding: Coding, workers: Workers
) -> tuple[dict[str, Array], Array]:
    """All the arrays, given `centres`, `origin` and `anchored`; and sums for `spread_of`."""
    dim, depth = coding.signs.shape[1], product_of(coding.codebook, coding.parts).depth
    arrays = {
        **space,
        "codebook": coding.codebook,
        "signs": coding.signs,
        "labels": lists.labels,
        "starts": lists.starts,
        "codes": aligned_zeros((lists.blocks, depth, BLOCK), np.uint8),
        "factors": aligned_zeros((lists.blocks, 2, BLOCK), np.float32),
        "finer": aligned_zeros((lists.blocks * BLOCK, finer_size(dim, coding.bits)), np.uint8),
    }
    pinned = pin(rows), pin(residuals_of(arrays, coding.parts))
    owners, errors = lists.owners(), np.zeros((lists.blocks, 2), np.float32)
    workers.run(
        lambda start, stop: _encode(*pinned, owners, coding.ranked_below, errors, start, stop),
        lists.blocks,
        1 + _SLICE_VALUES // (BLOCK * dim),
        "encoding",
    )
    return arrays, errors.sum(axis=0, dtype=np.float64)


def spread_of(errors: Array, coding: Coding) -> float:
    """The share of a code's error that lies along another row's residual."""
    along, in_all = errors
    measured = along / in_all if in_all else 1
    return math.sqrt(max(measured, 1 / len(coding.codebook)))
