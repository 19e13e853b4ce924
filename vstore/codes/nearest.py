"""Exact search through a screen of one list. A batch is a blocked product with a fused top-k."""

from typing import Final, NamedTuple

import numpy as np

from vstore.codes.lists import BLOCK, Lists
from vstore.codes.screen import (
    QUAD_BYTES,
    Probe,
    Screen,
    aim,
    encode,
    new_probes,
    nth_probe,
    screen_list,
    screen_of,
    sift,
)
from vstore.codes.shortlist import Shortlist, clear_shortlist, new_shortlists, nth_shortlist, settle
from vstore.codes.tiles import TILE_QUERIES, TILE_ROWS, tile_sums
from vstore.kernels.batches import run_search
from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.distances import Query, new_queries, nth_query, read_query
from vstore.kernels.finish import REFUSED, finish
from vstore.kernels.lanes import Lanes
from vstore.kernels.pointers import Floats, Longs
from vstore.kernels.rows import Rows, prefetch_bytes, working_matrix
from vstore.kernels.scratch import close_scratch, open_scratch
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# This many queries share one pass over the codes, fewer where their state would be too large.
_GROUP: Final = 128
_GROUP_HITS: Final = 2**16
_CENTRE_SAMPLE: Final = 1024
# Screening a row takes about this share of the time of reading its stored vector.
SCREEN_COST: Final = 1 / 8


class Flat(NamedTuple):
    screen: Screen
    covered: int


class Group(NamedTuple):
    queries: Query
    probes: Probe
    shortlists: Shortlist


def centre_of(rows: Rows, numbers: Array) -> Array:
    sample = working_matrix(rows, numbers[:: 1 + len(numbers) // _CENTRE_SAMPLE])
    centre: Array = sample.sum(axis=0, dtype=np.float64, keepdims=True) / max(len(sample), 1)
    return centre.astype(np.float32)


@step
def _sift_nth(rows: Rows, screen: Screen, slot: int, sums: Lanes, group: Group, n: int) -> None:
    query, probe = nth_query(group.queries, rows, n), nth_probe(group.probes, rows, n)
    sift(rows, screen, slot, sums, query, probe, nth_shortlist(group.shortlists, n))


@routine
def _screen_tiles(rows: Rows, screen: Screen, group: Group, count: int) -> None:
    """Screens the list for `count` queries, a multiple of the tile's."""
    block_bytes, stride = screen.quads * QUAD_BYTES, rows.padded_dim
    share = -(-block_bytes * TILE_QUERIES // count)
    for slot in range(0, screen.starts[1] * BLOCK, TILE_ROWS):
        block = screen.codes + slot // BLOCK * block_bytes
        for n in range(0, count, TILE_QUERIES):
            # Each tile fetches its share of the next block.
            prefetch_bytes(block + block_bytes + n // TILE_QUERIES * share, share)
            a, b, c, d = tile_sums(screen, slot, nth_probe(group.probes, rows, n), stride)
            _sift_nth(rows, screen, slot, a, group, n)
            _sift_nth(rows, screen, slot, b, group, n + 1)
            _sift_nth(rows, screen, slot, c, group, n + 2)
            _sift_nth(rows, screen, slot, d, group, n + 3)


@kernel
def search(
    rows: Rows, flat: Flat, queries: Floats, count: int, k: int, effort: int, found: Longs
) -> int:
    scratch = open_scratch()
    size = min(count, _GROUP, max(TILE_QUERIES, _GROUP_HITS // k))
    group = Group(
        new_queries(scratch, rows, size),
        new_probes(scratch, rows, size),
        new_shortlists(scratch, k, size),
    )
    outcome = 0
    for first in range(0, count, size):
        members = min(size, count - first)
        tiled = members - members % TILE_QUERIES
        for n in range(members):
            query, probe = nth_query(group.queries, rows, n), nth_probe(group.probes, rows, n)
            if not read_query(queries + (first + n) * rows.dim, rows.dim, rows.metric, query):
                close_scratch(scratch)
                return REFUSED
            clear_shortlist(nth_shortlist(group.shortlists, n))
            if n < tiled:
                aim(rows, query.working, flat.screen.centres, probe)
            else:
                screen_list(rows, flat.screen, 0, query, probe, nth_shortlist(group.shortlists, n))
        if tiled:
            _screen_tiles(rows, flat.screen, group, tiled)
        for n in range(members):
            query, shortlist = nth_query(group.queries, rows, n), nth_shortlist(group.shortlists, n)
            settle(rows, query, shortlist)
            hits = found + 2 * k * (first + n)
            outcome |= finish(rows, query, flat.covered, shortlist.best, k, hits)
    close_scratch(scratch)
    return outcome


def nearest_rows(rows: Rows, numbers: Array, queries: Array, k: int, workers: Workers) -> Array:
    """The exact k nearest of the numbered rows to each query, as `found` describes."""
    arrays = encode(rows, Lists.single(numbers), centre_of(rows, numbers), Workers(workers.threads))
    flat = Flat(screen_of(arrays), rows.all_rows)
    return run_search(search, rows, flat, queries, k, 0, len(numbers) * SCREEN_COST, workers)
