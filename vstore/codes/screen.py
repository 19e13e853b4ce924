"""8-bit codes that bound each row's score rigorously, so that screening on them loses nothing.

A row is coded as its residual r from its list's centre, and a query as t: its own residual, or
under dot itself. With rounding errors e and f, the coded product misses <t, r> by at most
|t| |e| + |f| (|r| + |e|), which a row's one `slack` value covers.

    codes     (blocks, quads, BLOCK, 4) uint8    four dimensions of each row in turn
    factors   (blocks, 3, BLOCK) float32         bias, scale, slack
"""

import math
from collections.abc import Mapping
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK, PADDING, Lists
from vstore.codes.scalar import inner_product, quantise, subtract
from vstore.codes.shortlist import Shortlist, enlist
from vstore.kernels.across import bits, lowest_bit
from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.distances import Query
from vstore.kernels.instructions import DOT_EXCESS, dot_codes
from vstore.kernels.lanes import (
    Lanes,
    convert,
    count_of,
    load,
    multiply_add,
    reinterpret,
    splat,
    store,
)
from vstore.kernels.pointers import Bytes, Floats, Int8s, Ints, Longs, cast
from vstore.kernels.rows import (
    COSINE,
    DOT,
    Rows,
    is_allowed,
    prefetch_bytes,
    read_working,
    vector_at,
)
from vstore.kernels.scratch import Scratch, aligned_zeros, close_scratch, open_scratch, reserve
from vstore.kernels.workers import Workers
from vstore.vectors import Array

QUAD: Final = 4
QUAD_BYTES: Final = QUAD * BLOCK
_BIAS, _SCALE, _SLACK = range(0, 3 * BLOCK, BLOCK)
FACTORS_PER_BLOCK: Final = 3 * BLOCK
# Flips four int8 codes to their stored form, value + 128.
_OFFSET_QUAD: Final = -0x7F7F7F80
# Slack is at least this share of |r|: about the usual |e| / |r|, which keeps the bound tight.
_SLACK_SHARE: Final = 1 / 128
# More than can underflow from a float32 sum of squares.
_UNDERFLOW: Final = 1e-32
# More than float32 normalisation moves a squared distance between unit vectors.
_UNIT_ROUNDING: Final = 2e-6
_PREFETCH_BYTES: Final = 2048
_SLICE_VALUES: Final = 2**22


class Screen(NamedTuple):
    codes: Bytes
    factors: Floats
    labels: Ints
    starts: Longs
    centres: Floats
    quads: int


class Probe(NamedTuple):
    """A query, coded for one list."""

    codes: Int8s
    terms: Floats
    first_sum: Ints
    work: Floats  # room for a residual, or for a block's bounds


_OFFSET, _WEIGHT, _SLACK_WEIGHT, _MARGIN, _TERMS = range(5)


@step
def rounding_of(rows: Rows) -> float:
    """More than the relative error of a float32 sum over one vector."""
    return (rows.padded_dim / 16 + 32) * 2.0**-23


@kernel
def _encode(rows: Rows, screen: Screen, owners: Longs, start: int, stop: int) -> None:
    scratch = open_scratch()
    residual = reserve(scratch, np.float32, rows.padded_dim)
    codes = reserve(scratch, np.int8, rows.padded_dim)
    for slot in range(start * BLOCK, stop * BLOCK):
        block, lane = slot // BLOCK, slot % BLOCK
        factors = screen.factors + block * FACTORS_PER_BLOCK + lane
        if screen.labels[slot] == PADDING:
            factors[_BIAS] = np.inf
            continue
        upcoming = screen.labels[min(slot + 2, stop * BLOCK - 1)]
        prefetch_bytes(vector_at(rows, upcoming), rows.row_bytes)
        read_working(rows, screen.labels[slot], residual)
        centre = screen.centres + owners[block] * rows.padded_dim
        subtract(residual, centre, rows.padded_dim, residual)
        coded = quantise(residual, rows.padded_dim, codes)
        error = math.sqrt(coded.error_square + _UNDERFLOW)
        factors[_BIAS] = 0 if rows.metric == DOT else coded.square * (1 - rounding_of(rows))
        factors[_SCALE] = coded.scale
        factors[_SLACK] = max(error, _SLACK_SHARE * (math.sqrt(coded.square) + error))
        target = cast(screen.codes, np.int32) + block * screen.quads * BLOCK + lane
        for quad in range(screen.quads):
            target[quad * BLOCK] = cast(codes, np.int32)[quad] ^ _OFFSET_QUAD
    close_scratch(scratch)


