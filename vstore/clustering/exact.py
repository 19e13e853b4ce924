"""Exact assignment: 8-bit products rule out nearly every centroid, and float64 settles the rest."""

import functools
from typing import Final, NamedTuple

import numpy as np

from vstore.clustering.points import Assign, Labelling, consider, distinct, start_point
from vstore.codes.centres import middle
from vstore.codes.lists import BLOCK
from vstore.codes.screen import (
    Probe,
    Screen,
    aim,
    bounds_at,
    encode,
    new_probes,
    nth_probe,
    offset_of,
    screen_of,
)
from vstore.codes.tiles import TILE_QUERIES, TILE_ROWS, tile_sums
from vstore.kernels.across import bits, lowest_bit, smallest
from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.lanes import Lanes, load, store
from vstore.kernels.pointers import Doubles, Floats
from vstore.kernels.rows import Rows, rows_for
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.structs import pin
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

# This many points share one pass over the centroids' codes.
_GROUP: Final = 32


class _Group(NamedTuple):
    first: int
    points: Floats
    probes: Probe
    least: Doubles
    limits: Floats  # what a bound must not pass


@routine
def _settle(task: Labelling, slot: int, group: _Group, n: int) -> None:
    """Measures the tile's centroids that are in reach, lowest bound first."""
    probe, point = nth_probe(group.probes, task.rows, n), group.points + n * task.rows.padded_dim
    while True:
        bounds = load(probe.work, TILE_ROWS)
        lowest = smallest(bounds)
        if not lowest < group.limits[n]:
            return
        lane = lowest_bit(bits(bounds == lowest))
        probe.work[lane] = np.inf
        if slot + lane != task.labels[group.first + n]:
            consider(task, group.first + n, point, slot + lane, group.least + n)
            group.limits[n] = group.least[n] - offset_of(probe)


@step
def _sift(task: Labelling, screen: Screen, slot: int, sums: Lanes, group: _Group, n: int) -> None:
    probe = nth_probe(group.probes, task.rows, n)
    bounds = bounds_at(screen, slot, sums, probe)
    if bits(bounds < group.limits[n]):
        store(probe.work, bounds)
        _settle(task, slot, group, n)


@kernel
def _assign(space: Rows, screen: Screen, task: Labelling, start: int, stop: int) -> None:
    scratch = open_scratch()
    dim = space.padded_dim
    points, probes = reserve(scratch, np.float32, _GROUP * dim), new_probes(scratch, space, _GROUP)
    least, limits = reserve(scratch, np.float64, _GROUP), reserve(scratch, np.float32, _GROUP)
    for first in range(start, stop, _GROUP):
        group, members = _Group(first, points, probes, least, limits), min(_GROUP, stop - first)
        for n in range(members):
            probe = nth_probe(probes, space, n)
            start_point(task, first + n, points + n * dim, least + n)
            aim(space, points + n * dim, screen.centres, probe)
            limits[n] = least[n] - offset_of(probe)
        for n in range(members, _GROUP):
            limits[n] = -np.inf
        for slot in range(0, screen.starts[1] * BLOCK, TILE_ROWS):
            for n in range(0, members, TILE_QUERIES):
                a, b, c, d = tile_sums(screen, slot, nth_probe(probes, space, n), dim)
                _sift(task, screen, slot, a, group, n)
                _sift(task, screen, slot, b, group, n + 1)
                _sift(task, screen, slot, c, group, n + 2)
                _sift(task, screen, slot, d, group, n + 3)
    close_scratch(scratch)


def assign_exactly(centroids: Array) -> Assign:
    space = rows_for(Vectors.of(centroids, "euclidean"))
    screen = screen_of(encode(space, distinct(centroids), middle(centroids), Workers()))
    return functools.partial(_assign.unchecked, pin(space), pin(screen))
