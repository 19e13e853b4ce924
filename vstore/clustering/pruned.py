"""SuperKMeans's assignment: a product over the first dimensions, then ADSampling on the others.

After a random rotation, m of the d dimensions hold about m / d of any squared distance. A centroid
is dropped once its partial distance passes  best * (m / d) * (1 + tolerance / sqrt(m))^2.

The rotated centroids lie as in PDX. The front is dimension-major within blocks of centroids, as
floats or as a screen's 8-bit codes, and the rest is in strips that a survivor reads whole.

    front   (blocks, front_dim + 1, BLOCK) float32   -2 c, then |c|^2
    rest    (strips, k, _STRIP) float32
"""

import math
from typing import Final, NamedTuple

import numpy as np

from vstore.clustering.exact import assign_exactly
from vstore.clustering.points import (
    UNLABELLED,
    Assign,
    Labelling,
    consider,
    distinct,
    start_point,
)
from vstore.codes.centres import middle
from vstore.codes.cutoff import EVERYTHING, collect, least_place
from vstore.codes.lists import BLOCK, PADDING
from vstore.codes.rotation import Rotation, random_signs, rotate, rotate_rows, rotation_of
from vstore.codes.scalar import inner_product, square_gap, subtract
from vstore.codes.screen import (
    Probe,
    Screen,
    aim,
    bounds_at,
    encode,
    narrow,
    new_probes,
    nth_probe,
    offset_of,
    screen_of,
)
from vstore.codes.tiles import TILE_QUERIES, TILE_ROWS, tile_sums
from vstore.kernels.compiler import kernel, routine, single
from vstore.kernels.lanes import load, multiply_add, splat, store
from vstore.kernels.pointers import Doubles, Floats, Ints, cast
from vstore.kernels.rows import WIDTH, Rows, prefetch_bytes, round_up, rows_for
from vstore.kernels.scratch import aligned_copy, close_scratch, open_scratch, reserve
from vstore.kernels.structs import Pinned, pin
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

# Below these, a full product of the same kind is as fast.
_FEWEST_DIMS, _FEWEST_CODED_DIMS, _FEWEST_CENTROIDS = 128, 512, 256
_ROUNDS: Final = 2
_STRIP: Final = 64
_GROUP: Final = 16
_LOOKAHEAD: Final = 8
# The front starts at this share of the dimensions, and follows the share of survivors.
_FIRST_SHARE, _LEAST_FRONT = 1 / 8, 32
_MANY_SURVIVORS, _GROWTH = 0.05, 1.4
_FEW_SURVIVORS, _SHRINKAGE = 0.03, 0.8
# More than the relative error of a partial distance in product form.
_ROUNDING: Final = 2e-6
_CODE_DOUBT: Final = 2


class _Centroids(NamedTuple):
    origin: Floats
    rotation: Rotation
    space: Rows  # the fronts as rows
    screen: Screen
    front: Floats
    coded: bool  # whether the screen stands for the front
    rest: Floats
    strips: int
    shares: Floats  # of the best distance: what passes after the front, and after each strip


class _Group(NamedTuple):
    points: Floats
    turned: Floats
    stride: int  # of `turned`
    probes: Probe
    least: Doubles
    offsets: Floats  # what each point's partial distances leave out
    partials: Floats
    slots: int  # of `partials`, for each point
    places: Ints


@routine
def _multiply_codes(centroids: _Centroids, group: _Group, members: int) -> None:
    space, screen = centroids.space, centroids.screen
    for n in range(members):
        probe = nth_probe(group.probes, space, n)
        aim(space, group.turned + n * group.stride, screen.centres, probe)
        narrow(probe, _CODE_DOUBT / math.sqrt(space.dim))
        group.offsets[n] = offset_of(probe)
    for slot in range(0, group.slots, TILE_ROWS):
        for n in range(0, members, TILE_QUERIES):
            a, b, c, d = tile_sums(screen, slot, nth_probe(group.probes, space, n), space.dim)
            probes, out, apart = group.probes, group.partials + n * group.slots + slot, group.slots
            store(out, bounds_at(screen, slot, a, nth_probe(probes, space, n)))
            store(out + apart, bounds_at(screen, slot, b, nth_probe(probes, space, n + 1)))
            store(out + 2 * apart, bounds_at(screen, slot, c, nth_probe(probes, space, n + 2)))
            store(out + 3 * apart, bounds_at(screen, slot, d, nth_probe(probes, space, n + 3)))


