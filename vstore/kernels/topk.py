"""Keys, and a heap that keeps the smallest k of them.

A key is an int64: a float32 score, mapped so that integer order is numeric order, above a row
number. Equal scores thus order by row. A heap is k keys with the largest first; it starts full
of NO_KEY, so `heap[0]` is always the key to beat.
"""

from typing import Final

import numpy as np

from vstore.kernels.compiler import routine, step
from vstore.kernels.lanes import Lanes, reinterpret
from vstore.kernels.pointers import Longs

ROW_BITS: Final = 32
NO_ROW: Final = 2**31 - 1
_ALL_BUT_SIGN: Final = 2**31 - 1
NO_KEY: Final = int(np.float32(np.inf).view(np.int32)) << ROW_BITS | NO_ROW


@step
def _flip_negative(word: int) -> int:
    return word ^ (word >> 31 & _ALL_BUT_SIGN)


@step
def make_key(score: float, row: int) -> int:
    without_negative_zero = np.float32(score + np.float32(0))
    return _flip_negative(int(without_negative_zero.view(np.int32))) << ROW_BITS | row


@step
def score_order(scores: Lanes) -> Lanes:
    """The high halves of the scores' keys."""
    words = reinterpret(scores, np.int32)
    return words ^ (words >> 31 & _ALL_BUT_SIGN)


@step
def score_bits(key: int) -> int:
    return _flip_negative(key >> ROW_BITS)


@step
def score_of(key: int) -> float:
    return float(np.int32(score_bits(key)).view(np.float32))


@step
def row_of(key: int) -> int:
    return key & NO_ROW


@step
def clear_heap(heap: Longs, k: int) -> None:
    for i in range(k):
        heap[i] = NO_KEY


@routine
def _replace_largest(heap: Longs, k: int, key: int) -> None:
    at, child = 0, 1
    while child < k:
        child += heap[min(child + 1, k - 1)] > heap[child]
        if heap[child] <= key:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = key


@step
def offer(heap: Longs, k: int, key: int) -> None:
    if key < heap[0]:
        _replace_largest(heap, k, key)


@routine
def sort_heap(heap: Longs, k: int) -> None:
    """Leaves the keys ascending, and no longer a heap."""
    for last in range(k - 1, 0, -1):
        largest = heap[0]
        _replace_largest(heap, last, heap[last])
        heap[last] = largest
