"""One code a graph node, in whole cache lines, to be scored in any order.

With 4 or 8 bits a dimension, a code is `span` bytes and then two float32:

    | byte j: dimension j, and with 4 bits dimension span + j above it | square | scale |

The vector is about scale * (level - middle level). As in RaBitQ, the scale makes the estimated
product unbiased, and exact along the vector itself. Where axes were cut off, the square also
counts some of what lay along them. With 32 bits a code is the float32 vector, for data whose
neighbours are too close together for bytes to tell apart.

Codes of 1 bit are only built on. Their squared distance is that between their lengths, plus both
scales times the number of bits in which they differ.
"""

import math
from typing import Any, Final, NamedTuple

import numpy as np

from vstore.codes.projection import Projected
from vstore.codes.scalar import (
    SMALLEST_SCALE,
    quantise,
)
from vstore.kernels.across import count_bits, evens, four_totals, lane_numbers, odds, total
from vstore.kernels.compiler import routine, single, step
from vstore.kernels.cpu import CACHE_LINE, REGISTER_BYTES
from vstore.kernels.instructions import CODE_OFFSET, DOT_EXCESS, dot_codes, dot_nibbles, dot_small
from vstore.kernels.lanes import (
    Lanes,
    convert,
    load,
    multiply_add,
    reinterpret,
    select,
    splat,
    store,
)
from vstore.kernels.pointers import Bytes, Floats, Int8s, Ints, Longs, cast, prefetch
from vstore.kernels.population import ones_in
from vstore.kernels.rows import WIDTH, round_up
from vstore.kernels.scratch import Scratch, reserve
from vstore.vectors import Array

FLOAT_BITS: Final = 32
HEADER_BYTES: Final = 8
# Nodes are scored four at a time and finished this many at a time.
GROUP: Final = 32
_TOP_NIBBLE: Final = 15
_CREW: Final = 4
_REGISTER_SUMS: Final = REGISTER_BYTES // 4
_WORDS_PER_LINE: Final = CACHE_LINE // 8


class Codes(NamedTuple):
    data: Bytes
    size: int  # bytes a node
    bits: int
    # Whether scores are negated inner products, and not squared distances.
    by_product: bool


