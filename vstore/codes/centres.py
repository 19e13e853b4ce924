"""The choice of the lists that a query should probe, through a screen of their centres."""

import math
from collections.abc import Mapping
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.cutoff import collect, cutoff, sort_smallest
from vstore.codes.lists import BLOCK, Lists
from vstore.codes.scalar import inner_product, square_gap
from vstore.codes.screen import (
    Probe,
    Screen,
    aim,
    block_sums,
    bounds_at,
    encode,
    narrow,
    new_probes,
    offset_of,
    screen_of,
)
from vstore.kernels.compiler import routine, single, step
from vstore.kernels.lanes import store
from vstore.kernels.pointers import Floats, Ints, Longs, cast
from vstore.kernels.rows import DOT, Rows, prefetch_bytes, rows_for
from vstore.kernels.scratch import Scratch, reserve
from vstore.kernels.topk import make_key, score_of
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

_PREFIX: Final = "coarse_"
# A squared distance from the mean this many times the usual one marks an outlier.
_OUTLYING: Final = 9
# Rounding errors point anywhere, so they move a product by 1 / sqrt(dim) of the most that they
# could. The choice of lists allows for this many times that.
_DOUBT: Final = 3


class Coarse(NamedTuple):
    screen: Screen
    centres: Floats
    lists: int


class Choice(NamedTuple):
    keys: Longs  # each list's score and number, nearest first
    probe: Probe
    lowers: Floats
    places: Ints
    weighed: Longs


def middle(centres: Array) -> Array:
    """Their mean, less the outliers that would drag it away from all the others."""
    gaps = centres - centres.mean(axis=0)
    squares = np.einsum("ij,ij->i", gaps, gaps)
    usual = np.partition(squares, len(squares) // 2)[len(squares) // 2]
    mean: Array = centres[squares <= _OUTLYING * usual].mean(axis=0, keepdims=True)
    return mean


def coarse_arrays(rows: Rows, centres: Array) -> dict[str, Array]:
    unpadded = np.ascontiguousarray(centres[:, : rows.dim])
    space = rows_for(Vectors.of(unpadded, "dot" if rows.metric == DOT else "euclidean"))
    screen = encode(space, Lists.single(np.arange(len(centres))), middle(centres), Workers())
    return {_PREFIX + name: array for name, array in screen.items()}


def coarse_of(arrays: Mapping[str, Array]) -> Coarse:
    screen = {name.removeprefix(_PREFIX): arrays[name] for name in arrays if _PREFIX in name}
    return Coarse(screen_of(screen), arrays["centres"], len(arrays["centres"]))


@step
def new_choice(scratch: Scratch, rows: Rows, coarse: Coarse, wanted: int) -> Choice:
    slots = coarse.screen.starts[1] * BLOCK
    return Choice(
        reserve(scratch, np.int64, wanted),
        new_probes(scratch, rows, 1),
        reserve(scratch, np.float32, slots),
        reserve(scratch, np.int32, slots),
        reserve(scratch, np.int64, slots + BLOCK),
    )


@routine
def _weigh(
    rows: Rows, coarse: Coarse, working: Floats, places: Ints, count: int, keys: Longs
) -> int:
    """Writes the keys of the collected centres at their float scores, and returns how many."""
    dim, weighed = rows.padded_dim, 0
    for i in range(count):
        upcoming = coarse.centres + places[min(i + 2, count - 1)] * dim
        prefetch_bytes(cast(upcoming, np.uint8), 4 * dim)
        if places[i] < coarse.lists:
            centre = coarse.centres + places[i] * dim
            if rows.metric == DOT:
                score = -inner_product(working, centre, dim)
            else:
                score = square_gap(working, centre, dim)
            keys[weighed] = make_key(score, places[i])
            weighed += 1
    return weighed


@routine
def choose_lists(rows: Rows, coarse: Coarse, working: Floats, wanted: int, choice: Choice) -> int:
    """Fills `choice.keys` with the best lists. Returns how many: `wanted`, but for damage."""
    screen, probe, lowers = coarse.screen, choice.probe, choice.lowers
    aim(rows, working, screen.centres, probe)
    narrow(probe, min(_DOUBT / math.sqrt(rows.dim), 1))
    slots = screen.starts[1] * BLOCK
    for slot in range(0, slots, BLOCK):
        sums = block_sums(screen, slot // BLOCK, probe)
        store(lowers + slot, bounds_at(screen, slot, sums, probe))
    floor, weighed = single(-np.inf), 0
    ceiling = cutoff(lowers, slots, wanted, cast(choice.places, np.float32))
    while floor < ceiling:
        count = collect(lowers, slots, floor, ceiling, choice.places)
        if count:
            weighed += _weigh(rows, coarse, working, choice.places, count, choice.weighed + weighed)
            sort_smallest(choice.weighed, weighed, choice.keys, min(wanted, weighed))
        if weighed < wanted:
            break
        floor, ceiling = ceiling, score_of(choice.keys[wanted - 1]) - offset_of(probe)
    return min(wanted, weighed)
