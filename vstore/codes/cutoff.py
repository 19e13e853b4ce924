"""Picks the smallest of many scores in a few vector passes, where a heap would branch on each.

Scores come in whole blocks, with infinity in unused places. A caller takes them in rounds: those
up to a cutoff, then those between that and a later one.
"""

from typing import Final

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.kernels.across import bits, count_bits, largest, lowest_bit, smallest
from vstore.kernels.compiler import routine, step
from vstore.kernels.lanes import load, maximum, minimum, select, splat, store
from vstore.kernels.pointers import Floats, Ints

# Above every real score, and below the padding.
EVERYTHING: Final = float(np.finfo(np.float32).max)
_MOST_HALVINGS: Final = 24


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
        return np.float32(EVERYTHING)
    for _ in range(_MOST_HALVINGS):
        middle = (low + high) * np.float32(0.5)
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
