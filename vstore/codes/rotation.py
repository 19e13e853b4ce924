"""A random rotation in n log n steps: rounds of sign flips and Hadamard butterflies.

Each stage writes the sums of neighbouring pairs and then their differences. That is orthogonal
at any even length, and at a power of two log2(n) stages are the Hadamard transform.
"""

from typing import Final, NamedTuple

import numpy as np

from vstore.kernels.across import evens, odds
from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.lanes import load, splat, store
from vstore.kernels.pointers import Floats
from vstore.kernels.rows import WIDTH, round_up
from vstore.kernels.scratch import aligned_copy, aligned_zeros
from vstore.vectors import Array

_PAIR: Final = 2 * WIDTH


class Rotation(NamedTuple):
    signs: Floats  # (rounds, dim), scaled to undo the butterflies' growth
    rounds: int  # even; with none, vectors stay as they are
    stages: int
    dim: int


def rotated_dim(dim: int) -> int:
    return round_up(dim, _PAIR)


def _stages(dim: int) -> int:
    return (dim - 1).bit_length()


def random_signs(dim: int, rounds: int, rng: np.random.Generator) -> Array:
    """The `signs` that rotate vectors of `dim` values into `rotated_dim(dim)`."""
    size = rotated_dim(dim)
    signs = rng.choice([-1, 1], (rounds, size)) * 0.5 ** (_stages(size) / 2)
    return aligned_copy(signs.astype(np.float32))


def rotation_of(signs: Array) -> Rotation:
    rounds, dim = signs.shape
    return Rotation(signs, rounds, _stages(dim), dim)


@step
def _butterflies(source: Floats, dim: int, target: Floats) -> None:
    differences = target + (dim >> 1)
    for at in range(0, dim >> 1, WIDTH):
        low, high = load(source + 2 * at, WIDTH), load(source + 2 * at + WIDTH, WIDTH)
        first, second = evens(low, high), odds(low, high)
        store(target + at, first + second)
        store(differences + at, first - second)


@routine
def rotate(rotation: Rotation, values: Floats, padded_dim: int, spare: Floats) -> None:
    """Rotates `padded_dim` values in place. Both arrays have `rotation.dim` places."""
    for at in range(padded_dim, rotation.dim, WIDTH):
        store(values + at, splat(0, np.float32, WIDTH))
    for number in range(rotation.rounds):
        signs = rotation.signs + number * rotation.dim
        for at in range(0, rotation.dim, WIDTH):
            store(values + at, load(values + at, WIDTH) * load(signs + at, WIDTH))
        for _ in range(rotation.stages):
            _butterflies(values, rotation.dim, spare)
            values, spare = spare, values


@kernel
def _rotate_rows(
    rotation: Rotation, matrix: Floats, count: int, stride: int, spare: Floats
) -> None:
    for row in range(count):
        rotate(rotation, matrix + row * stride, rotation.dim, spare)


def rotate_rows(rotation: Rotation, matrix: Array, width: int) -> Array:
    """A rotated copy, padded to `width`, which is `rotation.dim` or more."""
    turned = aligned_zeros((len(matrix), width), np.float32)
    turned[:, : matrix.shape[1]] = matrix
    _rotate_rows(rotation, turned, len(turned), width, aligned_zeros((rotation.dim,), np.float32))
    return turned
