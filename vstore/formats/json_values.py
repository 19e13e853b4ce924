"""Metadata as JSON, without loss.

What JSON lacks becomes an object with one key: {"$date": ISO 8601}, {"$bytes": base64} or
{"$float": "nan"}. A dict that looks like one of these becomes {"$dict": [[key, value]]}.
"""

import base64
import json
import math
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, Final

import msgspec


def _aware_time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    if time.tzinfo is None:
        raise ValueError("no time zone")
    return time


_TAGS: Final[dict[str, Callable[[Any], Any]]] = {
    "$date": _aware_time,
    "$bytes": lambda text: base64.b64decode(text, validate=True),
    "$float": float,
    "$dict": dict,
}


def tagged(value: Any) -> Any:
    if isinstance(value, dict):
        items = {key: tagged(item) for key, item in value.items()}
        looks_tagged = len(items) == 1 and not _TAGS.keys().isdisjoint(items)
        return {"$dict": list(items.items())} if looks_tagged else items
    if isinstance(value, list | tuple):
        return list(map(tagged, value))
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, datetime):
        return {"$date": value.isoformat()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    return value


def _untagged(items: dict[str, Any]) -> Any:
    if len(items) == 1:
        ((tag, value),) = items.items()
        if tag in _TAGS:
            with suppress(ValueError, TypeError):
                return _TAGS[tag](value)
    return items


_encode = json.JSONEncoder(ensure_ascii=False).encode
_decode = json.JSONDecoder(object_hook=_untagged).decode


def from_json(text: str) -> Any:
    """msgspec is twice as fast, but has no hook for tags, and refuses Python's NaN."""
    if "$" not in text and "\\u0024" not in text:
        with suppress(msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(text)
    return _decode(text)


def to_json(value: object) -> str:
    return _encode(tagged(value))
