"""Encoding with a model, and distances on the packed codes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vstore.codes.sketching import WIDTHS, check_choice
from vstore.errors import InvalidInputError
from vstore.matrices import as_matrix
from vstore.sketches.distances import bit_distances, level_distances, unpack
from vstore.sketches.levels import Coder, coder_for, coder_of, encode, value_range
from vstore.sketches.models import Model, all_cores, check_sample, checked_rows
from vstore.vectors import Array


def _check_model(model: object) -> Model:
    if not isinstance(model, Model):
        raise InvalidInputError(
            f"model must come from a function such as sketches.gaussian; got {type(model).__name__}"
        )
    return model


def _dtype(width: int) -> np.dtype[Any]:
    return np.dtype(np.uint64 if width == 1 else np.uint8)


def _encode(x: ArrayLike, dim: int, coder: Coder) -> Array:
    matrix = as_matrix(x, dim, "x")
    codes = np.empty((len(matrix), coder.size), np.uint8)
    for rows, place in checked_rows(matrix, "x"):
        codes[place], _ = encode(rows, np.arange(rows.all_rows), coder, all_cores())
    return codes.view(_dtype(coder.width))


def _check_codes(codes: Any, name: str, width: int, size: int | None) -> Array:
    """As rows of bytes. One code makes one row."""
    dtype, is_array = _dtype(width), isinstance(codes, np.ndarray)
    if is_array and codes.dtype == dtype and codes.ndim in (1, 2) and codes.shape[-1]:
        rows = np.ascontiguousarray(np.atleast_2d(codes)).view(np.uint8)
        if size in (None, rows.shape[1]):
            return rows
    length = "words" if size is None else size // dtype.itemsize
    got = f"{codes.dtype} {codes.shape}" if is_array else type(codes).__name__
    raise InvalidInputError(f"{name} must be a {dtype} array shaped (rows, {length}); got {got}")


def bitsketch(model: Model, x: ArrayLike) -> Array:
    """Rows of uint64 words. Bit i is set where the model's value i is not negative."""
    return _encode(x, _check_model(model).dim, coder_of(model.planes, 1, 1))


def hamming(a: Array, b: Array) -> Array:
    """The number of bits in which each bit sketch in `a` differs from each in `b`."""
    queries = _check_codes(a, "a", 1, None)
    return bit_distances(queries, _check_codes(b, "b", 1, queries.shape[1]))


class QuantSketch:
    """Keeps each of a model's values as a level of `width` bits: 1, 2, 4 or 8.

    The levels cut the range from `low` to `high`, which holds 95% of the sample's values, into
    equal steps. Distances are squared and counted in steps: times `step ** 2` they are those
    between values.
    """

    def __init__(self, model: Model, width: int, sample: ArrayLike) -> None:
        self.model = _check_model(model)
        self.width: int = check_choice(width, "width", WIDTHS)
        values = model.values(check_sample(sample, model.dim, 1))
        self.low, self.high = value_range(values, self.width)
        self._coder = coder_for(model.planes, self.width, self.low, self.high)
        self.step = self._coder.step

    def encode(self, x: ArrayLike) -> Array:
        """Packed codes, a row each: uint8, or at width 1 the uint64 words of `bitsketch`."""
        return _encode(x, self.model.dim, self._coder)

    def decode(self, codes: Array) -> Array:
        """The value in the middle of each level's step."""
        levels = unpack(self._checked(codes, "codes"), self.width)[:, : self.model.nbits]
        values: Array = np.multiply(levels, self.step, dtype=np.float32)
        values += self.low + self.step / 2
        return values

    def distances(self, a: Array, b: Array) -> Array:
        """From each code in `a` to each in `b`, as int32. At width 1 this is `hamming`."""
        queries, codes = self._checked(a, "a"), self._checked(b, "b")
        if self.width == 1:
            return bit_distances(queries, codes)
        return level_distances(unpack(queries, self.width), codes, self.width)

    def query_distances(self, queries: ArrayLike, codes: Array) -> Array:
        """From each raw vector to each code, as float32. Only the codes' side is quantised."""
        values = self.model.values(as_matrix(queries, self.model.dim, "queries"))
        levels = (values.astype(np.float64) - self.low) / self.step - 0.5
        return level_distances(levels, self._checked(codes, "codes"), self.width)

    def _checked(self, codes: Array, name: str) -> Array:
        return _check_codes(codes, name, self.width, self._coder.size)

    def __repr__(self) -> str:
        return f"QuantSketch({self.model}, width={self.width})"
