"""Reads JSON lists of numbers in a kernel, with no Python object for a number.

The kernel takes what programs usually print: up to 18 digits, over a power of ten that a float64
holds exactly. It leaves any other list to msgspec.
"""

from collections.abc import Sequence
from typing import Final

import msgspec
import numpy as np

from vstore.kernels.compiler import kernel, step
from vstore.kernels.pointers import Bytes, Doubles, Longs
from vstore.vectors import Array

_SPACE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _NINE, _OPEN, _CLOSE = b" +,-.09[]"
_LOWER_E, _UPPER_E = b"eE"
_TOO_MANY_DIGITS: Final = 10**18
_MOST_PLACES: Final = 22
_POWERS: Final = np.array([float(10**places) for places in range(_MOST_PLACES + 1)])
_EXACT_INTS: Final = 2**53
# Veltkamp's factor, which cuts a float64 into two halves whose products are exact.
_SPLITTER: Final = 2.0**27 + 1
_REFUSED: Final = -1

_decode: Final = msgspec.json.Decoder(list[float]).decode


def read_lists(texts: Sequence[str]) -> Array | None:
    """A float64 matrix. None unless all are lists of numbers, and of one length."""
    # No list holds a zero byte, so one ends every scan.
    data = np.frombuffer("\0".join([*texts, ""]).encode("ascii", "replace"), np.uint8)
    starts = np.cumsum([0, *map(len, texts)]) + np.arange(len(texts) + 1)
    matrix, left = np.empty((len(texts), texts[0].count(",") + 1)), np.empty(len(texts), np.int64)
    count = _read_lists(data, starts, *matrix.shape, _POWERS, matrix, left)
    for row in left[:count].tolist():
        try:
            numbers = _decode(texts[row])
        except (msgspec.DecodeError, UnicodeError):
            return None
        if len(numbers) != matrix.shape[1]:
            return None
        matrix[row] = numbers
    return matrix


@step
def _after_spaces(data: Bytes, at: int) -> int:
    while data[at] == _SPACE:
        at += 1
    return at


@step
def _digits(data: Bytes, at: int, number: int) -> tuple[int, int]:
    """Where they end, and `number` with them appended. It stops early at too many."""
    while _ZERO <= data[at] <= _NINE and number < _TOO_MANY_DIGITS // 10:
        number = 10 * number + (data[at] - _ZERO)
        at += 1
    return at, number


@step
def _halves(value: np.float64) -> tuple[np.float64, np.float64]:
    scaled = value * _SPLITTER
    high = scaled - (scaled - value)
    return high, value - high


@step
def _quotient(number: int, power: np.float64) -> np.float64:
    """Rounded once. Where the int is no float64, Dekker's exact product gives the remainder."""
    rounded = np.float64(number)
    guess = rounded / power
    if number <= _EXACT_INTS:
        return guess
    (a, b), (c, d), product = _halves(guess), _halves(power), guess * power
    product_error = a * c - product + a * d + b * c + b * d
    remainder = rounded - product - product_error + (number - np.int64(rounded))
    return np.float64(guess + remainder / power)


@step
def _read_number(data: Bytes, at: int, powers: Doubles, into: Doubles) -> int:
    """Returns where it stopped reading."""
    is_negative = data[at] == _MINUS
    first = at + int(is_negative)
    point, number = _digits(data, first, 0)
    if point == first or (data[first] == _ZERO and point > first + 1):
        return _REFUSED
    at, places = point, 0
    if data[point] == _POINT:
        at, number = _digits(data, point + 1, number)
        places = at - point - 1
        if not places:
            return _REFUSED
    elif is_negative and not number:  # JSON's -0 is an int, which has no sign.
        return _REFUSED
    if data[at] == _LOWER_E or data[at] == _UPPER_E:
        sign = data[at + 1]
        first = at + 1 + int(sign == _MINUS or sign == _PLUS)  # noqa: SIM109
        at, exponent = _digits(data, first, 0)
        if at == first:
            return _REFUSED
        places += exponent if sign == _MINUS else -exponent
    if not 0 <= places <= _MOST_PLACES:
        return _REFUSED
    into[0] = _quotient(number, powers[places]) * (1 - 2 * int(is_negative))
    return at


@step
def _read_list(data: Bytes, at: int, dim: int, powers: Doubles, into: Doubles) -> int:
    """Returns where it ends."""
    for column in range(dim):
        if data[at] != (_COMMA if column else _OPEN):
            return _REFUSED
        at = _read_number(data, _after_spaces(data, at + 1), powers, into + column)
        if at == _REFUSED:
            return _REFUSED
        at = _after_spaces(data, at)
    return at + 1 if data[at] == _CLOSE else _REFUSED


@kernel
def _read_lists(
    data: Bytes, starts: Longs, rows: int, dim: int, powers: Doubles, matrix: Doubles, left: Longs
) -> int:
    """Lists in `left` the rows that it could not read, and returns their number."""
    count = 0
    for row in range(rows):
        if _read_list(data, starts[row], dim, powers, matrix + row * dim) != starts[row + 1] - 1:
            left[count] = row
            count += 1
    return count
