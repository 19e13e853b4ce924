"""Reads what one query's hits show, in one kernel call and one call of the decoder.

A hit's id and its metadata are each two reads from memory that is seldom cached. The kernel
overlaps those waits, and packs what it finds as msgpack:

    [[id, ...], [distance, ...], [row, ...], [encoded metadata, ...]]

It gives nil for a string that it may not read: one in the tail, revised, or not yet checked.
"""

from typing import TYPE_CHECKING, Any, Final, NamedTuple

import msgspec
import numpy as np

from vstore.engine.bitmaps import EMPTY
from vstore.kernels.compiler import brief_kernel, routine, step
from vstore.kernels.lanes import load, load_first, store
from vstore.kernels.pointers import Bytes, Longs, prefetch
from vstore.kernels.rows import has_bit
from vstore.kernels.structs import pin
from vstore.kernels.topk import ROW_BITS, row_of
from vstore.storage.columns import RUN_BITS, WHOLE_RUN
from vstore.vectors import Array

if TYPE_CHECKING:  # The kernel is compiled again when a module that it imports changes.
    from vstore.engine.generation import Generation

_FOUR_COLUMNS: Final = 0x94
_NIL, _BIN32, _FLOAT32, _INT64, _STR32, _ARRAY32 = 0xC0, 0xC6, 0xCA, 0xD3, 0xDB, 0xDD
_COPIED_AT_ONCE: Final = 16
# A longer string is left until it is asked for.
_MOST_COPIED: Final = 512
# Two strings, and four tags with their numbers.
_HIT_BYTES: Final = 2 * _MOST_COPIED + 4 * 9
_SPARE_BYTES: Final = 1 + 4 * 5 + _COPIED_AT_ONCE
# Bounds the buffer.
_MOST_HITS: Final = 1024

_decode: Any = msgspec.msgpack.Decoder().decode


class _Strings(NamedTuple):
    data: Bytes
    size: int
    ends: Longs
    checked: Bytes  # for each run of rows
    rows: int
    outdated: Bytes  # a bitmap of rows
    outdated_bytes: int


class _Filed(NamedTuple):
    has_names: bool
    names: _Strings
    metadata: _Strings


@routine
def _put(packed: Bytes, at: int, tag: int, number: int, size: int) -> int:
    packed[at] = tag
    for i in range(size):
        packed[at + size - i] = number >> 8 * i
    return at + size + 1


@step
def _is_readable(strings: _Strings, row: int) -> bool:
    if row >= strings.rows or has_bit(strings.outdated, strings.outdated_bytes, row):
        return False
    return bool(strings.checked[row >> RUN_BITS] == WHOLE_RUN or strings.size == 0)


@step
def _span(strings: _Strings, row: int) -> tuple[int, int]:
    if strings.size == 0:
        return 0, 0
    return strings.ends[row - 1] if row else 0, strings.ends[row]


@routine
def _put_strings(packed: Bytes, at: int, tag: int, strings: _Strings, hits: Longs, k: int) -> int:
    for i in range(k):
        if _is_readable(strings, row_of(hits[i])):
            start, stop = _span(strings, row_of(hits[i]))
            prefetch(strings.data + start)
            prefetch(strings.data + stop)
    at = _put(packed, at, _ARRAY32, k, 4)
    for i in range(k):
        row = row_of(hits[i])
        start, stop = _span(strings, row) if _is_readable(strings, row) else (0, -1)
        if not 0 <= start <= stop <= min(start + _MOST_COPIED, strings.size):
            at = _put(packed, at, _NIL, 0, 0)
            continue
        at = _put(packed, at, tag, stop - start, 4)
        while stop - start >= _COPIED_AT_ONCE:
            store(packed + at, load(strings.data + start, _COPIED_AT_ONCE))
            at, start = at + _COPIED_AT_ONCE, start + _COPIED_AT_ONCE
        store(packed + at, load_first(strings.data + start, _COPIED_AT_ONCE, stop - start))
        at += stop - start
    return at


@brief_kernel
def _pack(filed: _Filed, found: Longs, k: int, packed: Bytes) -> int:
    """Returns the number of bytes."""
    hits = found + k
    for i in range(k):
        prefetch(filed.metadata.ends + row_of(hits[i]))
    at = _put(packed, 0, _FOUR_COLUMNS, 0, 0)
    if filed.has_names:
        at = _put_strings(packed, at, _STR32, filed.names, hits, k)
    else:
        at = _put(packed, at, _ARRAY32, k, 4)
        for i in range(k):
            at = _put(packed, at, _INT64, found[i], 8)
    at = _put(packed, at, _ARRAY32, k, 4)
    for i in range(k):
        at = _put(packed, at, _FLOAT32, hits[i] >> ROW_BITS, 4)
    at = _put(packed, at, _ARRAY32, k, 4)
    for i in range(k):
        at = _put(packed, at, _INT64, row_of(hits[i]), 8)
    return _put_strings(packed, at, _BIN32, filed.metadata, hits, k)


def _strings(filed: "Generation", name: str, outdated: Array) -> _Strings:
    data, ends, checked = filed.strings[name].arrays()
    return _Strings(data, len(data), ends, checked, filed.rows, outdated, len(outdated))


class HitColumns:
    def __init__(self, filed: "Generation", has_names: bool) -> None:
        names = _strings(filed, "names", EMPTY)
        self._filed = pin(_Filed(has_names, names, _strings(filed, "metadata", filed.revised())))
        self._pack = _pack.unchecked

    def of(self, found: Array) -> Any:
        """The four lists."""
        k = found.shape[1]
        if k > _MOST_HITS:
            columns: list[list[Any]] = [[], [], [], []]
            for start in range(0, k, _MOST_HITS):
                more = self.of(found[:, start : start + _MOST_HITS])
                for column, values in zip(columns, more, strict=True):
                    column.extend(values)
            return columns
        packed = np.empty(_SPARE_BYTES + k * _HIT_BYTES, np.uint8)
        return _decode(packed[: self._pack(self._filed, np.ascontiguousarray(found), k, packed)])
