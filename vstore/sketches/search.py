"""Scans every row's sketch for the likeliest candidates, and re-scores those from their vectors.

blocks    (blocks, words, BLOCK) int32     as `sketches.blocks` describes
factors   (blocks, 2, BLOCK) float32       each row's bias and scale
labels    (blocks * BLOCK,) int32          each slot's row
"""

import math
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.codes.scalar import SMALLEST_SCALE, inner_product, quantise
from vstore.kernels.across import bits, lowest_bit
from vstore.kernels.compiler import kernel, routine, single, step
from vstore.kernels.distances import new_queries, nth_query, read_query, rescore
from vstore.kernels.finish import REFUSED, finish
from vstore.kernels.lanes import convert, load, multiply_add, store
from vstore.kernels.pointers import Bytes, Floats, Int8s, Ints, Longs, cast
from vstore.kernels.rows import DOT, WIDTH, Rows, is_allowed, prefetch_bytes
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.topk import NO_KEY, clear_heap, make_key, offer, score_of
from vstore.sketches.blocks import by_field, differing_bits, level_products
from vstore.sketches.levels import Coder, middle_level, pack, to_levels
from vstore.sketches.planes import new_batch, project

# This many queries share each pass over the sketches.
_CREW: Final = 8
# The range that holds 95% of normal values, in standard deviations.
_RANGE: Final = 3.92
_WEIGHT, _BASE, _TERMS = range(3)


class Sketches(NamedTuple):
    coder: Coder
    blocks: Ints
    factors: Floats
    labels: Ints
    block_count: int
    symmetric: bool
    covered: int


@step
def _by_hamming(index: Sketches) -> bool:
    return index.symmetric and index.coder.width == 1


@routine
def _aim(
    index: Sketches, metric: int, values: Floats, spare: Bytes, target: Int8s, terms: Floats
) -> None:
    """Codes a query's values. A row's score is bias + scale * weight * (its sum + base)."""
    coder, nbits, room = index.coder, index.coder.planes.nbits, index.coder.planes.room
    weight, middle = np.float32(-1 if metric == DOT else -2), middle_level(coder.width)
    if index.symmetric:
        step = coder.step
        if metric == DOT:
            # The query's length says nothing about its hits, so it gets a range of its own.
            spread = math.sqrt(inner_product(values, values, room) / nbits)
            step = single(max(_RANGE * spread / (1 << coder.width), SMALLEST_SCALE))
        weight *= to_levels(coder, values, step, spare)[1]
        for at in range(nbits):
            values[at] = np.float32(spare[at]) - middle
    if _by_hamming(index):
        pack(coder, spare)
        for at in range(coder.size):
            cast(target, np.uint8)[at] = spare[at]
        terms[_WEIGHT], terms[_BASE] = -weight / 2, -nbits / 2
        return
    coded = quantise(values, room, cast(spare, np.int8))
    by_field(cast(spare, np.int8), coder.size, coder.width, target)
    terms[_WEIGHT], terms[_BASE] = weight * coded.scale, -middle * coded.code_sum


@routine
def _admit(rows: Rows, labels: Ints, scores: Floats, mask: int, heap: Longs, size: int) -> None:
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        key = make_key(scores[lane], labels[lane] & 2**31 - 1)
        if key < heap[0] and is_allowed(rows, labels[lane]):
            offer(heap, size, key)


@routine
def _scan(
    rows: Rows, index: Sketches, targets: Int8s, terms: Floats, crew: int, heaps: Longs, size: int
) -> None:
    coder, words = index.coder, index.coder.size // 4
    scores = terms + _CREW * _TERMS
    for number in range(index.block_count):
        block, factors = index.blocks + number * words * BLOCK, index.factors + number * 2 * BLOCK
        prefetch_bytes(cast(block + words * BLOCK, np.uint8), coder.size * BLOCK)
        for n in range(crew):
            target, own, heap = (
                targets + n * coder.planes.room,
                terms + n * _TERMS,
                heaps + n * size,
            )
            if _by_hamming(index):
                sums = differing_bits(block, words, cast(target, np.int32))
            else:
                sums = level_products(block, words, coder.width, target)
            products = (convert(sums, np.float32) + own[_BASE]) * load(factors + BLOCK, BLOCK)
            estimates = multiply_add(products, own[_WEIGHT], load(factors, BLOCK))
            mask = bits(estimates < score_of(heap[0]))
            if mask:
                store(scores, estimates)
                _admit(rows, index.labels + number * BLOCK, scores, mask, heap, size)


@kernel
def search(
    rows: Rows, index: Sketches, queries: Floats, count: int, k: int, effort: int, found: Longs
) -> int:
    scratch = open_scratch()
    planes, most, size = index.coder.planes, min(count, _CREW), max(effort, 1)
    crew_queries, batch = new_queries(scratch, rows, most), new_batch(scratch, planes, most)
    targets = reserve(scratch, np.int8, most * planes.room)
    spare = reserve(scratch, np.uint8, planes.room + BLOCK)
    terms = reserve(scratch, np.float32, _CREW * _TERMS + BLOCK)
    heaps, best = reserve(scratch, np.int64, most * size), reserve(scratch, np.int64, k)
    outcome = 0
    for first in range(0, count, _CREW):
        crew = min(_CREW, count - first)
        for n in range(crew):
            source = queries + (first + n) * rows.dim
            if not read_query(source, rows.dim, rows.metric, nth_query(crew_queries, rows, n)):
                outcome = REFUSED
        if outcome == REFUSED:
            break
        for at in range(0, crew * rows.padded_dim, WIDTH):
            store(batch.vectors + at, load(crew_queries.working + at, WIDTH))
        project(planes, batch, crew, rows.metric != DOT)
        for n in range(crew):
            values, target = batch.values + n * planes.room, targets + n * planes.room
            _aim(index, rows.metric, values, spare, target, terms + n * _TERMS)
        clear_heap(heaps, crew * size)
        _scan(rows, index, targets, terms, crew, heaps, size)
        for n in range(crew):
            query, heap, held = nth_query(crew_queries, rows, n), heaps + n * size, 0
            for i in range(size):
                heap[held] = heap[i]
                held += heap[i] != NO_KEY
            clear_heap(best, k)
            rescore(rows, query, heap, held, best, k)
            outcome |= finish(rows, query, index.covered, best, k, found + 2 * k * (first + n))
    close_scratch(scratch)
    return outcome
