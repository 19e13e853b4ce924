"""The best nodes that a walk has met, as a sorted array of keys that is updated without branches.

The low half of a beam key is node * 2, plus 1 once the node has been expanded. NO_KEY fills the
unused places; it is odd, so it counts as expanded.
"""

from typing import Final

import numpy as np

from vstore.kernels.across import bits, lowest_bit, shift_in
from vstore.kernels.compiler import step
from vstore.kernels.lanes import load, maximum, minimum, splat, store
from vstore.kernels.pointers import Longs
from vstore.kernels.rows import round_up
from vstore.kernels.scratch import Scratch, aligned_zeros, reserve
from vstore.kernels.topk import NO_KEY, ROW_BITS
from vstore.vectors import Array

_KEYS: Final = 8  # to a vector
EXPANDED: Final = 1
_SMALLEST_KEY: Final = -(2**63)
# Up to this width, rewriting the whole beam is quicker than finding where to start.
_SHORT_BEAM: Final = 64


@step
def beam_room(width: int) -> int:
    return (width + _KEYS - 1) & -_KEYS


@step
def new_beam(scratch: Scratch, width: int) -> Longs:
    return reserve(scratch, np.int64, beam_room(width))


@step
def clear_beam(beam: Longs, width: int) -> None:
    for at in range(0, width, _KEYS):
        store(beam + at, splat(NO_KEY, np.int64, _KEYS))


@step
def node_of(key: int) -> int:
    return (key & (1 << ROW_BITS) - 1) >> 1


def nodes_in(keys: Array) -> Array:
    return keys.astype(np.uint32) >> 1


def new_beams(count: int, width: int) -> Array:
    return aligned_zeros((count, round_up(width, _KEYS)), np.int64)


@step
def _first_vector(beam: Longs, width: int, key: int) -> int:
    """The start of a vector of keys, with none before it that is as large as `key`."""
    start, span = 0, width
    while span > _SHORT_BEAM:
        half = span >> 1 & -_KEYS
        start += half if beam[start + half - 1] < key else 0
        span -= half
    return start


@step
def _shift_in_key(beam: Longs, start: int, width: int, key: int) -> None:
    """Adds a key that is not there, and that belongs no earlier than the vector at `start`."""
    before = splat(_SMALLEST_KEY, np.int64, _KEYS)
    while start < width:
        keys = load(beam + start, _KEYS)
        store(beam + start, maximum(shift_in(before, keys), minimum(keys, key)))
        before, start = keys, start + _KEYS


@step
def insert_new(beam: Longs, width: int, key: int) -> None:
    _shift_in_key(beam, 0, width, key)


@step
def insert(beam: Longs, width: int, key: int) -> int:
    """Adds an unexpanded key, unless its node is there. Returns a place no later than its own."""
    start = at = _first_vector(beam, width, key)
    repeated, stop = 0, min(start + _SHORT_BEAM, width)
    while at < stop:
        repeated |= bits((load(beam + at, _KEYS) | EXPANDED) == (key | EXPANDED))
        at += _KEYS
    if not repeated:
        _shift_in_key(beam, start, width, key)
    return start


@step
def first_unexpanded(beam: Longs, width: int, start: int) -> int:
    """The place of the best unexpanded key from `start` on; at least `width` if there is none."""
    for at in range(start & -_KEYS, width, _KEYS):
        waiting = bits((load(beam + at, _KEYS) & EXPANDED) == 0)
        if waiting:
            return at + lowest_bit(waiting)
    return width
