"""`ivf_pq` on a device: a block tabulates its query, and each thread scores four rows' codes.

The arrays and the estimates are those of `codes.product` and `codes.residuals`.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.codes.product import product_of
from vstore.codes.residuals import ERROR_MASK, ERROR_UNIT, FACTORS_PER_BLOCK
from vstore.gpu import rescoring
from vstore.gpu.device import MOST_SHARED_BYTES, Held, upload
from vstore.gpu.language import (
    Bytes,
    Floats,
    Ints,
    Longs,
    cu,
    float32,
    int64,
    kernel,
    step,
)
from vstore.gpu.lists import Partition
from vstore.gpu.pool import (
    PER_THREAD,
    Allowed,
    Pool,
    end_round,
    is_allowed,
    make_key,
    offer,
    open_pool,
    own_start,
    pool_bytes,
    row_of,
    score_of,
    write_keys,
)
from vstore.gpu.rescoring import RANKING, WHOLE_BOUNDS, Batch, splits_for
from vstore.gpu.space import Space
from vstore.indexes.data import IndexData
from vstore.kernels.instructions import TABLE_ENTRIES
from vstore.kernels.rows import DOT
from vstore.kernels.topk import NO_KEY, NO_ROW
from vstore.vectors import Array, Vectors

# How many deviations a bound allows for. It grows with the probes, so more effort always helps.
_DOUBT, _DOUBT_AT_ALL_LISTS = 1.5, 3.5
# The first shortlist has this many rows for each hit, and so many more.
_ROWS_PER_HIT, _SPARE_ROWS = 8, 48
_WORDS_PER_LINE: Final = BLOCK // PER_THREAD
_ERROR_UNIT: Final = float32(ERROR_UNIT)


class Coded(NamedTuple):
    # Four rows' bytes to a word.
    words: Ints
    factors: Floats
    labels: Ints
    starts: Longs
    depth: int
    codebook: Floats
    # Packed codes may have a last part of no dimensions.
    cuts: Longs
    parts: int
    width: int
    centres: Floats
    origin: Floats
    anchored: Bytes
    padded_dim: int
    by_product: int


class Tables(NamedTuple):
    """Where a block keeps its table: in shared memory at `offset`, or else in `spilled`."""

    spilled: Floats
    offset: int


@step
def _tabulate(coded: Coded, working: Floats, number: int, table: Floats, start: int) -> None:
    """The query's products with each entry, seen from a list's centre or, for -1, the origin."""
    own = cu.block() * coded.padded_dim
    for entry in range(cu.thread(), coded.parts * coded.width, cu.threads()):
        part, total = entry // coded.width, float32(0)
        for at in range(coded.cuts[part], coded.cuts[part + 1]):
            base = coded.origin[at] if number < 0 else coded.centres[number * coded.padded_dim + at]
            total += (working[own + at] - base) * coded.codebook[(at - part) * coded.width + entry]
        table[start + entry] = total
    cu.barrier()


@step
def _look_up(coded: Coded, table: Floats, start: int, line: int, byte: int) -> float:
    if coded.width == TABLE_ENTRIES:
        first = start + 2 * TABLE_ENTRIES * line
        return table[first + (byte & 15)] + table[first + TABLE_ENTRIES + (byte >> 4)]
    # Any byte of a damaged code stays inside the table.
    return table[start + line * coded.width + min(byte, coded.width - 1)]


@step
def _offer_row(
    pool: Pool,
    limit: int,
    coded: Coded,
    allowed: Allowed,
    slot: int,
    product: float,
    score: float,
    reach: float,
) -> None:
    at = slot // BLOCK * FACTORS_PER_BLOCK + slot % BLOCK
    scale, row = coded.factors[at + BLOCK], int64(coded.labels[slot])
    error = float32(int64(np.float32(scale).view(np.int32)) & ERROR_MASK) * _ERROR_UNIT
    key = make_key(score + coded.factors[at] + scale * (product + error * reach), row & NO_ROW)
    if key < limit and is_allowed(allowed, row):
        offer(pool, key)


@kernel
def scan_codes(
    coded: Coded,
    working: Floats,
    tables: Tables,
    allowed: Allowed,
    probed: Longs,
    probes: int,
    doubt: float,
    size: int,
    kept: Longs,
) -> None:
    pool, limit, span = open_pool(size), int64(NO_KEY), PER_THREAD * cu.threads()
    table, start = tables.spilled, own_start(coded.parts * coded.width)
    if tables.offset:
        table, start = cu.shared(np.float32, tables.offset), 0
    squares, seen_from = float32(0), -2
    for at in range(cu.lane(), coded.padded_dim if coded.by_product else 0, cu.lanes()):
        value = working[cu.block() * coded.padded_dim + at]
        squares += value * value
    length = float32(math.sqrt(cu.team_sum(squares)))
    for i in range(cu.split(), probes, cu.splits()):
        key = probed[cu.block() * probes + i]
        number, distance = row_of(key), score_of(key)
        score = distance if coded.by_product else distance * distance
        reach = doubt * (length if coded.by_product else distance)
        origin = number if coded.anchored[number] else -1
        if origin != seen_from:
            _tabulate(coded, working, origin, table, start)
            seen_from = origin
        stop = coded.starts[number + 1] * BLOCK
        for first in range(coded.starts[number] * BLOCK, stop, span):
            slot = first + PER_THREAD * cu.thread()
            if slot < stop:
                words = slot // BLOCK * coded.depth * _WORDS_PER_LINE + slot % BLOCK // PER_THREAD
                a = b = c = d = float32(0)
                for line in range(coded.depth):
                    word = int64(coded.words[words + line * _WORDS_PER_LINE])
                    a += _look_up(coded, table, start, line, word & 255)
                    b += _look_up(coded, table, start, line, word >> 8 & 255)
                    c += _look_up(coded, table, start, line, word >> 16 & 255)
                    d += _look_up(coded, table, start, line, word >> 24 & 255)
                _offer_row(pool, limit, coded, allowed, slot, a, score, reach)
                _offer_row(pool, limit, coded, allowed, slot + 1, b, score, reach)
                _offer_row(pool, limit, coded, allowed, slot + 2, c, score, reach)
                _offer_row(pool, limit, coded, allowed, slot + 3, d, score, reach)
            limit = end_round(pool, limit, False)
    end_round(pool, limit, True)
    write_keys(pool, kept)


class ProductLists:
    def __init__(self, space: Space, vectors: Vectors, index: IndexData) -> None:
        device, arrays = space.device, index.arrays
        self._space, self._lists = space, Partition(device, index, vectors.metric)
        self._spread, self._rerank = index.facts["spread"], index.parameters["rerank"]
        product = product_of(arrays["codebook"], index.facts["parts"])
        parts = product.depth * (2 if product.width == TABLE_ENTRIES else 1)
        cuts = np.append(product.cuts, product.cuts[-1])
        copied = ("factors", "codebook", "centres", "origin", "anchored")
        self._coded = Coded(
            words=upload(device, arrays["codes"].view(np.int32)),
            labels=self._lists.labels,
            starts=self._lists.starts,
            depth=product.depth,
            cuts=upload(device, cuts),
            parts=parts,
            width=product.width,
            padded_dim=arrays["centres"].shape[1],
            by_product=space.metric == DOT,
            **{name: upload(device, arrays[name]) for name in copied},
        )

    def search(
        self, vectors: Vectors, allowed: Allowed, queries: Array, k: int, probes: int
    ) -> tuple[Array, Array]:
        device, lists = self._space.device, self._lists
        entries = self._coded.parts * self._coded.width
        doubt = _DOUBT + _DOUBT_AT_ALL_LISTS * probes / lists.count
        doubt *= 0 if self._rerank else self._spread

        def shortlister(batch: Batch, size: int) -> Held:
            working, shared = lists.working(batch.host), pool_bytes(size)
            probed, fits = lists.probed(working, probes), shared + 4 * entries <= MOST_SHARED_BYTES
            grid = len(probed), splits_for(len(probed), size, probes if fits else 1)
            spilled = device.empty((0 if fits else len(probed), entries), np.float32)
            tables, kept = Tables(spilled, shared * fits), device.empty((*grid, size), np.int64)
            scanned = self._coded, upload(device, working), tables, allowed, probed, probes
            device.launch(
                scan_codes, grid, shared + 4 * entries * fits, *scanned, doubt, size, kept
            )
            return kept

        size = max(self._rerank, k) if self._rerank else _ROWS_PER_HIT * k + _SPARE_ROWS
        meaning, each = RANKING if self._rerank else WHOLE_BOUNDS, max(4 * entries, 8 * probes)
        return rescoring.search(self._space, vectors, queries, k, shortlister, size, meaning, each)
