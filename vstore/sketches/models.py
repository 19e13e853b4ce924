"""The five ways to choose hyperplanes.

Each scales its normals so that distances between values are about those between vectors.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Final

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from vstore.codes.axes import principal_axes
from vstore.codes.rotation import random_signs, rotated_dim
from vstore.codes.sketching import MAX_NBITS, MAX_SEED, check_whole
from vstore.errors import InvalidInputError
from vstore.kernels.rows import Rows, rows_for
from vstore.kernels.scratch import aligned_copy
from vstore.kernels.workers import Workers, available_cores
from vstore.matrices import as_matrix, checked_blocks
from vstore.metrics import MAX_DIM
from vstore.sketches.planes import Planes, dense_planes, rotating_planes, values_of
from vstore.vectors import Array, Vectors

_ROUNDS: Final = 4
# Without it, rows that the user drew with the same seed would be the normals themselves.
_SALT: Final = 0x5CE7C4
_MOST_NORMAL_VALUES: Final = 2**27
# A larger sample is thinned evenly: more rows would change little.
_SAMPLE_ROWS: Final = 8192
_SMALLEST_LENGTH: Final = 1e-30


@dataclass(frozen=True, eq=False)
class Model:
    """`nbits` hyperplanes in `dim` dimensions."""

    method: str
    dim: int
    nbits: int
    planes: Planes = field(repr=False)

    def values(self, x: ArrayLike) -> Array:
        """What every sketch of `x` is made from: a float32 for each row and hyperplane."""
        matrix = as_matrix(x, self.dim, "x")
        values = np.empty((len(matrix), self.nbits), np.float32)
        for rows, place in checked_rows(matrix, "x"):
            values[place] = values_of(rows, np.arange(rows.all_rows), self.planes, all_cores())
        return values


def all_cores() -> Workers:
    return Workers(available_cores())


def checked_rows(matrix: Array, name: str) -> Iterator[tuple[Rows, slice]]:
    """The matrix a block at a time, each with its place in the whole."""
    start = 0
    for block in checked_blocks(matrix, "float32", "euclidean", name):
        yield rows_for(Vectors.of(block, "euclidean")), slice(start, start + len(block))
        start += len(block)


def check_sample(sample: Any, dim: int | None, fewest: int) -> Array:
    """Up to a few thousand of its rows, as float32. Without `dim`, it must be a matrix."""
    if dim is None:
        first = sample[0] if isinstance(sample, list | tuple) and sample else None
        shape = (1, *np.shape(first)) if first is not None else getattr(sample, "shape", ())
        if len(shape) != 2:
            raise InvalidInputError(f"sample must have the shape (rows, dim); got {tuple(shape)}")
        dim = check_whole(shape[1], "the sample's dim", 1, MAX_DIM)
    matrix = as_matrix(sample, dim, "sample")
    if len(matrix) < fewest:
        raise InvalidInputError(f"sample must have {fewest} or more rows; got {len(matrix)}")
    for _ in checked_blocks(matrix, "float32", "euclidean", "sample"):
        pass
    return np.ascontiguousarray(matrix[:: -(-len(matrix) // _SAMPLE_ROWS)], np.float32)


def _check(method: str, dim: int, nbits: int, seed: int) -> np.random.Generator:
    size = check_whole(dim, "dim", 1, MAX_DIM) * check_whole(nbits, "nbits", 1, MAX_NBITS)
    if method != "hadamard" and size > _MOST_NORMAL_VALUES:
        raise InvalidInputError(
            f"{method} takes dim * nbits up to {_MOST_NORMAL_VALUES:,}; got {size:,}. "
            "hadamard has no such limit"
        )
    return np.random.default_rng([check_whole(seed, "seed", 0, MAX_SEED), _SALT])


def _check_centre(centre: ArrayLike | None, dim: int) -> Array:
    if centre is None:
        return np.zeros(dim, np.float32)
    matrix = as_matrix(centre, dim, "centre")
    if len(matrix) != 1:
        raise InvalidInputError(f"centre must be one vector; got {len(matrix)}")
    checked: Array = next(checked_blocks(matrix, "float32", "euclidean", "centre"))[0]
    return checked


def _dense(method: str, centre: Array, normals: Array, offsets: Array | None = None) -> Model:
    planes = dense_planes(centre, normals, np.zeros(0) if offsets is None else offsets)
    return Model(method, len(centre), len(normals), planes)


def _orthonormal(rows: int, columns: int, rng: np.random.Generator) -> Array:
    """A random matrix whose rows are orthonormal, or its columns if those are fewer."""
    # One thread gives the same sums on every machine with this BLAS.
    with threadpool_limits(1):
        tall = np.linalg.qr(rng.standard_normal(sorted((rows, columns))[::-1], np.float32))[0]
    return tall if rows >= columns else tall.T


def gaussian(dim: int, nbits: int, seed: int = 0, *, centre: ArrayLike | None = None) -> Model:
    """Independent random hyperplanes through `centre`, or else the origin."""
    normals = _check("gaussian", dim, nbits, seed).standard_normal((nbits, dim), np.float32)
    return _dense("gaussian", _check_centre(centre, dim), normals / math.sqrt(nbits))


def qr(dim: int, nbits: int, seed: int = 0, *, centre: ArrayLike | None = None) -> Model:
    """Random hyperplanes at right angles. From `dim` of them on, values keep every distance."""
    normals = _orthonormal(nbits, dim, _check("qr", dim, nbits, seed))
    return _dense("qr", _check_centre(centre, dim), normals * math.sqrt(max(dim / nbits, 1)))


def hadamard(dim: int, nbits: int, seed: int = 0, *, centre: ArrayLike | None = None) -> Model:
    """Like `qr`, from sign flips and Hadamard transforms: the quickest to make and to apply."""
    rng, size = _check("hadamard", dim, nbits, seed), rotated_dim(int(dim))
    signs = np.stack([random_signs(int(dim), _ROUNDS, rng) for _ in range(0, nbits, size)])
    signs[:, 0] *= math.sqrt(size / nbits)
    planes = rotating_planes(_check_centre(centre, dim), aligned_copy(signs), int(nbits))
    return Model("hadamard", int(dim), int(nbits), planes)


def pca(sample: ArrayLike, nbits: int, seed: int = 0) -> Model:
    """Hyperplanes through the sample's mean that span its `nbits` principal axes.

    They are turned at random within that span, so that one range of values suits them all.
    """
    rows = check_sample(sample, None, 1)
    rng = _check("pca", rows.shape[1], nbits, seed)
    centre = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    with threadpool_limits(1):
        axes = principal_axes(rows - centre)[:nbits]
        return _dense("pca", centre, _orthonormal(nbits, len(axes), rng) @ axes)


def hyperplanes(sample: ArrayLike, nbits: int, seed: int = 0) -> Model:
    """Each hyperplane lies halfway between two rows of the sample."""
    rows = check_sample(sample, None, 2)
    rng = _check("hyperplanes", rows.shape[1], nbits, seed)
    centre = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    # Copies of one row have no hyperplane between them.
    distinct = np.unique(rows.view(f"V{rows[0].nbytes}").ravel(), return_index=True)[1]
    first = rng.integers(len(distinct), size=nbits)
    second = (first + rng.integers(1, max(len(distinct), 2), size=nbits)) % len(distinct)
    a, b = (rows[distinct[ends]].astype(np.float64) - centre for ends in (first, second))
    lengths = np.linalg.norm(a - b, axis=1, keepdims=True)
    normals = (a - b) / np.maximum(lengths * math.sqrt(nbits), _SMALLEST_LENGTH)
    return _dense("hyperplanes", centre, normals, (normals * (a + b)).sum(axis=1) / 2)