def encode(rows: Rows, lists: Lists, centres: Array, workers: Workers) -> dict[str, Array]:
    """A screen's arrays, for centres in working form."""
    arrays = {
        "codes": aligned_zeros((lists.blocks, -(-rows.dim // QUAD), BLOCK, QUAD), np.uint8),
        "factors": aligned_zeros((lists.blocks, 3, BLOCK), np.float32),
        "labels": lists.labels,
        "starts": lists.starts,
        "centres": centres,
    }
    screen, owners = screen_of(arrays), lists.owners()
    workers.run(
        lambda start, stop: _encode(rows, screen, owners, start, stop),
        lists.blocks,
        1 + _SLICE_VALUES // (BLOCK * rows.padded_dim),
        "encoding",
    )
    return arrays


def screen_of(arrays: Mapping[str, Array]) -> Screen:
    lists = Lists(arrays["labels"], arrays["starts"]).checked()
    codes = arrays["codes"]
    return Screen(
        codes, arrays["factors"], lists.labels, lists.starts, arrays["centres"], codes.shape[1]
    )


@step
def new_probes(scratch: Scratch, rows: Rows, count: int) -> Probe:
    return Probe(
        reserve(scratch, np.int8, count * rows.padded_dim),
        reserve(scratch, np.float32, count * _TERMS),
        reserve(scratch, np.int32, count),
        reserve(scratch, np.float32, max(rows.padded_dim, BLOCK)),
    )


@step
def nth_probe(probes: Probe, rows: Rows, n: int) -> Probe:
    codes = probes.codes + n * rows.padded_dim
    return Probe(codes, probes.terms + n * _TERMS, probes.first_sum + n, probes.work)


@routine
def aim(rows: Rows, working: Floats, centre: Floats, probe: Probe) -> None:
    """Codes a query in working form for the list around `centre`."""
    target, dim, rounding = working, rows.padded_dim, rounding_of(rows)
    if rows.metric != DOT:
        target = probe.work
        subtract(working, centre, dim, target)
    coded = quantise(target, dim, probe.codes)
    length = math.sqrt(coded.square + _UNDERFLOW)
    if rows.metric == DOT:
        products, offset = 1, -inner_product(target, centre, dim)
        margin = rounding * length * math.sqrt(inner_product(centre, centre, dim) + _UNDERFLOW)
    else:
        products, offset = 2, coded.square
        margin = rounding * coded.square + (_UNIT_ROUNDING if rows.metric == COSINE else 0)
    error = math.sqrt(coded.error_square + _UNDERFLOW) + rounding * length
    probe.terms[_OFFSET] = offset - margin - _UNDERFLOW
    probe.terms[_WEIGHT] = -products * coded.scale
    probe.terms[_SLACK_WEIGHT] = -products * (length + error / _SLACK_SHARE) * (1 + rounding)
    probe.terms[_MARGIN] = margin + _UNDERFLOW
    probe.first_sum[0] = -DOT_EXCESS * coded.code_sum


@step
def narrow(probe: Probe, share: float) -> None:
    """Keeps only this share of the bounds' slack, which makes them likely instead of certain."""
    probe.terms[_SLACK_WEIGHT] *= share


@step
def offset_of(probe: Probe) -> float:
    """What `bounds_at` leaves out of each bound."""
    return probe.terms[_OFFSET]


@step
def add_quad(sums: Lanes, codes: Lanes, query: Int8s, quad: int) -> Lanes:
    repeated = splat(cast(query, np.int32)[quad], np.int32, count_of(sums))
    return dot_codes(sums, codes, reinterpret(repeated, np.int8))


@step
def _factors_at(screen: Screen, slot: int) -> Floats:
    return screen.factors + slot // BLOCK * FACTORS_PER_BLOCK + slot % BLOCK


@routine
def _enlist_survivors(
    rows: Rows, screen: Screen, slot: int, mask: int, query: Query, probe: Probe, into: Shortlist
) -> None:
    factors = _factors_at(screen, slot)
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        row = screen.labels[slot + lane]
        if is_allowed(rows, row):
            lower = probe.work[lane] + probe.terms[_OFFSET]
            margin = probe.terms[_MARGIN] - probe.terms[_SLACK_WEIGHT] * factors[_SLACK + lane]
            margin += np.float32(2) * rounding_of(rows) * factors[_BIAS + lane]
            enlist(rows, query, into, row, lower, lower + margin + margin)
            mask &= bits(load(probe.work, BLOCK) < into.limit[0] - probe.terms[_OFFSET])


@step
def bounds_at(screen: Screen, slot: int, sums: Lanes, probe: Probe) -> Lanes:
    """Lower bounds for the rows from `slot` on, given their coded products."""
    factors, count = _factors_at(screen, slot), count_of(sums)
    slack, bias = load(factors + _SLACK, count), load(factors + _BIAS, count)
    products = convert(sums, np.float32) * load(factors + _SCALE, count)
    bounds = multiply_add(slack, probe.terms[_SLACK_WEIGHT], bias)
    return multiply_add(products, probe.terms[_WEIGHT], bounds)


@step
def sift(
    rows: Rows, screen: Screen, slot: int, sums: Lanes, query: Query, probe: Probe, into: Shortlist
) -> None:
    """Enlists those of the rows from `slot` on that are in reach."""
    bounds = bounds_at(screen, slot, sums, probe)
    mask = bits(bounds < into.limit[0] - probe.terms[_OFFSET])
    if mask:
        store(probe.work, bounds)
        _enlist_survivors(rows, screen, slot, mask, query, probe, into)


@step
def fetch_list(screen: Screen, number: int) -> None:
    """Starts loading a list, up to where `block_sums` takes over."""
    prefetch_bytes(
        screen.codes + screen.starts[number] * screen.quads * QUAD_BYTES, _PREFETCH_BYTES
    )


@step
def block_sums(screen: Screen, block: int, probe: Probe) -> Lanes:
    """One query's coded products with a block, in a pass over many blocks."""
    prefetch_bytes(cast(_factors_at(screen, block * BLOCK), np.uint8), 4 * FACTORS_PER_BLOCK)
    codes = screen.codes + block * screen.quads * QUAD_BYTES
    sums = splat(probe.first_sum[0], np.int32, BLOCK)
    for quad in range(screen.quads):
        prefetch_bytes(codes + quad * QUAD_BYTES + _PREFETCH_BYTES, QUAD_BYTES)
        sums = add_quad(sums, load(codes + quad * QUAD_BYTES, QUAD_BYTES), probe.codes, quad)
    return sums


@routine
def screen_list(
    rows: Rows, screen: Screen, number: int, query: Query, probe: Probe, into: Shortlist
) -> None:
    """Screens one list for one query."""
    fetch_list(screen, number)
    aim(rows, query.working, screen.centres + number * rows.padded_dim, probe)
    for block in range(screen.starts[number], screen.starts[number + 1]):
        sift(rows, screen, block * BLOCK, block_sums(screen, block, probe), query, probe, into)
