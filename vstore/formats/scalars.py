"""Reads flat metadata by column, straight from its MessagePack, with no Python object for a value.

A cursor in each row moves past one key and its value at a time, in all the rows at once:

    map header | key | tag | payload of 0 to 8 bytes | the text, if any | key | tag | ...

A value's *number* is its payload, or what its tag holds. Of text and bytes, that is their length.
"""

from types import NoneType
from typing import Final, NamedTuple

import numpy as np

from vstore.metadata import Packed, decode_filled
from vstore.vectors import Array

# Fewer rows do not repay NumPy's cost per call.
_FEWEST_ROWS: Final = 400
# The mean share of the rows that a step must move on, or else dicts are quicker.
_LEAST_SHARE: Final = 1 / 8
# Arrow's strings have 32-bit offsets.
_MOST_BYTES: Final = 2**31 - 1
_WORD: Final = 8
_ALL: Final = slice(None)
_SHORT_MAP, _LONG_MAP = range(0x80, 0x90), 0xDE
_SIGNED_INTS: Final = range(0xD0, 0xD4)
_NONE, _UNSIGNED_64 = 0xC0, 0xCF


def _tag_tables() -> tuple[tuple[type, ...], Array, Array]:
    """For each tag: its kind, the bytes of its payload, and the number that it holds."""
    tags: dict[int, tuple[type, int, int]] = {
        **{number % 256: (int, 0, number) for number in range(-32, 128)},
        **{0xA0 + length: (str, 0, length) for length in range(32)},
        **{0xC4 + power: (bytes, 1 << power, 0) for power in range(3)},
        **{0xCC + power: (int, 1 << power, 0) for power in range(4)},
        **{tag: (int, 1 << power, 0) for power, tag in enumerate(_SIGNED_INTS)},
        **{0xD9 + power: (str, 1 << power, 0) for power in range(3)},
        _NONE: (NoneType, 0, 0),
        0xC2: (bool, 0, 0),
        0xC3: (bool, 0, 1),
        0xCB: (float, 8, 0),
    }
    kinds, widths, held = zip(*(tags.get(tag, (object, 0, 0)) for tag in range(256)), strict=True)
    return kinds, np.array(widths), np.array(held)


_KINDS, _WIDTHS, _HELD = _tag_tables()
_IS_SIGNED: Final = np.isin(np.arange(256), _SIGNED_INTS)
# NumPy shifts every bit out by 64.
_SHIFTS: Final = (8 * (_WORD - _WIDTHS)).astype(np.uint64)


class Scalars(NamedTuple):
    """One key's values, all of one kind or None, in some of the rows."""

    kind: type | None
    has_none: bool
    # The rows that have a value, ascending.
    places: Array
    # int64, which holds a float's bits.
    numbers: Array
    # Where each value ends in the rows' bytes.
    stops: Array


def read_scalars(rows: Packed) -> dict[str, Scalars] | None:
    """In the order in which the keys are first met. None unless all the values are such."""
    places = np.flatnonzero(rows.sizes > 1)
    if len(places) < _FEWEST_ROWS or len(rows.data) > _MOST_BYTES:
        return None
    data, ends = _Bytes(rows.data), np.cumsum(rows.sizes)[places]
    cursors = ends - rows.sizes[places]
    headers = data.bytes.take(cursors)
    if headers.max() > _LONG_MAP:
        return None
    cursors += np.where(headers < _SHORT_MAP.stop, 1, 3)
    steps: dict[str, list[Scalars]] = {}
    credit = float(len(places))
    while len(places):
        key = data.text_at(cursors.item(0))
        has_key = data.match(cursors, key)
        moving = _ALL if has_key.all() else np.flatnonzero(has_key)
        values = data.values_at(cursors[moving] + len(key))
        credit += np.count_nonzero(has_key) - _LEAST_SHARE * len(places) - _FEWEST_ROWS / 2
        if values is None or credit < 0:
            return None
        kind, given, numbers, stops = values
        cursors[moving] = stops
        step = Scalars(kind, given is not _ALL, places[moving][given], numbers[given], stops[given])
        steps.setdefault(decode_filled(key), []).append(step)
        if not (going := cursors < ends).all():
            places, cursors, ends = places[going], cursors[going], ends[going]
    if any(len({step.kind for step in parts} - {None}) > 1 for parts in steps.values()):
        return None
    return {key: _joined(parts) for key, parts in steps.items()}


def _joined(steps: list[Scalars]) -> Scalars:
    """Rows meet a key at different steps if they differ in the keys before it."""
    if len(steps) == 1:
        return steps[0]
    kinds, nones, *arrays = zip(*steps, strict=True)
    places, numbers, stops = map(np.concatenate, arrays)
    order, kind = places.argsort(kind="stable"), next(filter(None, kinds), None)
    return Scalars(kind, any(nones), places[order], numbers[order], stops[order])


class _Bytes:
    """Reads at many offsets at once."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._data = b"".join([data, bytes(2 * _WORD)])
        self.bytes = np.frombuffer(self._data, np.uint8)
        # A word starts at every byte.
        self._words: Array = np.ndarray(len(data) + _WORD, np.uint64, self._data, strides=(1,))

    def text_at(self, start: int) -> bytes:
        """With its tag."""
        tag = self._data[start]
        head = start + 1 + _WIDTHS.item(tag)
        length = _HELD.item(tag) + int.from_bytes(self._data[start + 1 : head])
        return self._data[start : head + length]

    def match(self, starts: Array, wanted: bytes) -> Array:
        same = np.ones(len(starts), bool)
        for offset in range(0, len(wanted), _WORD):
            piece = wanted[offset : offset + _WORD]
            both = (part.ljust(_WORD, b"\0") for part in (piece, b"\xff" * len(piece)))
            word, mask = np.frombuffer(b"".join(both), np.uint64)
            at = np.minimum(starts + offset, len(self._words) - 1) if offset else starts
            same &= self._words[at] & mask == word
        return same

    def values_at(self, starts: Array) -> tuple[type | None, Array | slice, Array, Array] | None:
        """Their kind, which of them are not None, their numbers and their ends."""
        tags = self.bytes.take(starts).astype(np.intp)
        seen = np.flatnonzero(np.bincount(tags))
        kinds = {_KINDS[tag] for tag in seen.tolist()}
        kind = next(iter(kinds - {NoneType}), None)
        if kind is object or kinds - {kind, NoneType}:
            return None

        def by_tag(table: Array) -> Array:
            return table[seen[:1]] if len(set(table[seen].tolist())) == 1 else table.take(tags)

        numbers, widths = _HELD.take(tags), by_tag(_WIDTHS)
        if widths.any():
            payloads, shifts = (
                self._words[1:][starts].view(">u8").astype(np.uint64),
                by_tag(_SHIFTS),
            )
            numbers += (payloads >> shifts).view(np.int64)
            if _UNSIGNED_64 in seen and numbers[tags == _UNSIGNED_64].min() < 0:
                return None
            if _IS_SIGNED[seen].any():
                signed = payloads.view(np.int64) >> shifts.view(np.int64)
                numbers = np.where(_IS_SIGNED.take(tags), signed, numbers)
        stops = starts + (widths + 1)
        if kind in (str, bytes):
            stops += numbers
        return kind, tags != _NONE if NoneType in kinds else _ALL, numbers, stops
