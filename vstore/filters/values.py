"""How metadata values compare: `1 == 1.0`, `True != 1`, and NaN equals nothing."""

import math
from collections.abc import Hashable
from datetime import datetime
from typing import Any, Final

_NUMBERS: Final = (int, float)

# For each type that has an order, the types that share it.
ORDERED_TYPES: Final[dict[type, tuple[type, ...]]] = {
    int: _NUMBERS,
    float: _NUMBERS,
    bool: (bool,),
    str: (str,),
    bytes: (bytes,),
    datetime: (datetime,),
}


def equality_key(value: Any) -> Hashable:
    """A hashable stand-in for a plain value: keys are equal exactly when the values are."""
    kind = type(value)
    if kind is bool:
        return (bool, value)
    if kind is list:
        return (list, tuple(map(equality_key, value)))
    if kind is dict:
        return (dict, frozenset((name, equality_key(item)) for name, item in value.items()))
    if kind is float and math.isnan(value):
        # Sets and tuples compare by identity first, so NaN itself would equal itself.
        return object()
    key: Hashable = value
    return key
