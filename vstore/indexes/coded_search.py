"""The search of `ivf_pq` and `ivf_rabitq`: bound every probed row, re-score the few in reach."""

import math
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.centres import Coarse, choose_lists, new_choice
from vstore.codes.cutoff import EVERYTHING
from vstore.codes.estimates import (
    Sight,
    bound_block,
    finer_estimate,
    look_from,
    new_sight,
    prepare_finer,
)
from vstore.codes.fetching import fetch_finer, fetch_lists
from vstore.codes.lists import BLOCK
from vstore.codes.residuals import Residuals
from vstore.codes.rounds import (
    Scan,
    before_rounds,
    goes_on,
    keep_allowed,
    line_up,
    new_scan,
    next_round,
    rescore_round,
    slot_at,
)
from vstore.codes.shortlist import Shortlist, clear_shortlist, enlist, new_shortlists, settle
from vstore.kernels.compiler import kernel, routine, single, step
from vstore.kernels.distances import (
    Query,
    new_queries,
    read_query,
    rescore,
)
from vstore.kernels.fetching import is_index_cold
from vstore.kernels.finish import REFUSED, finish
from vstore.kernels.lanes import store
from vstore.kernels.pointers import Floats, Ints, Longs, prefetch
from vstore.kernels.rows import DOT, Rows, is_allowed, prefetch_bytes
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.topk import NO_KEY, clear_heap, make_key, offer, row_of, score_of

# How many deviations a bound allows for. It grows with the probes, so more effort always helps.
_DOUBT: Final = 1.0
_DOUBT_PER_DOUBLING: Final = 0.2
_DOUBT_AT_ALL_LISTS: Final = 3.0
_SCAN_LOOKAHEAD_BYTES: Final = 4096
_FINER_LOOKAHEAD_BYTES: Final = 2048


class CodedLists(NamedTuple):
    coarse: Coarse
    coded: Residuals
    spread: float
    rerank: int  # none leaves it to the bounds
    blocks_within: Longs
    covered: int


class _Scanned(NamedTuple):
    scan: Scan
    # These two have a value for each block of places.
    scores: Floats  # of the list's centre
    reaches: Floats  # negative in an anchored list


@routine
def _scan_lists(
    rows: Rows,
    index: CodedLists,
    query: Query,
    keys: Longs,
    probes: int,
    doubt: float,
    sight: Sight,
    scanned: _Scanned,
) -> int:
    """Bounds the rows of the lists that `keys` names, and returns the number of places."""
    scan, coded, dim = scanned.scan, index.coded, rows.padded_dim
    blocks, size = line_up(scan, coded.starts, keys, probes), coded.product.depth * BLOCK
    if is_index_cold(rows):
        fetch_lists(rows, coded, keys, probes, scan)
    ahead = 1 + _SCAN_LOOKAHEAD_BYTES // size
    look_from(coded, query.working, coded.origin, dim, sight)
    if coded.finer.bits:
        prepare_finer(coded, sight)
    displaced, at = False, 0
    for i in range(probes):
        number, score = row_of(keys[i]), score_of(keys[i])
        anchored = coded.anchored[number] != 0
        if anchored or displaced:
            origin = coded.centres + number * dim if anchored else coded.origin
            look_from(coded, query.working, origin, dim, sight)
            displaced = anchored
        reach = index.spread * math.sqrt(query.square[0] if rows.metric == DOT else score)
        for block in range(coded.starts[number], coded.starts[number + 1]):
            lowers, upcoming = scan.lowers + at * BLOCK, scan.blocks[min(at + ahead, blocks - 1)]
            store(
                lowers,
                bound_block(coded, block, upcoming, sight.table, reach, doubt, lowers) + score,
            )
            scanned.scores[at], scanned.reaches[at] = score, -1 if anchored else reach
            at += 1
    return blocks * BLOCK


