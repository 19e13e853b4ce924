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

from vstore.errors import InvalidInputError


def _aware_time(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    if time.tzinfo is None:
        raise ValueError("it needs a time zone, as in 2024-01-02T00:00Z")
    return time


_TAGS: Final[dict[str, Callable[[Any], Any]]] = {
    "$date": _aware_time,
    "$bytes": lambda text: base64.b64decode(text, validate=True),
    "$float": float,
    "$dict": dict,
}
_UNTAGGED: Final = frozenset({str, int, bool, type(None)})


def tagged(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else {"$float": str(value)}
    if isinstance(value, dict):
        items = {key: v if type(v) in _UNTAGGED else tagged(v) for key, v in value.items()}
        looks_tagged = len(items) == 1 and not _TAGS.keys().isdisjoint(items)
        return {"$dict": list(items.items())} if looks_tagged else items
    if isinstance(value, list | tuple):
        return list(map(tagged, value))
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, datetime):
        return {"$date": value.isoformat()}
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


def require_sound_tag(items: dict[str, Any]) -> None:
    """For a filter, in which a mistyped tag would silently stay a dict."""
    if len(items) == 1 and (tag := next(iter(items))) in _TAGS:
        try:
            _TAGS[tag](items[tag])
        except (ValueError, TypeError) as error:
            raise InvalidInputError(f"{tag} cannot be {items[tag]!r:.60}: {error}") from None


def from_json(text: str) -> Any:
    """msgspec is twice as fast, but has no hook for tags, and refuses Python's NaN."""
    may_have_tags = "$" in text or ("\\" in text and "\\u0024" in text)
    try:
        return _decode(text) if may_have_tags else msgspec.json.decode(text)
    except (msgspec.DecodeError, UnicodeError):
        return _decode(text)


def to_json(value: object) -> str:
    return _encode(tagged(value))