def code_size(dims: int, bits: int) -> int:
    header = 0 if bits == FLOAT_BITS else HEADER_BYTES
    return round_up(-(-dims * bits // 8) + header, CACHE_LINE)


def code_dims(size: int, bits: int) -> int:
    return (size - (0 if bits == FLOAT_BITS else HEADER_BYTES)) * 8 // bits


def headers_of(data: Array) -> Array:
    """A view of each code's square and scale."""
    return data[:, -HEADER_BYTES:].view(np.float32)


class Target(NamedTuple):
    """The vector that nodes are scored against, with room for the scoring."""

    values: Int8s  # laid out like each bit field of a code in turn; or float32
    terms: Floats  # its square, the weight of a coded product, and that of a node's square
    first_sum: Ints
    sums: Ints
    headers: Longs


@step
def new_target(scratch: Scratch, codes: Codes, most_nodes: int) -> Target:
    room, terms = most_nodes + GROUP, reserve(scratch, np.float32, 3)
    terms[2] = 1
    return Target(
        reserve(scratch, np.int8, 2 * codes.size),
        terms,
        reserve(scratch, np.int32, 1),
        reserve(scratch, np.int32, room),
        reserve(scratch, np.int64, room),
    )


@step
def count_squares(target: Target, counted: bool) -> None:
    """Without their squares, nodes of 4 or 8 bits are ranked by product with the target."""
    target.terms[2] = counted


@step
def copy_lines(source: Any, destination: Any, size: int) -> None:
    """Copies whole cache lines between pointers of any type."""
    for at in range(0, size, CACHE_LINE):
        store(cast(destination, np.uint8) + at, load(cast(source, np.uint8) + at, CACHE_LINE))


@step
def unbiased_scale(
    vector: Floats, levels: Int8s, count: int, middle: float, square: float
) -> float:
    products = splat(0, np.float32, WIDTH)
    for at in range(0, count, WIDTH):
        centred = convert(load(levels + at, WIDTH), np.float32) - middle
        products = multiply_add(centred, load(vector + at, WIDTH), products)
    return square / max(total(products), single(SMALLEST_SCALE))


@step
def padded_dims(codes: Codes) -> int:
    return ((codes.size - HEADER_BYTES) * 8 // codes.bits + WIDTH - 1) // WIDTH * WIDTH


@routine
def aim_at_vector(codes: Codes, vector: Projected, target: Target) -> None:
    if codes.bits == FLOAT_BITS:
        copy_lines(vector.values, target.values, codes.size)
        return
    dims, span = padded_dims(codes), codes.size - HEADER_BYTES
    coded = quantise(vector.values, dims, vector.codes)
    for field in range(8 // codes.bits):
        values = target.values + field * codes.size
        copy_lines(vector.codes + field * span, values, codes.size)
        cast(values + span, np.int64)[0] = 0
    scale = unbiased_scale(vector.values, vector.codes, dims, 0, coded.square)
    target.terms[0] = 0 if codes.by_product else coded.square
    target.terms[1] = -scale if codes.by_product else -2 * scale
    excess = DOT_EXCESS if codes.bits == 8 else ((1 << codes.bits) - 1) / 2
    target.first_sum[0] = -excess * coded.code_sum


@routine
def aim_at_node(codes: Codes, node: int, target: Target) -> None:
    """For building, which measures squared distances between codes."""
    code = codes.data + node * codes.size
    if codes.bits == FLOAT_BITS or codes.bits == 1:
        copy_lines(code, target.values, codes.size)
        return
    span = codes.size - HEADER_BYTES
    sums, ones = splat(0, np.int32, WIDTH), splat(1, np.uint8, CACHE_LINE)
    for field in range(8 // codes.bits):
        for at in range(0, codes.size, CACHE_LINE):
            line = load(code + at, CACHE_LINE)
            if codes.bits == 8:
                line = line ^ CODE_OFFSET
            else:
                # Doubled, because the middle lies between two levels.
                line = ((line >> 4 * field & _TOP_NIBBLE) << 1) - _TOP_NIBBLE
            in_span = convert(lane_numbers(_WORDS_PER_LINE), np.int64) < (span - at) >> 3
            levels = reinterpret(select(in_span, reinterpret(line, np.int64), 0), np.int8)
            store(target.values + field * codes.size + at, levels)
            sums = dot_small(sums, ones, levels)
    header = cast(code + span, np.float32)
    target.terms[0] = header[0]
    target.terms[1] = -2 * header[1] if codes.bits == 8 else -header[1]
    target.first_sum[0] = -(DOT_EXCESS if codes.bits == 8 else _TOP_NIBBLE / 2) * total(sums)


@step
def _add_piece(sums: Lanes, piece: Bytes, target: Int8s, size: int, bits: int) -> Lanes:
    packed, values = load(piece, REGISTER_BYTES), load(target, REGISTER_BYTES)
    if bits == 8:
        return dot_codes(sums, packed, values)
    return dot_nibbles(sums, packed, values, load(target + size, REGISTER_BYTES))


@step
def _prefetch_crew(codes: Codes, nodes: Ints, at: int) -> None:
    prefetch(codes.data + (nodes[0] * codes.size + at))
    prefetch(codes.data + (nodes[1] * codes.size + at))
    prefetch(codes.data + (nodes[2] * codes.size + at))
    prefetch(codes.data + (nodes[3] * codes.size + at))


@step
def _sum_products(codes: Codes, bits: int, target: Target, nodes: Ints, count: int) -> None:
    size, span = codes.size, codes.size - HEADER_BYTES
    i = 0
    while i < count:
        w, x = codes.data + nodes[i] * size, codes.data + nodes[i + 1] * size
        y, z = codes.data + nodes[i + 2] * size, codes.data + nodes[i + 3] * size
        a = b = c = d = splat(0, np.int32, _REGISTER_SUMS)
        at = 0
        while True:
            a = _add_piece(a, w + at, target.values + at, size, bits)
            b = _add_piece(b, x + at, target.values + at, size, bits)
            c = _add_piece(c, y + at, target.values + at, size, bits)
            d = _add_piece(d, z + at, target.values + at, size, bits)
            # The walk asked for these lines already, but Zen 3 seems to drop much of a long burst.
            if size > 2 * CACHE_LINE:
                _prefetch_crew(codes, nodes + (i + 2 * _CREW), at)
            at += REGISTER_BYTES
            if at == size:
                break
        store(target.sums + i, four_totals(a, b, c, d))
        target.headers[i] = cast(w + span, np.int64)[0]
        target.headers[i + 1] = cast(x + span, np.int64)[0]
        target.headers[i + 2] = cast(y + span, np.int64)[0]
        target.headers[i + 3] = cast(z + span, np.int64)[0]
        i += _CREW


@routine
def _score_floats(codes: Codes, target: Target, nodes: Ints, count: int, scores: Floats) -> None:
    wanted = cast(target.values, np.float32)
    for i in range(count):
        values = cast(codes.data + nodes[i] * codes.size, np.float32)
        sums = splat(0, np.float32, WIDTH)
        for at in range(0, codes.size // 4, WIDTH):
            a, b = load(values + at, WIDTH), load(wanted + at, WIDTH)
            sums = sums - a * b if codes.by_product else multiply_add(a - b, a - b, sums)
        scores[i] = total(sums)


@routine
def _score_signs(codes: Codes, target: Target, nodes: Ints, count: int, scores: Floats) -> None:
    wanted, words = cast(target.values, np.int64), (codes.size - HEADER_BYTES) // 8
    length, scale = (
        math.sqrt(cast(wanted + words, np.float32)[0]),
        cast(wanted + words, np.float32)[1],
    )
    for i in range(count):
        code = cast(codes.data + nodes[i] * codes.size, np.int64)
        # Whole lines are counted, and then the headers' share is taken out.
        sums = splat(0, np.int64, _WORDS_PER_LINE)
        for at in range(0, words, _WORDS_PER_LINE):
            sums += ones_in(load(code + at, _WORDS_PER_LINE) ^ load(wanted + at, _WORDS_PER_LINE))
        differing = single(total(sums) - count_bits(code[words] ^ wanted[words]))
        header = cast(code + words, np.float32)
        gap = math.sqrt(header[0]) - length
        scores[i] = gap * gap + scale * header[1] * differing


@step
def score_nodes(codes: Codes, target: Target, nodes: Ints, count: int, scores: Floats) -> None:
    """Both lists need room for one more GROUP, which is overwritten."""
    if count == 0:
        return
    store(nodes + count, splat(nodes[0], np.int32, _CREW))
    if codes.bits == 4:
        _sum_products(codes, 4, target, nodes, count)
    elif codes.bits == 8:
        _sum_products(codes, 8, target, nodes, count)
    else:
        if codes.bits == 1:
            _score_signs(codes, target, nodes, count, scores)
        else:
            _score_floats(codes, target, nodes, count, scores)
        return
    i = 0
    while i < count:
        sums, headers = load(target.sums + i, GROUP), cast(target.headers + i, np.float32)
        low, high = load(headers, GROUP), load(headers + GROUP, GROUP)
        products = convert(sums + target.first_sum[0], np.float32) * odds(low, high)
        squares = multiply_add(evens(low, high), target.terms[2], target.terms[0])
        store(scores + i, multiply_add(products, target.terms[1], squares))
        i += GROUP
