"""Checks the small arguments of the public calls."""

from collections.abc import Iterable
from math import inf, ulp
from numbers import Integral, Real
from typing import Any

import numpy as np

from vstore.display import quoted
from vstore.engine.edits import MetadataEdit
from vstore.engine.pages import Page
from vstore.errors import InvalidInputError
from vstore.filters import Filter, compile_filter
from vstore.filters.parser import path_of
from vstore.filters.tree import Path
from vstore.metadata import decode_metadata, encode_metadata
from vstore.metrics import MAX_DIM, METRIC_NAMES, Metric

# More than any store's rows, and small enough for every kernel.
MAX_COUNT = 2**31 - 1
_MAX_NAME_LENGTH = 255
_FARTHEST = float(np.finfo(np.float32).max)


def check_count(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise InvalidInputError(f"{name} must be an int of at least {least}; got {quoted(value)}")
    return min(int(value), MAX_COUNT)


def check_recall(value: Any) -> float | None:
    if value is None:
        return None
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 < value <= 1:  # type: ignore[operator]
        raise InvalidInputError(
            f"recall must be a number above 0 and at most 1; got {quoted(value)}"
        )
    return max(float(value), ulp(0))  # A fraction may be too small for a float.


def check_share(value: Any, name: str) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= value <= 1:  # type: ignore[operator]
        raise InvalidInputError(f"{name} must be a number from 0 to 1; got {quoted(value)}")
    return float(value)


def check_max_distance(value: Any) -> float | None:
    """Within float32's range, because distances are compared as float32."""
    if value is None:
        return None
    number: Any = value
    if not isinstance(value, Real) or isinstance(value, bool) or not -inf <= number <= inf:
        raise InvalidInputError(f"max_distance must be a number; got {quoted(value)}")
    return float(min(max(number, -_FARTHEST), _FARTHEST))


def check_k(value: Any, max_distance: float | None) -> int:
    if value is None and max_distance is None:
        raise InvalidInputError(
            "k must be an int of at least 1, or None with max_distance; got None"
        )
    return MAX_COUNT if value is None else check_count(value, "k")


def check_text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"{name} must be a str; got {type(value).__name__}")
    return value


def check_field(value: Any, name: str) -> Path:
    if not isinstance(value, str) or not value or (value[0] == "$" and value != "$id"):
        raise InvalidInputError(
            f"{name} must be a metadata key or a dotted path; got {quoted(value)}"
        )
    return path_of(value)


def check_page(
    k: Any, offset: Any, max_distance: float | None, group_by: Any, diversity: Any
) -> Page:
    share = 0.0 if diversity is None else check_share(diversity, "diversity")
    if share and k is None:
        raise InvalidInputError("diversity picks k hits, so k must be an int; got None")
    path = None if group_by is None else check_field(group_by, "group_by")
    return Page(check_k(k, max_distance), check_count(offset, "offset", least=0), path, share)


def check_timeout(value: Any) -> float:
    if not isinstance(value, Real) or not value >= 0:  # type: ignore[operator]
        raise InvalidInputError(f"timeout must be 0 or more seconds; got {quoted(value)}")
    return float(value) if value < _FARTHEST else _FARTHEST


def check_index_name(value: Any) -> str:
    if not (isinstance(value, str) and 0 < len(value) <= _MAX_NAME_LENGTH and value.isprintable()):
        raise InvalidInputError(
            f"an index's name must be 1 to {_MAX_NAME_LENGTH} printable characters; "
            f"got {quoted(value)}"
        )
    return str(value)


def check_metric(value: Any) -> Metric:
    if not isinstance(value, str) or value not in METRIC_NAMES:
        raise InvalidInputError(
            f"metric must be one of {', '.join(METRIC_NAMES)}; got {quoted(value)}"
        )
    return METRIC_NAMES[value]


def check_dtype(value: Any) -> str:
    try:
        name: str = np.dtype(value).name
    except (TypeError, ValueError, SyntaxError):
        name = ""
    if name not in ("float32", "float16"):
        raise InvalidInputError(f"dtype must be float32 or float16; got {quoted(value)}")
    return name


def check_layout(dim: int | None, metric: object, dtype: object) -> dict[str, Any]:
    asked: dict[str, Any] = {}
    if dim is not None:
        asked["dim"] = check_count(dim, "dim")
        if dim > MAX_DIM:
            raise InvalidInputError(f"dim must be from 1 to {MAX_DIM}; got {quoted(dim)}")
    if metric is not None:
        asked["metric"] = check_metric(metric)
    if dtype is not None:
        asked["dtype"] = check_dtype(dtype)
    return asked


def check_filter(where: object) -> Filter | None:
    """None for a filter that every row passes."""
    compiled = None if where is None else compile_filter(where)
    return None if compiled is None or compiled.matches_all else compiled


def check_edit(values: object, unset: Any) -> MetadataEdit:
    keys = [] if unset is None else [unset] if isinstance(unset, str) else unset
    keys = list(keys) if isinstance(keys, Iterable) else [keys]
    if not all(isinstance(key, str) for key in keys):
        raise InvalidInputError(f"unset must be a key or a list of keys; got {quoted(unset)}")
    plain = decode_metadata(encode_metadata(values, "set"))
    if both := plain.keys() & keys:
        raise InvalidInputError(f"the key {min(both)!r} is in both set and unset")
    return MetadataEdit(plain, keys)