@routine
def _multiply_floats(centroids: _Centroids, group: _Group, members: int) -> None:
    dim, stride, apart = centroids.space.dim, group.stride, group.slots
    for n in range(members):
        turned = group.turned + n * stride
        group.offsets[n] = inner_product(turned, turned, dim) * (1 - _ROUNDING)
    for slot in range(0, group.slots, TILE_ROWS):
        block = centroids.front + slot // BLOCK * (dim + 1) * BLOCK + slot % BLOCK
        for n in range(0, members, TILE_QUERIES):
            turned, out = group.turned + n * stride, group.partials + n * apart + slot
            a = b = c = d = load(block + dim * BLOCK, TILE_ROWS)
            for at in range(dim):
                values = load(block + at * BLOCK, TILE_ROWS)
                a = multiply_add(values, turned[at], a)
                b = multiply_add(values, turned[at + stride], b)
                c = multiply_add(values, turned[at + 2 * stride], c)
                d = multiply_add(values, turned[at + 3 * stride], d)
            store(out, a)
            store(out + apart, b)
            store(out + 2 * apart, c)
            store(out + 3 * apart, d)


@routine
def _prune(task: Labelling, position: int, centroids: _Centroids, group: _Group, n: int) -> int:
    """Labels one point, and returns how many centroids the front left standing."""
    point, least = group.points + n * task.rows.padded_dim, group.least + n
    partials, places, k = group.partials + n * group.slots, group.places, centroids.space.all_rows
    if task.labels[position] == UNLABELLED:
        consider(task, position, point, least_place(partials, group.slots), least)
    best, offset = single(least[0]), group.offsets[n]
    ceiling = min(best * centroids.shares[0] - offset, single(EVERYTHING))
    count = survivors = collect(partials, group.slots, -np.inf, ceiling, places)
    for strip in range(centroids.strips):
        values = group.turned + n * group.stride + centroids.space.dim + strip * _STRIP
        rest, ceiling = (
            centroids.rest + strip * k * _STRIP,
            best * centroids.shares[strip + 1] - offset,
        )
        kept = 0
        for i in range(count):
            upcoming = rest + places[min(i + _LOOKAHEAD, count - 1)] * _STRIP
            prefetch_bytes(cast(upcoming, np.uint8), 4 * _STRIP)
            number = places[kept] = places[i]
            partials[number] += square_gap(values, rest + number * _STRIP, _STRIP)
            kept += (partials[number] <= ceiling) & (number != task.labels[position])
        count = kept
    for i in range(count):
        if partials[places[i]] + offset <= least[0] * centroids.shares[centroids.strips]:
            consider(task, position, point, places[i], least)
    return survivors


