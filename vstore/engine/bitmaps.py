"""Sets of rows as little-endian bitmaps. Rows past a bitmap's end are not in the set."""

import numpy as np

from vstore.vectors import Array

EMPTY: Array = np.zeros(0, np.uint8)


def with_rows(bitmap: Array, rows: Array) -> Array:
    if not len(rows):
        return bitmap
    grown = np.zeros(max(len(bitmap), int(rows.max()) // 8 + 1), np.uint8)
    grown[: len(bitmap)] = bitmap
    np.bitwise_or.at(grown, rows >> 3, (1 << (rows & 7)).astype(np.uint8))
    return grown


def has_row(bitmap: Array, row: int) -> bool:
    return row >> 3 < len(bitmap) and bool(bitmap.item(row >> 3) >> (row & 7) & 1)


def has_rows(bitmap: Array, rows: Array) -> Array:
    """For each row, whether it is in the set. A negative one is not."""
    inside = (rows >= 0) & (rows >> 3 < len(bitmap))
    found = np.zeros(len(rows), bool)
    found[inside] = bitmap[rows[inside] >> 3] >> (rows[inside] & 7) & 1
    return found


def without(bitmap: Array, rows: Array) -> Array:
    """Those of the rows that are not in the set."""
    places = rows >> 3
    bits = bitmap.take(places, mode="clip") >> (rows & 7).astype(np.uint8) & 1
    kept: Array = rows[(bits == 0) | (places >= len(bitmap))]
    return kept


def count_from(bitmap: Array, start: int) -> int:
    """How many rows from `start` on are in the set."""
    rest = bitmap[start >> 3 :]
    before = rest[:1] & (1 << (start & 7)) - 1
    return int(np.bitwise_count(rest).sum()) - int(np.bitwise_count(before).sum())


def rows_outside(bitmap: Array, start: int, stop: int) -> Array:
    """The rows of range(start, stop) that are not in the set."""
    bits = np.zeros(stop - start, np.uint8)
    known = np.unpackbits(bitmap[start >> 3 : (stop + 7) >> 3], bitorder="little")[start & 7 :]
    bits[: len(known)] = known[: len(bits)]
    return np.flatnonzero(bits == 0) + start
