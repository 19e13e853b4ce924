"""What a sketch may be asked to be, and the checks on that. Importing this loads no compiler."""

from collections.abc import Collection
from numbers import Integral
from typing import Any, Final

import numpy as np

from vstore.display import quoted
from vstore.errors import InvalidInputError
from vstore.vectors import Array

METHODS: Final = ("gaussian", "qr", "hadamard", "pca", "hyperplanes")
# A graph's bootstrap may also be bits that the user made.
EXTERNAL: Final = "external"
WIDTHS: Final = (1, 2, 4, 8)
MODES: Final = ("asymmetric", "symmetric")
# Keeps a squared distance between 8-bit codes within an int32.
MAX_NBITS: Final = 2**14
MAX_SEED: Final = 2**63 - 1


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_whole(value: Any, name: str, low: int, high: int) -> int:
    if not (_is_whole(value) and low <= value <= high):
        raise InvalidInputError(f"{name} must be an int from {low} to {high}; got {quoted(value)}")
    return int(value)


def check_choice(value: Any, name: str, choices: Collection[Any]) -> Any:
    if not ((_is_whole(value) or isinstance(value, str)) and value in choices):
        listed = ", ".join(map(str, choices))
        raise InvalidInputError(f"{name} must be one of {listed}; got {value!r}")
    return str(value) if isinstance(value, str) else int(value)


def check_bits(value: Any) -> Array:
    """A matrix of bits, packed into words or not, as rows of bytes."""
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "bu" or value.ndim != 2:
        got = f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else type(value)
        raise InvalidInputError(
            f"bits must be a matrix of bools or of unsigned words, a row for each row; got {got}"
        )
    packed = np.packbits(value, axis=1) if value.dtype == bool else value
    if not 0 < 8 * packed.itemsize * packed.shape[1] <= MAX_NBITS:
        raise InvalidInputError(
            f"bits must have 1 to {MAX_NBITS} bits a row; got {value.dtype} {value.shape}"
        )
    return np.ascontiguousarray(packed).view(np.uint8)