@kernel
def _assign(centroids: _Centroids, task: Labelling, start: int, stop: int) -> int:
    scratch = open_scratch()
    dim, slots = task.rows.padded_dim, centroids.screen.starts[1] * BLOCK
    stride = centroids.space.dim + centroids.strips * _STRIP
    group = _Group(
        reserve(scratch, np.float32, _GROUP * dim),
        reserve(scratch, np.float32, _GROUP * stride),
        stride,
        new_probes(scratch, centroids.space, _GROUP),
        reserve(scratch, np.float64, _GROUP),
        reserve(scratch, np.float32, _GROUP),
        reserve(scratch, np.float32, _GROUP * slots),
        slots,
        reserve(scratch, np.int32, slots),
    )
    spare, survivors = reserve(scratch, np.float32, stride), 0
    for at in range(0, _GROUP * stride, WIDTH):
        store(group.turned + at, splat(0, np.float32, WIDTH))
    for first in range(start, stop, _GROUP):
        members = min(_GROUP, stop - first)
        for n in range(members):
            start_point(task, first + n, group.points + n * dim, group.least + n)
            subtract(group.points + n * dim, centroids.origin, dim, group.turned + n * stride)
            rotate(centroids.rotation, group.turned + n * stride, dim, spare)
        if centroids.coded:
            _multiply_codes(centroids, group, members)
        else:
            _multiply_floats(centroids, group, members)
        for n in range(members):
            survivors += _prune(task, first + n, centroids, group, n)
    close_scratch(scratch)
    return survivors


def _float_front(fronts: Array, labels: Array) -> Array:
    table = np.zeros((len(labels), fronts.shape[1] + 1), np.float32)
    table[: len(fronts), :-1] = -2 * fronts
    table[: len(fronts), -1] = np.einsum("ij,ij->i", fronts, fronts) * (1 - _ROUNDING)
    table[labels == PADDING, -1] = np.inf
    return aligned_copy(table.reshape(-1, BLOCK, table.shape[1]).swapaxes(1, 2))


class PrunedAssigner:
    """Serves one run of the loop, over which it fits the length of the front."""

    def __init__(self, dim: int, tolerance: float, coded: bool, rng: np.random.Generator) -> None:
        self._rotation = rotation_of(random_signs(dim, _ROUNDS, rng))
        self._tolerance, self._coded = tolerance, coded
        self._front = self._rotation.dim * _FIRST_SHARE
        # For each slice of the last pass, its survivors and its pairs.
        self._counts: list[tuple[int, int]] = []

    def __call__(self, centroids: Array) -> Assign:
        k, dim = centroids.shape
        if dim < (_FEWEST_CODED_DIMS if self._coded else _FEWEST_DIMS) or k < _FEWEST_CENTROIDS:
            return assign_exactly(centroids)
        laid_out = pin(self._lay_out(centroids, self._next_front()))

        def assign(task: Pinned, start: int, stop: int) -> None:
            survivors = _assign.unchecked(laid_out, task, start, stop)
            self._counts.append((survivors, k * (stop - start)))

        return assign

    def _next_front(self) -> int:
        if self._counts:
            survivors, pairs = map(sum, zip(*self._counts, strict=True))
            if survivors > _MANY_SURVIVORS * pairs:
                self._front *= _GROWTH
            elif survivors < _FEW_SURVIVORS * pairs:
                self._front *= _SHRINKAGE
            self._counts = []
        self._front = min(max(self._front, _LEAST_FRONT), self._rotation.dim / 2)
        return round_up(round(self._front), WIDTH)

    def _lay_out(self, centroids: Array, front_dim: int) -> _Centroids:
        origin, lists, dim = middle(centroids), distinct(centroids), self._rotation.dim
        strips = -(-(dim - front_dim) // _STRIP)
        turned = rotate_rows(self._rotation, centroids - origin, front_dim + strips * _STRIP)
        fronts = np.ascontiguousarray(turned[:, :front_dim])
        space = rows_for(Vectors.of(fronts, "euclidean"))
        seen = np.minimum(front_dim + _STRIP * np.arange(strips + 1), dim)
        return _Centroids(
            origin,
            self._rotation,
            space,
            screen_of(encode(space, lists, np.zeros(front_dim, np.float32), Workers())),
            fronts if self._coded else _float_front(fronts, lists.labels),
            self._coded,
            aligned_copy(turned[:, front_dim:].reshape(len(turned), strips, _STRIP).swapaxes(0, 1)),
            strips,
            (seen / dim * (1 + self._tolerance / np.sqrt(seen)) ** 2).astype(np.float32),
        )
