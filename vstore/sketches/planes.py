"""A vector's values: its signed distances from a set of hyperplanes.

Sums run in one fixed order, so a vector's values do not depend on the batch that it came in.

    normals   (blocks, padded_dim, BLOCK) float32    BLOCK hyperplanes side by side
    signs     (rotations, rounds, dim) float32       instead of normals: `codes.rotation`, repeated
"""

from collections.abc import Mapping
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.codes.rotation import Rotation, rotate, rotation_of
from vstore.codes.scalar import subtract
from vstore.codes.tiles import TILE_QUERIES, TILE_ROWS
from vstore.kernels.across import lane_numbers
from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.lanes import load, multiply_add, select, splat, store
from vstore.kernels.pointers import Floats, Longs
from vstore.kernels.rows import WIDTH, Rows, prefetch_bytes, read_working, round_up, vector_at
from vstore.kernels.scratch import Scratch, aligned_zeros, close_scratch, open_scratch, reserve
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# This many vectors share each pass over the normals.
GROUP: Final = 32
_SLICE_WORK: Final = 2**28
_NO_SIGNS: Final = np.empty((0, 0, 0), np.float32)
_NO_NORMALS: Final = np.empty(0, np.float32)
ARRAYS: Final = ("centre", "offsets", "normals", "signs")


class Planes(NamedTuple):
    centre: Floats
    offsets: Floats  # from the centre
    normals: Floats
    signs: Floats
    rotation: Rotation  # the first
    rotations: int
    nbits: int
    padded_dim: int
    room: int  # the places that a vector's values take: whole blocks, zero past `nbits`


def planes_of(arrays: Mapping[str, Array], nbits: int) -> Planes:
    centre, offsets, normals, signs = (arrays[name] for name in ARRAYS)
    rotation = rotation_of(signs[0] if len(signs) else np.empty((0, 0), np.float32))
    return Planes(
        centre, offsets, normals, signs, rotation, len(signs), nbits, len(centre), len(offsets)
    )


def _padded(values: Array, *sizes: int) -> Array:
    padded = aligned_zeros(sizes, np.float32)
    padded[tuple(map(slice, values.shape))] = values
    return padded


def dense_planes(centre: Array, normals: Array, offsets: Array) -> Planes:
    """For normals shaped (nbits, dim)."""
    room, dim = round_up(len(normals), BLOCK), round_up(len(centre), WIDTH)
    blocked = _padded(normals, room, dim).reshape(-1, BLOCK, dim).swapaxes(1, 2)
    arrays = _padded(centre, dim), _padded(offsets, room), _padded(blocked, *blocked.shape)
    return planes_of(dict(zip(ARRAYS, (*arrays, _NO_SIGNS), strict=True)), len(normals))


def rotating_planes(centre: Array, signs: Array, nbits: int) -> Planes:
    offsets = aligned_zeros((round_up(nbits, BLOCK),), np.float32)
    arrays = _padded(centre, round_up(len(centre), WIDTH)), offsets, _NO_NORMALS, signs
    return planes_of(dict(zip(ARRAYS, arrays, strict=True)), nbits)


class Batch(NamedTuple):
    """Vectors on their way to being values."""

    vectors: Floats
    values: Floats
    turned: Floats
    spare: Floats


@step
def new_batch(scratch: Scratch, planes: Planes, count: int) -> Batch:
    return Batch(
        reserve(scratch, np.float32, count * planes.padded_dim),
        reserve(scratch, np.float32, count * planes.room),
        reserve(scratch, np.float32, planes.rotation.dim),
        reserve(scratch, np.float32, planes.rotation.dim),
    )


@step
def _multiply(planes: Planes, batch: Batch, count: int) -> None:
    dim, room = planes.padded_dim, planes.room
    for plane in range(0, room, TILE_ROWS):
        normals = planes.normals + plane // BLOCK * BLOCK * dim + plane % BLOCK
        for i in range(0, count, TILE_QUERIES):
            j, k, m = min(i + 1, count - 1), min(i + 2, count - 1), min(i + 3, count - 1)
            a = b = c = d = splat(0, np.float32, TILE_ROWS)
            for at in range(dim):
                column, vectors = load(normals + at * BLOCK, TILE_ROWS), batch.vectors + at
                a = multiply_add(column, vectors[i * dim], a)
                b = multiply_add(column, vectors[j * dim], b)
                c = multiply_add(column, vectors[k * dim], c)
                d = multiply_add(column, vectors[m * dim], d)
            store(batch.values + i * room + plane, a)
            store(batch.values + j * room + plane, b)
            store(batch.values + k * room + plane, c)
            store(batch.values + m * room + plane, d)


@step
def _turn(planes: Planes, batch: Batch, vector: Floats, values: Floats) -> None:
    _, rounds, stages, size = planes.rotation
    for number in range(planes.rotations):
        for at in range(0, planes.padded_dim, WIDTH):
            store(batch.turned + at, load(vector + at, WIDTH))
        rotation = Rotation(planes.signs + number * rounds * size, rounds, stages, size)
        rotate(rotation, batch.turned, planes.padded_dim, batch.spare)
        for at in range(0, min(size, planes.room - number * size), WIDTH):
            store(values + number * size + at, load(batch.turned + at, WIDTH))


@routine
def project(planes: Planes, batch: Batch, count: int, as_points: bool) -> None:
    """Vectors that are not points but directions ignore the centre and the offsets."""
    for i in range(count):
        vector = batch.vectors + i * planes.padded_dim
        if as_points:
            subtract(vector, planes.centre, planes.padded_dim, vector)
        _turn(planes, batch, vector, batch.values + i * planes.room)
    if planes.rotations == 0:
        _multiply(planes, batch, count)
    for i in range(count):
        for at in range(0, planes.room, WIDTH):
            values = load(batch.values + i * planes.room + at, WIDTH)
            if as_points:
                values -= load(planes.offsets + at, WIDTH)
            real = lane_numbers(WIDTH) < planes.nbits - at
            store(batch.values + i * planes.room + at, select(real, values, 0))


@routine
def project_rows(rows: Rows, planes: Planes, numbers: Longs, count: int, batch: Batch) -> None:
    for i in range(count):
        prefetch_bytes(vector_at(rows, numbers[min(i + 2, count - 1)]), rows.row_bytes)
        read_working(rows, numbers[i], batch.vectors + i * planes.padded_dim)
    project(planes, batch, count, True)


@kernel
def _write_values(rows: Rows, planes: Planes, numbers: Longs, count: int, values: Floats) -> None:
    scratch = open_scratch()
    vectors, _, turned, spare = new_batch(scratch, planes, GROUP)
    for first in range(0, count, GROUP):
        batch = Batch(vectors, values + first * planes.room, turned, spare)
        project_rows(rows, planes, numbers + first, min(GROUP, count - first), batch)
    close_scratch(scratch)


def slice_rows(planes: Planes) -> int:
    """How many rows make one slice of a job."""
    return GROUP * (1 + _SLICE_WORK // (GROUP * planes.room * max(planes.padded_dim, BLOCK)))


def values_of(rows: Rows, numbers: Array, planes: Planes, workers: Workers) -> Array:
    values = np.empty((len(numbers), planes.room), np.float32)
    numbers = np.ascontiguousarray(numbers, np.int64)
    workers.run(
        lambda a, b: _write_values(rows, planes, numbers[a:b], b - a, values[a:b]),
        len(numbers),
        slice_rows(planes),
    )
    return values[:, : planes.nbits]
