"""A vector as one piece of text."""

import re
from collections.abc import Iterator
from typing import Final

import numpy as np

from vstore.errors import InvalidInputError
from vstore.vectors import Array

# The wrappers in array([1.], dtype=float32), tensor([1.], device='cpu') and [np.float32(1.0)].
_CALL: Final = re.compile(r"\s*[A-Za-z_.]+\((\[.*\])[^\[\]]*\)\s*", re.DOTALL)
_SCALAR_CALL: Final = re.compile(r"np\.\w+\(([^()]*)\)")
_START: Final = re.compile(
    r"\s*([A-Za-z_.]+\()?[\[({]+\s*(np\.\w+\()?[-+]?\.?\d[\d.eE+-]*\)?[\s,;\]}]"
)
_BARE_COMMA: Final = re.compile(r"\d,\d")
_SPACED: Final = re.compile(r"\d,?\s+-?\d")


def looks_like_vector(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and type(value[0]) in (int, float)
    return isinstance(value, str) and bool(_START.match(value))


def parse_vector(text: str) -> Array:
    """Reads numbers as JSON, Python, NumPy, PyTorch and PostgreSQL print them."""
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


def format_vectors(vectors: Array) -> Iterator[str]:
    """JSON lists. Nine digits bring any float32 back exactly."""
    template = f"[{', '.join(['%.9g'] * vectors.shape[1])}]"
    for vector in vectors.tolist():
        # JSON reads -0 as an int, which has no sign.
        yield (template % tuple(vector)).replace("-0,", "-0.0,").replace("-0]", "-0.0]")
