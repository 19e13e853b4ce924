"""Compares many nodes with whole cells of nodes at once, by blocked products.

codes      (blocks, quads, BLOCK, QUAD) uint8    8-bit node codes, cell by cell
headers    (blocks, 2, BLOCK) float32            their squares and scales
"""

from typing import Final, NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK, PADDING, Lists
from vstore.codes.nodes import HEADER_BYTES, Codes, aim_at_node, copy_lines, new_target
from vstore.codes.screen import QUAD, QUAD_BYTES
from vstore.codes.tiles import TILE_QUERIES, TILE_ROWS, tile_products
from vstore.graphs.beam import beam_room, clear_beam, insert_new, node_of
from vstore.kernels.across import bits, lowest_bit
from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.lanes import Lanes, convert, load, multiply_add, store
from vstore.kernels.pointers import Bytes, Floats, Int8s, Ints, Longs, cast
from vstore.kernels.scratch import aligned_zeros, close_scratch, open_scratch, reserve
from vstore.kernels.topk import make_key, score_of
from vstore.kernels.workers import Workers

_SLICE_BLOCKS: Final = 256
# A node scans its nearest cell, then this many, then the rest, of which few nodes enter its beam.
_NEAR_CELLS: Final = 8


class Blocks(NamedTuple):
    codes: Bytes
    headers: Floats
    labels: Ints
    starts: Longs
    quads: int
    cells: int


class Seekers(NamedTuple):
    """The nodes whose neighbours are sought, each with a beam."""

    values: Int8s
    terms: Floats
    first_sums: Ints
    beams: Longs
    width: int
    # Room for one tile.
    tile_values: Int8s
    tile_sums: Ints
    scores: Floats


@kernel
def _transpose(codes: Codes, blocks: Blocks, start: int, stop: int) -> None:
    for slot in range(start * BLOCK, stop * BLOCK):
        block, lane = slot // BLOCK, slot % BLOCK
        header = blocks.headers + 2 * BLOCK * block + lane
        if blocks.labels[slot] == PADDING:
            header[0] = np.inf
            continue
        code = cast(codes.data + blocks.labels[slot] * codes.size, np.int32)
        target = cast(blocks.codes, np.int32) + block * blocks.quads * BLOCK + lane
        for quad in range(blocks.quads):
            target[quad * BLOCK] = code[quad]
        header[0] = cast(code + blocks.quads, np.float32)[0]
        header[BLOCK] = cast(code + blocks.quads, np.float32)[1]


def blocks_of(codes: Codes, lists: Lists, workers: Workers) -> Blocks:
    quads = (codes.size - HEADER_BYTES) // QUAD
    blocks = Blocks(
        aligned_zeros((lists.blocks, quads, BLOCK, QUAD), np.uint8),
        aligned_zeros((lists.blocks, 2, BLOCK), np.float32),
        lists.labels,
        lists.starts,
        quads,
        len(lists.starts) - 1,
    )
    workers.run(lambda a, b: _transpose(codes, blocks, a, b), lists.blocks, _SLICE_BLOCKS)
    return blocks


@routine
def _admit(labels: Ints, scores: Floats, mask: int, beam: Longs, width: int) -> None:
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        insert_new(beam, width, make_key(scores[lane], 2 * labels[lane]))


@step
def _sift(blocks: Blocks, slot: int, sums: Lanes, seekers: Seekers, n: int) -> None:
    header = blocks.headers + slot // BLOCK * 2 * BLOCK + slot % BLOCK
    terms, beam = seekers.terms + 2 * n, seekers.beams + n * beam_room(seekers.width)
    products = convert(sums, np.float32) * load(header + BLOCK, TILE_ROWS)
    scores = multiply_add(products, terms[1], load(header, TILE_ROWS) + terms[0])
    mask = bits(scores < score_of(beam[seekers.width - 1]))
    if mask:
        store(seekers.scores, scores)
        _admit(blocks.labels + slot, seekers.scores, mask, beam, seekers.width)


@routine
def _scan_cell(blocks: Blocks, cell: int, seekers: Seekers, visitors: Ints, count: int) -> None:
    size, values = QUAD * blocks.quads + HEADER_BYTES, seekers.tile_values
    for first in range(0, count, TILE_QUERIES):
        present, tile = min(TILE_QUERIES, count - first), visitors + first
        for n in range(present):
            copy_lines(seekers.values + tile[n] * size, values + n * size, size)
            seekers.tile_sums[n] = seekers.first_sums[tile[n]]
        for slot in range(blocks.starts[cell] * BLOCK, blocks.starts[cell + 1] * BLOCK, TILE_ROWS):
            codes = blocks.codes + slot // BLOCK * blocks.quads * QUAD_BYTES + slot % BLOCK * QUAD
            a, b, c, d = tile_products(codes, blocks.quads, values, size, seekers.tile_sums)
            _sift(blocks, slot, a, seekers, tile[0])
            if present > 1:
                _sift(blocks, slot, b, seekers, tile[1])
            if present > 2:
                _sift(blocks, slot, c, seekers, tile[2])
            if present > 3:
                _sift(blocks, slot, d, seekers, tile[3])


@step
def _sort_visitors(
    cells: int, probed: Longs, room: int, count: int, ranks: int, ends: Ints, visitors: Ints
) -> None:
    """Lists by cell who probes it, within `ranks` places of each beam. Unused places come last."""
    for cell in range(cells + 2):
        ends[cell] = 0
    for n in range(count):
        for rank in range(ranks):
            ends[min(node_of(probed[n * room + rank]), cells) + 1] += 1
    for cell in range(cells):
        ends[cell + 1] += ends[cell]
    for n in range(count):
        for rank in range(ranks):
            cell = min(node_of(probed[n * room + rank]), cells)
            visitors[ends[cell]] = n
            ends[cell] += 1


@kernel
def fill_beams(
    blocks: Blocks,
    codes: Codes,
    nodes: Ints,
    count: int,
    probed: Longs,
    probes: int,
    beams: Longs,
    width: int,
) -> None:
    """Gives each node a beam of its nearest, from the cells in its beam in `probed`."""
    scratch = open_scratch()
    target = new_target(scratch, codes, 0)
    seekers = Seekers(
        reserve(scratch, np.int8, count * codes.size),
        reserve(scratch, np.float32, 2 * count),
        reserve(scratch, np.int32, count),
        beams,
        width,
        reserve(scratch, np.int8, TILE_QUERIES * codes.size),
        reserve(scratch, np.int32, TILE_QUERIES),
        reserve(scratch, np.float32, TILE_ROWS),
    )
    ends = reserve(scratch, np.int32, blocks.cells + 2)
    visitors = reserve(scratch, np.int32, count * probes)
    for n in range(count):
        aim_at_node(codes, nodes[n], target)
        copy_lines(target.values, seekers.values + n * codes.size, codes.size)
        seekers.terms[2 * n], seekers.terms[2 * n + 1] = target.terms[0], target.terms[1]
        seekers.first_sums[n] = target.first_sum[0]
        clear_beam(beams + n * beam_room(width), width)
    low, high = 0, 1
    while low < probes:
        _sort_visitors(
            blocks.cells, probed + low, beam_room(probes), count, high - low, ends, visitors
        )
        start = 0
        for cell in range(blocks.cells):
            _scan_cell(blocks, cell, seekers, visitors + start, ends[cell] - start)
            start = ends[cell]
        low, high = high, min(probes, _NEAR_CELLS if high == 1 else probes)
    close_scratch(scratch)
