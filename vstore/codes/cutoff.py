"""Picks the smallest of many scores in a few vector passes, where a heap would branch on each.

Scores come in whole blocks, with infinity in unused places. A caller takes them in rounds: those
up to a cutoff, then those between that and a later one.
"""

from typing import Final

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.kernels.across import bits, count_bits, largest, lowest_bit, smallest
from vstore.kernels.compiler import routine, single, step
from vstore.kernels.lanes import load, maximum, minimum, select, splat, store
from vstore.kernels.pointers import Floats, Ints, Longs
from vstore.kernels.topk import offer, sort_heap

# Above every real score, and below the padding.
EVERYTHING: Final = float(np.finfo(np.float32).max)
_MOST_HALVINGS: Final = 24
# Up to this many keys, comparing every pair is quicker than a heap.
_MOST_RANKED: Final = 512
_KEYS: Final = 16
_LAST_KEY: Final = 2**63 - 1


@step
def _count_up_to(scores: Floats, count: int, ceiling: float) -> int:
    passed = 0
    for at in range(0, count, BLOCK):
        passed += count_bits(bits(load(scores + at, BLOCK) <= ceiling))
    return passed


@routine
def cutoff(scores: Floats, count: int, wanted: int, spare: Floats) -> float:
    """A value that at least `wanted` scores do not pass, and seldom half as many again.

    It is read off the minima of a few columns. `spare` has as many places as `scores`.
    """
    columns = min((2 * wanted + BLOCK - 1) // BLOCK * BLOCK, count)
    lows, highs = splat(EVERYTHING, np.float32, BLOCK), splat(-EVERYTHING, np.float32, BLOCK)
    for column in range(0, columns, BLOCK):
        least = splat(np.inf, np.float32, BLOCK)
        for at in range(column, count, columns):
            least = minimum(load(scores + at, BLOCK), least)
        store(spare + column, least)
        lows = minimum(least, lows)
        highs = maximum(select(least <= EVERYTHING, least, highs), highs)
    low, high = smallest(lows), largest(highs)
    if _count_up_to(spare, columns, high) < wanted:
        return single(EVERYTHING)
    for _ in range(_MOST_HALVINGS):
        middle = (low + high) * single(0.5)
        passed = _count_up_to(spare, columns, middle)
        if passed < wanted:
            low = middle
        else:
            high = middle
            if passed <= wanted + wanted // 8:
                break
    return high


@routine
def collect(scores: Floats, count: int, floor: float, ceiling: float, places: Ints) -> int:
    """Lists the places of the scores above `floor` and up to `ceiling`, and returns how many."""
    found = 0
    for at in range(0, count, BLOCK):
        block = load(scores + at, BLOCK)
        mask = bits(block <= ceiling) & ~bits(block <= floor)
        while mask:
            places[found] = at + lowest_bit(mask)
            found += 1
            mask &= mask - 1
    return found


@routine
def least_place(scores: Floats, count: int) -> int:
    """The first place of the smallest score."""
    least = load(scores, BLOCK)
    for at in range(BLOCK, count, BLOCK):
        least = minimum(load(scores + at, BLOCK), least)
    lowest = smallest(least)
    for at in range(0, count, BLOCK):
        mask = bits(load(scores + at, BLOCK) == lowest)
        if mask:
            return at + lowest_bit(mask)
    return 0


@routine
def sort_smallest(keys: Longs, count: int, into: Longs, wanted: int) -> None:
    """Writes the `wanted` smallest of distinct keys in order. `keys` has a spare block."""
    if count > _MOST_RANKED:
        for i in range(wanted):
            into[i] = _LAST_KEY
        for i in range(count):
            offer(into, wanted, keys[i])
        sort_heap(into, wanted)
        return
    store(keys + count, splat(_LAST_KEY, np.int64, _KEYS))
    for i in range(count):
        rank = 0
        for at in range(0, count, _KEYS):
            rank += count_bits(bits(load(keys + at, _KEYS) < keys[i]))
        if rank < wanted:
            into[rank] = keys[i]
