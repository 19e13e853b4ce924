"""A row's metadata as bytes: checked on the way in, so that it always decodes."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import chain
from operator import length_hint
from typing import Any

import msgpack
import numpy as np

from vstore.errors import InvalidInputError

MAX_METADATA_BYTES = 16 << 20
MAX_DEPTH = 32

_SCALARS = frozenset({type(None), bool, int, float, str, bytes})
_EMPTY_DICT = msgpack.packb({})
# Deeper or larger batches are checked row by row.
_PLAIN_DEPTH = 4
_PLAIN_VALUES = 1 << 20
# A container with more values has their sizes added up before it is packed.
_FEW_VALUES = 16


class MetadataEncoder:
    """Encodes row after row with one buffer. Not for use by two threads at once."""

    def __init__(self) -> None:
        self._pack = msgpack.Packer(datetime=True, buf_size=256).pack
        self._size = 0
        # By identity and depth, this row's containers so far: each, its plain form and its size.
        self._seen: dict[tuple[int, int], tuple[object, object, int]] = {}

    def encode(self, metadata: object) -> bytes:
        """No bytes stand for {}. An error's message reads on from the name of the input."""
        if type(metadata) is not dict and not isinstance(metadata, Mapping):
            if metadata is None:
                return b""
            raise InvalidInputError(f"must be a dict; got {type(metadata).__name__}")
        if not metadata:
            return b""
        try:
            self._size = 0
            self._seen.clear()
            encoded: bytes = self._pack(self._plain_dict(metadata, 1))
        except OverflowError:
            raise InvalidInputError("holds an int over 64 bits or a date out of range") from None
        except UnicodeEncodeError as error:
            raise InvalidInputError(f"holds text that is not valid Unicode: {error}") from None
        self._size = 0
        self._count(len(encoded))
        return encoded

    def _count(self, size: int) -> None:
        # Counting on the way refuses a small structure that refers to its own parts many times.
        self._size += size
        if self._size > MAX_METADATA_BYTES:
            raise InvalidInputError(
                f"may take {MAX_METADATA_BYTES} bytes at most; got {self._size} or more"
            )

    def _plain_dict(self, mapping: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        plain = dict(mapping)
        if len(plain) > _FEW_VALUES:
            self._count_strings(plain.values())
        for key, value in plain.items():
            if not isinstance(key, str):
                raise InvalidInputError(f"must have str keys; got the key {key!r}")
            if type(value) not in _SCALARS:
                plain[key] = self._plain(value, depth + 1)
        return plain

    def _count_strings(self, values: Iterable[object]) -> None:
        self._count(sum(len(v) for v in values if isinstance(v, str | bytes | bytearray)))

    def _plain_container(self, value: Any, depth: int) -> object:
        if seen := self._seen.get((id(value), depth)):
            self._count(seen[2])
            return seen[1]
        before, plain = self._size, value
        self._count(len(value))
        if isinstance(value, Mapping):
            if len(value) <= _FEW_VALUES:
                self._count_strings(value.values())
            plain = self._plain_dict(value, depth)
        else:
            self._count_strings(value)
            plain = [v if type(v) in _SCALARS else self._plain(v, depth + 1) for v in value]
        self._seen[id(value), depth] = value, plain, self._size - before
        return plain

    def _plain(self, value: object, depth: int) -> object:
        if isinstance(value, list | tuple | Mapping):
            if depth > MAX_DEPTH:
                raise InvalidInputError(f"may be nested {MAX_DEPTH} deep at most; got more")
            return self._plain_container(value, depth)
        if isinstance(value, np.floating):
            return float(value)
        if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufUS":
            self._count(value.size)
            self._size -= value.size  # Its lists count the items again.
            return self._plain(value.tolist(), depth)
        if isinstance(value, int | float | str | bytes | bytearray):
            return value
        if isinstance(value, datetime):
            if value.utcoffset() is None:
                raise InvalidInputError(f"must have aware datetimes; got the naive {value}")
            utc = value.astimezone(UTC)
            return datetime.combine(utc.date(), utc.timetz())  # msgpack refuses subclasses.
        raise InvalidInputError(
            "may hold None, bool, int, float, str, bytes, aware datetimes, lists and dicts; "
            f"got {type(value).__name__}"
        )


def encode_metadata(metadata: object, name: str) -> bytes:
    try:
        return MetadataEncoder().encode(metadata)
    except InvalidInputError as error:
        raise InvalidInputError(f"{name} {error}") from None


def encode_plain_rows(rows: list[Any]) -> list[bytes] | None:
    """The usual dicts, with no Python loop for each value. None where a closer look is needed."""
    dicts, lists, size = rows, list[Any](), 0
    if set(map(type, rows)) != {dict}:
        return None
    for _ in range(_PLAIN_DEPTH):
        size += sum(map(len, dicts)) + sum(map(len, lists))
        if size > _PLAIN_VALUES or not set(map(type, set().union(*dicts))) <= {str}:
            return None
        values = [*chain.from_iterable(map(dict.values, dicts)), *chain.from_iterable(lists)]
        types = set(map(type, values)) - _SCALARS
        if not types <= {dict, list, datetime}:
            return None
        is_wide = len(values) > _FEW_VALUES * len(rows)
        if is_wide and sum(map(length_hint, values)) > MAX_METADATA_BYTES:
            return None
        if datetime in types and any(v.tzinfo is not UTC for v in values if type(v) is datetime):
            return None
        dicts = [value for value in values if type(value) is dict] if dict in types else []
        lists = [value for value in values if type(value) is list] if list in types else []
        if not dicts and not lists:
            return _pack_rows(rows)
    return None


def _pack_rows(rows: list[Any]) -> list[bytes] | None:
    try:
        encoded = list(map(msgpack.Packer(datetime=True, buf_size=256).pack, rows))
    except (OverflowError, ValueError):
        return None
    if max(map(len, encoded)) > MAX_METADATA_BYTES:
        return None
    return encoded if all(rows) else [b"" if e == _EMPTY_DICT else e for e in encoded]


def decode_many(encoded: bytes | memoryview, count: int) -> list[dict[str, Any]]:
    """The metadata of `count` rows that have some, lying end to end."""
    header = msgpack.Packer(buf_size=8).pack_array_header(count)
    decoded: list[dict[str, Any]] = msgpack.unpackb(header + encoded, timestamp=3)
    return decoded


def decode_metadata(encoded: bytes | memoryview) -> dict[str, Any]:
    """Datetimes come back in UTC."""
    return msgpack.unpackb(encoded, timestamp=3) if encoded else {}
