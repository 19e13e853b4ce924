"""A filter as int64 words, which `kernels.predicate` runs on one row at a time.

    header   the address and the length of `listed`, then the number of parts
    parts    for each range of rows: its first row, the row after its last, its first test
    tests    mask, address, low, count, where to go if it holds, where to go if not

A test with a mask reads the row's entry in a column of 1, 2 or 4 bytes, and holds if that is one
of the `count` values from `low` on. One without looks the row up among `count` ascending int32.
Within a part, rows count from its first. `listed` has the matching rows that no part speaks for.
"""

from array import array
from typing import Final

from vstore.vectors import Array

LISTED_ADDRESS, LISTED_COUNT, PART_COUNT, HEADER_WORDS = range(4)
FIRST_ROW, STOP_ROW, FIRST_TEST, PART_WORDS = range(4)
MASK, ADDRESS, LOW, COUNT, IF_TRUE, IF_FALSE = range(6)
ACCEPT: Final = -1
REJECT: Final = -2


class Program:
    """Each test is added after those that it leads to. The caller keeps the columns alive."""

    def __init__(self, listed: Array, parts: int) -> None:
        self._arrays = [listed]
        address = listed.ctypes.data if len(listed) else 0
        self.words = array("q", (address, len(listed), parts, *[0] * (parts * PART_WORDS)))

    def set_part(self, number: int, first_row: int, stop_row: int, first_test: int) -> None:
        at = HEADER_WORDS + number * PART_WORDS
        self.words[at : at + PART_WORDS] = array("q", (first_row, stop_row, first_test))

    def add_range(
        self, address: int, itemsize: int, low: int, count: int, if_true: int, if_false: int
    ) -> int:
        place = len(self.words)
        self.words.extend(((1 << 8 * itemsize) - 1, address, low, count, if_true, if_false))
        return place

    def add_list(self, ascending: Array, if_true: int, if_false: int) -> int:
        self._arrays.append(ascending)
        return self.add_range(ascending.ctypes.data, 0, 0, len(ascending), if_true, if_false)
