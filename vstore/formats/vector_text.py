"""A vector as one piece of text."""

import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Final

import msgspec
import numpy as np

from vstore.errors import InvalidInputError
from vstore.matrices import as_matrix
from vstore.vectors import Array

# The wrappers in array([1.], dtype=float32), tensor([1.], device='cpu') and [np.float32(1.0)].
_CALL: Final = re.compile(r"\s*[A-Za-z_.]+\((\[.*\])[^\[\]]*\)\s*", re.DOTALL)
_SCALAR_CALL: Final = re.compile(r"np\.\w+\(([^()]*)\)")
_START: Final = re.compile(
    r"\s*([A-Za-z_.]+\()?[\[({]+\s*(np\.\w+\()?[-+]?\.?\d[\d.eE+-]*\)?[\s,;\]}]"
)
_BARE_COMMA: Final = re.compile(r"\d,\d")
_SPACED: Final = re.compile(r"\d,?\s+-?\d")
_FRACTION_BITS: Final = 23
# For each exponent of a float32, the least power of ten that puts its neighbours 2 or more apart.
_SCALES: Final = 10.0 ** np.ceil((151 - np.arange(256).clip(1, 151)) * np.log10(2))
_read_json_numbers: Final = msgspec.json.Decoder(list[float]).decode


def looks_like_vector(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and type(value[0]) in (int, float)
    return isinstance(value, str) and bool(_START.match(value))


def parse_vector(text: str) -> Array:
    """Reads numbers as JSON, Python, NumPy, PyTorch and PostgreSQL print them."""
    if may_be_json(text):
        with suppress(msgspec.DecodeError, UnicodeError):
            return as_vector(_read_json_numbers(text))
    body = text
    if "(" in body:
        call = _CALL.fullmatch(body)
        body = _SCALAR_CALL.sub(r"\1", call[1] if call else body)
    body = body.strip()
    while body[:1] + body[-1:] in ("[]", "()", "{}"):
        body = body[1:-1].strip()
    body = body.replace("\N{MINUS SIGN}", "-").removesuffix(",")
    if "..." in body:
        raise InvalidInputError(
            "the vector was saved with '...' in place of most values; save it again from .tolist()"
        )
    if ";" in body:
        words = body.replace(",", ".").split(";")
    elif "," not in body:
        words = body.split()
    elif "." not in body and _BARE_COMMA.search(body) and _SPACED.search(body):
        raise InvalidInputError(
            f"commas may be decimal marks or separators in {text!r:.60}; use decimal points"
        )
    else:
        words = body.split(",")
    return as_vector(words)


def as_vector(value: object) -> Array:
    """From text or a list."""
    if isinstance(value, str):
        return parse_vector(value)
    if not isinstance(value, list) or not value:
        raise InvalidInputError(f"expected a vector; got {value or 'nothing'!s:.60}")
    try:
        return np.frombuffer(struct.pack(f"{len(value)}d", *value))
    except (struct.error, OverflowError):
        return _from_words(value)


def plain_vectors(values: Sequence[Any]) -> Array | None:
    """Many lists of numbers at once, or their JSON. None where `as_vector` must look at each."""
    with suppress(InvalidInputError, msgspec.DecodeError, UnicodeError):
        if set(map(type, values)) == {str} and all(map(may_be_json, values)):
            values = list(map(_read_json_numbers, values))
        if set(map(type, values)) == {list} and float in map(type, values[0][:1]):
            return as_matrix(list(values), len(values[0]), "vectors").astype(float, copy=False)
    return None


def may_be_json(text: str) -> bool:
    """Without a decimal point, a comma may be a decimal mark."""
    return text.startswith("[") and "." in text


def _from_words(value: list[Any]) -> Array:
    try:
        return np.fromiter(map(float, value), np.float64, len(value))
    except (ValueError, TypeError, OverflowError):
        bad = next(item for item in value if not _is_number(item))
        raise InvalidInputError(f"expected a number in the vector; got {bad!r:.60}") from None


def _is_number(value: object) -> bool:
    try:
        float(value)  # type: ignore[arg-type]
    except (ValueError, TypeError, OverflowError):
        return False
    return True


def short_vectors(vectors: Array) -> Iterator[list[float]]:
    """Rounded to just enough digits to bring any float32 back exactly."""
    singles = vectors.astype(np.float32, copy=False)
    scales = _SCALES.take(singles.view(np.uint32) >> _FRACTION_BITS & 0xFF)
    return map(np.ndarray.tolist, np.rint(singles * scales) / scales)


def format_vectors(vectors: Array) -> Iterator[str]:
    """JSON lists."""
    return map(bytes.decode, map(msgspec.json.encode, short_vectors(vectors)))
