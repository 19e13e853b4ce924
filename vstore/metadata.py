"""A row's metadata as bytes: checked on the way in, so that it always decodes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import chain
from operator import attrgetter, itemgetter, length_hint
from typing import Any, NamedTuple

import msgpack
import msgspec
import numpy as np

from vstore.errors import InvalidInputError
from vstore.vectors import Array

MAX_METADATA_BYTES = 16 << 20
MAX_DEPTH = 32

_SCALARS = frozenset({type(None), bool, int, float, str, bytes})
_EMPTY_DICT = msgpack.packb({})
# Deeper or larger batches are checked row by row.
_PLAIN_DEPTH = 4
_PLAIN_VALUES = 1 << 20
# A container with more values has their sizes added up before it is packed.
_FEW_VALUES = 16
# Fewer rows do not repay a decoder of their own.
_FEWEST_ALIKE = 256
# Such a decoder seeks each key among all the others.
_MOST_ALIKE_KEYS = 256
_REMEMBERED_DECODERS = 32

# msgspec is twice as fast as msgpack, but it takes types that it cannot bring back, and refuses
# subclasses. So it decodes, and encodes only what is known to be plain.
decode_filled = msgspec.msgpack.Decoder().decode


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
            return pack_rows(rows)
    return None


def pack_rows(rows: list[Any]) -> list[bytes] | None:
    """Of dicts that hold only plain types. None if one must be refused."""
    try:
        encoded = list(map(msgspec.msgpack.Encoder().encode, rows))
    except (OverflowError, TypeError, ValueError):
        return None
    if max(map(len, encoded)) > MAX_METADATA_BYTES:
        return None
    return encoded if all(rows) else [b"" if e == _EMPTY_DICT else e for e in encoded]


def decode_metadata(encoded: bytes | memoryview) -> dict[str, Any]:
    """Datetimes come back in UTC."""
    return decode_filled(encoded) if encoded else {}


class KeyColumn(NamedTuple):
    """The values under one key, and the places of the rows that have them."""

    key: str
    places: Array
    values: list[Any]


def by_key(dicts: list[Any], places: Array) -> list[KeyColumn]:
    if len(set(map(len, dicts))) == 1:
        with suppress(KeyError):
            return [KeyColumn(key, places, list(map(itemgetter(key), dicts))) for key in dicts[0]]
    pairs: dict[str, list[Any]] = defaultdict(list)
    for place, mapping in zip(places.tolist(), dicts, strict=True):
        for key, value in mapping.items():
            pairs[key] += place, value
    return [KeyColumn(key, np.array(both[::2]), both[1::2]) for key, both in pairs.items()]


class Packed:
    """The metadata of some rows, encoded and end to end. It decodes by row or by key."""

    def __init__(self, data: bytes | memoryview, sizes: Array) -> None:
        self.data, self.sizes = data, sizes

    @classmethod
    def of(cls, encoded: Sequence[bytes | memoryview]) -> "Packed":
        return cls(b"".join(encoded), np.fromiter(map(len, encoded), np.int64, len(encoded)))

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """New dicts."""
        filled: Iterator[dict[str, Any]] = iter(decode_filled(self._as_array()))
        if self.sizes.all():
            return filled
        return (next(filled) if size else {} for size in self.sizes.tolist())

    @cached_property
    def columns(self) -> list[KeyColumn]:
        """In the order in which the keys are first met."""
        places, array = np.flatnonzero(self.sizes), self._as_array()
        is_many = len(places) >= _FEWEST_ALIKE
        keys = tuple(decode_filled(self.data[: self.sizes[places[0]]])) if is_many else ()
        # Rows mostly have the keys of the first, and then need no dict each.
        if 0 < len(keys) <= _MOST_ALIKE_KEYS:
            with suppress(ValueError, msgspec.ValidationError):
                rows = _decoder_for(keys).decode(array)
                values = (list(map(attrgetter(f"_{n}"), rows)) for n in range(len(keys)))
                return [KeyColumn(key, places, next(values)) for key in keys]
        return by_key(decode_filled(array), places)

    def _as_array(self) -> bytes:
        header: bytes = msgpack.Packer(buf_size=8).pack_array_header(np.count_nonzero(self.sizes))
        return header + self.data


@lru_cache(_REMEMBERED_DECODERS)
def _decoder_for(keys: tuple[str, ...]) -> "msgspec.msgpack.Decoder[Any]":
    """Of rows with just these keys. A ValueError if one has a quote or a control character."""
    names = {f"_{number}": key for number, key in enumerate(keys)}
    row = msgspec.defstruct("Row", list(names), rename=names, forbid_unknown_fields=True, gc=False)
    return msgspec.msgpack.Decoder(list[row])  # type: ignore[valid-type]
