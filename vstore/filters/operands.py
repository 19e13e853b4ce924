"""Checks a filter's operands, and copies them into plain Python values."""

import reprlib
from collections.abc import Mapping, Sequence, Set, ValuesView
from datetime import UTC, datetime
from typing import Any, Final

import numpy as np

from vstore.errors import InvalidInputError

MAX_DEPTH: Final = 32

_PLAIN: Final = frozenset({type(None), bool, int, float, str, bytes})
_BYTES = bytes | bytearray | memoryview


def refusal(place: str, expected: str, got: object) -> InvalidInputError:
    return InvalidInputError(f"{place}: expected {expected}; got {reprlib.repr(got)}")


def check_depth(place: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InvalidInputError(f"{place}: a filter may be nested at most {MAX_DEPTH} deep")


def items_of(operand: object, place: str) -> list[Any]:
    """The items of a list, tuple, range, set, array, Series, or a dict's keys or values."""
    if not (_is_list(operand) or isinstance(operand, Set | ValuesView) or _is_series(operand)):
        raise refusal(place, "a list", operand)
    return list(operand)  # type: ignore[call-overload, no-any-return]


def plain_value(operand: object, place: str, depth: int = 1) -> Any:
    """A copy of the operand made only of the types that decoded metadata holds."""
    if type(operand) in _PLAIN:
        return operand
    # The item of a NumPy time is an int or a naive datetime, depending on its unit.
    if isinstance(operand, np.generic | np.ndarray) and operand.ndim == 0:
        operand = operand if operand.dtype.kind in "mM" else operand.item()
    if isinstance(operand, Mapping):
        check_depth(place, depth)
        return {
            key_of(name, place): plain_value(item, f"{place}[{name!r}]", depth + 1)
            for name, item in operand.items()
        }
    if _is_list(operand):
        check_depth(place, depth)
        items = enumerate(items_of(operand, place))
        return [plain_value(item, f"{place}[{i}]", depth + 1) for i, item in items]
    return _plain_scalar(operand, place)


def key_of(name: object, place: str) -> str:
    if not isinstance(name, str):
        raise refusal(place, "str keys", name)
    return str.__str__(name)


def _is_list(operand: object) -> bool:
    if isinstance(operand, np.ndarray):
        return operand.ndim > 0
    return isinstance(operand, Sequence) and not isinstance(operand, str | _BYTES)


def _is_series(operand: Any) -> bool:
    return hasattr(operand, "__array__") and np.ndim(operand) == 1


def _plain_scalar(operand: object, place: str) -> Any:
    if operand is None or isinstance(operand, bool):
        return operand
    if isinstance(operand, str):
        return str.__str__(operand)  # str() of an enum member would be its name
    if isinstance(operand, int):
        return int(operand)
    if isinstance(operand, float):
        return float(operand)
    if isinstance(operand, _BYTES):
        return bytes(operand)
    if isinstance(operand, datetime):
        return _in_utc(operand, place)
    raise refusal(place, "None, bool, int, float, str, bytes, datetime, list or dict", operand)


def _in_utc(moment: datetime, place: str) -> datetime:
    if moment.utcoffset() is None:
        raise refusal(place, "a datetime with a time zone", moment.isoformat())
    try:
        utc = moment.astimezone(UTC)
    except OverflowError:
        raise refusal(place, "a datetime in the years 1 to 9999 UTC", moment.isoformat()) from None
    return datetime.combine(utc.date(), utc.timetz())  # drops a subclass such as pandas'