@routine
def _refine(
    rows: Rows,
    coded: Residuals,
    query: Query,
    sight: Sight,
    doubt: float,
    scanned: _Scanned,
    count: int,
    into: Shortlist,
) -> None:
    """Narrows this round's bounds by the finer codes, and enlists the rows still in reach."""
    scan, size = scanned.scan, coded.finer.size
    if is_index_cold(rows):
        fetch_finer(rows, coded, scan, count)
    ahead = min(2 + _FINER_LOOKAHEAD_BYTES // size, count)
    for i in range(-ahead, count):
        if i + ahead < count and scan.lowers[scan.places[i + ahead]] <= into.limit[0]:
            slot = slot_at(scan, scan.places[i + ahead])
            prefetch_bytes(coded.finer.codes + slot * size, size)
            prefetch(coded.finer.codes + (slot + 1) * size + -1)
            prefetch(coded.labels + slot)
        if i < 0 or scan.lowers[scan.places[i]] > into.limit[0]:
            continue
        place = scan.places[i]
        slot, reach = slot_at(scan, place), scanned.reaches[place // BLOCK]
        lower, upper = scan.lowers[place], single(EVERYTHING)
        if reach >= 0:
            estimate, deviation = finer_estimate(coded, slot, sight, reach)
            estimate += scanned.scores[place // BLOCK]
            lower, upper = estimate - doubt * deviation, estimate + doubt * deviation
        if lower <= into.limit[0] and is_allowed(rows, coded.labels[slot]):
            enlist(rows, query, into, coded.labels[slot], lower, upper)


@step
def _rank_round(
    rows: Rows, labels: Ints, scan: Scan, count: int, ranked: Longs, rerank: int
) -> None:
    for i in range(keep_allowed(rows, labels, scan, count)):
        place = scan.places[i]
        offer(ranked, rerank, make_key(scan.lowers[place], labels[slot_at(scan, place)]))


@step
def _rescore_all(rows: Rows, query: Query, ranked: Longs, rerank: int, into: Shortlist) -> None:
    filled = 0
    for i in range(rerank):
        ranked[filled] = ranked[i]
        filled += ranked[i] != NO_KEY
    rescore(rows, query, ranked, filled, into.best, into.k)


@kernel
def search(
    rows: Rows, index: CodedLists, queries: Floats, count: int, k: int, effort: int, found: Longs
) -> int:
    scratch = open_scratch()
    coded, coarse, probes = index.coded, index.coarse, min(max(effort, 1), index.coarse.lists)
    query, shortlist = new_queries(scratch, rows, 1), new_shortlists(scratch, k, 1)
    choice, sight = new_choice(scratch, rows, coarse, probes), new_sight(scratch, coded)
    blocks = index.blocks_within[probes]
    scan, scores = new_scan(scratch, blocks), reserve(scratch, np.float32, blocks)
    scanned = _Scanned(scan, scores, reserve(scratch, np.float32, blocks))
    rerank = max(min(index.rerank, blocks * BLOCK), k) if index.rerank else 0
    ranked = reserve(scratch, np.int64, rerank)
    doubt = _DOUBT + _DOUBT_PER_DOUBLING * math.log2(probes)
    doubt = 0 if rerank else doubt + _DOUBT_AT_ALL_LISTS * (probes / coarse.lists) ** 2
    outcome = 0
    for n in range(count):
        if not read_query(queries + n * rows.dim, rows.dim, rows.metric, query):
            outcome = REFUSED
            break
        chosen = choose_lists(rows, coarse, query.working, probes, choice)
        places = _scan_lists(rows, index, query, choice.keys, chosen, doubt, sight, scanned)
        clear_shortlist(shortlist)
        clear_heap(ranked, rerank)
        last = before_rounds(max(rerank, 2 * k if coded.finer.bits else k))
        while goes_on(last, shortlist.limit[0]):
            last = next_round(scan, places, last, shortlist.limit[0])
            if coded.finer.bits:
                _refine(rows, coded, query, sight, doubt, scanned, last.taken, shortlist)
            elif rerank:
                _rank_round(rows, coded.labels, scan, last.taken, ranked, rerank)
                shortlist.limit[0] = score_of(ranked[0])
            else:
                rescore_round(rows, coded.labels, query, scan, last.taken, shortlist)
        settle(rows, query, shortlist)
        _rescore_all(rows, query, ranked, rerank, shortlist)
        outcome |= finish(rows, query, index.covered, shortlist.best, k, found + 2 * k * n)
    close_scratch(scratch)
    return outcome
