"""Exact search: tiles of a float16 matrix product, sifted into shortlists as they are made.

Where no shortlist is long enough, for a large k or for rows that codes cannot tell apart, every
row is measured instead.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from vstore.gpu import rescoring
from vstore.gpu.codes import LOAD, Codes, Weights, lower_bound
from vstore.gpu.device import Device, Held, upload
from vstore.gpu.language import Floats, Ints, Longs, cu, int64, kernel, step
from vstore.gpu.pool import (
    MOST_KEPT,
    PER_THREAD,
    Allowed,
    Pool,
    end_round,
    is_allowed,
    make_key,
    offer,
    offer_keys,
    open_pool,
    own_start,
    pool_bytes,
    score_of,
    write_keys,
)
from vstore.gpu.rescoring import SURE, Batch, splits_for, usual_size
from vstore.gpu.space import FULL_GRID, Space
from vstore.kernels.rows import round_up
from vstore.kernels.topk import NO_KEY
from vstore.metrics import Metric
from vstore.vectors import Array, Vectors

# A block sifts at least this many products of a tile, or measures this many rows.
_SIFTED_ROWS, _MEASURED_ROWS = 4096, 64
# cuBLAS counts a matrix's values in 32 bits.
_MOST_VALUES: Final = 2**30
# Fewer than one row in this many are quicker to code again than to find among all the codes.
_SPARSE: Final = 8


@dataclass(frozen=True)
class Among:
    """The rows that a search may return."""

    count: int
    # Gives them, ascending.
    numbers: Callable[[], Array]
    # Gives a bitmap of all the others.
    excluded: Callable[[], Array | None]

    @classmethod
    def all_of(cls, count: int) -> "Among":
        return cls(count, lambda: np.arange(count), lambda: None)


class Run(NamedTuple):
    """Some codes, and which rows they stand for: those listed, or else those from `first` on."""

    lengths: Floats
    labels: Ints
    is_listed: int
    first: int
    size: int


@step
def _sift_one(pool: Pool, limit: int, run: Run, allowed: Allowed, at: int, bound: float) -> None:
    if at < run.size:
        row = int64(run.labels[at]) if run.is_listed else run.first + at
        key = make_key(bound, row)
        if key < limit and is_allowed(allowed, row):
            offer(pool, key)


@kernel
def sift(
    products: Floats,
    stride: int,
    run: Run,
    query_lengths: Floats,
    weights: Weights,
    allowed: Allowed,
    resumes: int,
    size: int,
    kept: Longs,
) -> None:
    """Brings the shortlists in `kept` up to date with a tile of products."""
    pool, limit, own = open_pool(size), int64(NO_KEY), query_lengths[cu.block()]
    if resumes:
        offer_keys(pool, limit, kept, own_start(size), own_start(size) + size)
        limit = kept[own_start(size) + size - 1]
    span = PER_THREAD * cu.threads()
    for first in range(cu.split() * span, run.size, cu.splits() * span):
        at = first + PER_THREAD * cu.thread()
        if at < run.size:
            found, lengths = cu.four(products, cu.block() * stride + at), cu.four(run.lengths, at)
            a = lower_bound(weights, lengths[0], own, found[0])
            b = lower_bound(weights, lengths[1], own, found[1])
            c = lower_bound(weights, lengths[2], own, found[2])
            d = lower_bound(weights, lengths[3], own, found[3])
            worst = score_of(limit)
            if (a <= worst) | (b <= worst) | (c <= worst) | (d <= worst):
                _sift_one(pool, limit, run, allowed, at, a)
                _sift_one(pool, limit, run, allowed, at + 1, b)
                _sift_one(pool, limit, run, allowed, at + 2, c)
                _sift_one(pool, limit, run, allowed, at + 3, d)
        limit = end_round(pool, limit, False)
    end_round(pool, limit, True)
    write_keys(pool, kept)


# Codes, how many, and their rows unless they are the first so many.
Coded = tuple[Codes, int, Held | None]


def shortlists(
    space: Space, batch: Batch, size: int, coded: Iterable[Coded], count: int, allowed: Allowed
) -> Held:
    """The `size` smallest bounds among `count` codes, for each query and split."""
    device, queries = space.device, len(batch.host)
    most = min(device.workspace // (4 * queries), _MOST_VALUES // space.padded_dim)
    tile = min(max(most // LOAD, 1) * LOAD, round_up(count, LOAD))
    splits = splits_for(queries, size, tile // _SIFTED_ROWS)
    products = device.empty((queries, tile), np.float32)
    kept, resumes = device.empty((queries, splits, size), np.int64), False
    for codes, rows, labels in coded:
        for start in range(0, rows, tile):
            stop = min(start + tile, rows)
            device.multiply(batch.codes.directions, codes.directions[start:stop], products)
            listing = space.listing(None) if labels is None else (labels[start:], 1)
            run = Run(codes.lengths[start:], *listing, start, stop - start)
            sifted = products, tile, run, batch.codes.lengths, space.weights, allowed
            device.launch(sift, (queries, splits), pool_bytes(size), *sifted, resumes, size, kept)
            resumes = True
    return kept


def _coded_anew(space: Space, vectors: Vectors, numbers: Array) -> Iterator[Coded]:
    for start in range(0, len(numbers), space.chunk):
        some = numbers[start : start + space.chunk]
        yield space.encode(*space.gather(vectors, some)), len(some), space.listing(some)[0]


def _measure_all(space: Space, vectors: Vectors, numbers: Array, queries: Array, k: int) -> Array:
    device = space.device
    best, chunk = np.empty((len(queries), 0), np.int64), min(space.chunk, len(numbers))
    # A sort takes a few times the memory of its keys.
    span = max(device.workspace // max(32 * chunk, 4 * space.dim), 1)
    for first in range(0, len(numbers), chunk):
        some, parts = numbers[first : first + chunk], []
        matrix, places = space.gather(vectors, some)
        rows = space.as_stored(matrix), space.listing(some)[0], places is None, len(some)
        for start in range(0, len(queries), span):
            values = upload(device, queries[start : start + span])
            keys = device.empty((len(values), len(some)), np.int64)
            splits = max(min(FULL_GRID // len(values), len(some) // _MEASURED_ROWS), 1)
            device.launch(rescoring.measure, (len(values), splits), 0, *rows, values, keys)
            keys.sort(axis=1)
            parts.append(device.read(keys[:, :k]))
        best = np.sort(np.hstack([best, np.concatenate(parts)]), kind="stable")[:, :k]
    return best


def nearest(space: Space, vectors: Vectors, among: Among, queries: Array, k: int) -> Array:
    """The keys of each query's k nearest rows, of which there are that many."""
    if k + usual_size(0) > MOST_KEPT:
        return _measure_all(space, vectors, among.numbers(), queries, k)
    codes = space.codes(vectors) if among.count * _SPARSE >= len(vectors) else None
    allowed = space.allowed(len(vectors), among.excluded() if codes else None)

    def shortlister(batch: Batch, size: int) -> Held:
        if codes:
            whole = [(codes, len(vectors), None)]
            return shortlists(space, batch, size, whole, len(vectors), allowed)
        coded = _coded_anew(space, vectors, among.numbers())
        return shortlists(space, batch, size, coded, min(among.count, space.chunk), allowed)

    keys, verdicts = rescoring.search(space, vectors, queries, k, shortlister, usual_size(k))
    if len(unsure := np.flatnonzero(verdicts != SURE)):
        keys[unsure] = _measure_all(space, vectors, among.numbers(), queries[unsure], k)
    return keys


class Fixed:
    """A matrix of float32 to search exactly, such as a clustering's centres."""

    def __init__(self, device: Device, matrix: Array, metric: Metric = "euclidean") -> None:
        self._vectors = Vectors.of(matrix, metric)
        self._space = Space(device, self._vectors)

    def nearest(self, queries: Array, k: int) -> Array:
        return nearest(self._space, self._vectors, Among.all_of(len(self._vectors)), queries, k)
