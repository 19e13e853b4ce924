"""The search of `ivf_pq` and `ivf_rabitq`: bound every probed row, then re-score the few in reach.

Rows are taken in rounds, lowest bounds first, so the limit is tight before most are looked at.
A *place* numbers the slots of the probed lists, in the order of their scan.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from vstore.codes.centres import Coarse, choose_lists, new_choice
from vstore.codes.cutoff import EVERYTHING, collect, cutoff
from vstore.codes.estimates import (
    Sight,
    bound_list,
    fetch_head,
    finer_estimate,
    look_from,
    new_sight,
    prepare_finer,
)
from vstore.codes.lists import BLOCK
from vstore.codes.residuals import Residuals
from vstore.codes.shortlist import Shortlist, clear_shortlist, enlist, new_shortlists, settle
from vstore.kernels.compiler import kernel, routine, step
from vstore.kernels.distances import (
    LOOKAHEAD_BYTES,
    Query,
    as_score,
    exact_key,
    new_queries,
    read_query,
    rescore,
)
from vstore.kernels.finish import REFUSED, finish
from vstore.kernels.pointers import Floats, Ints, Longs, cast, prefetch
from vstore.kernels.rows import DOT, Rows, is_allowed, prefetch_bytes, vector_at
from vstore.kernels.scratch import Scratch, close_scratch, open_scratch, reserve
from vstore.kernels.topk import NO_KEY, clear_heap, make_key, offer, row_of, score_of

# How many deviations a bound allows for. It grows with the probes, so more effort always helps.
_DOUBT: Final = 1.0
_DOUBT_PER_DOUBLING: Final = 0.2
_DOUBT_AT_ALL_LISTS: Final = 3.0
_ROUND_GROWTH: Final = 4
_FINER_LOOKAHEAD_BYTES: Final = 2048


class CodedLists(NamedTuple):
    coarse: Coarse
    coded: Residuals
    spread: float
    rerank: int  # none leaves it to the bounds
    blocks_within: Longs  # at n, the blocks of the n longest lists
    covered: int


class _Scan(NamedTuple):
    lowers: Floats  # by place
    places: Ints  # those of this round
    # These three have a value for each block of places.
    blocks: Ints
    scores: Floats  # of the list's centre
    reaches: Floats  # negative in an anchored list


@step
def _new_scan(scratch: Scratch, blocks: int) -> _Scan:
    return _Scan(
        reserve(scratch, np.float32, blocks * BLOCK),
        reserve(scratch, np.int32, blocks * BLOCK),
        reserve(scratch, np.int32, blocks),
        reserve(scratch, np.float32, blocks),
        reserve(scratch, np.float32, blocks),
    )


@step
def _slot_at(scan: _Scan, place: int) -> int:
    return scan.blocks[place // BLOCK] * BLOCK + place % BLOCK


@routine
def _scan_lists(
    rows: Rows,
    index: CodedLists,
    query: Query,
    keys: Longs,
    probes: int,
    doubt: float,
    sight: Sight,
    scan: _Scan,
) -> int:
    """Bounds the rows of the lists that `keys` names, and returns the number of places."""
    coded, dim, blocks = index.coded, rows.padded_dim, 0
    look_from(coded, query.working, coded.origin, dim, sight)
    if coded.finer.bits:
        prepare_finer(coded, sight)
    displaced = False
    for i in range(probes):
        fetch_head(coded, coded.starts[row_of(keys[min(i + 1, probes - 1)])])
        number, score = row_of(keys[i]), score_of(keys[i])
        anchored = coded.anchored[number] != 0
        if anchored or displaced:
            origin = coded.centres + number * dim if anchored else coded.origin
            look_from(coded, query.working, origin, dim, sight)
            displaced = anchored
        reach = index.spread * math.sqrt(query.square[0] if rows.metric == DOT else score)
        bound_list(coded, number, sight.table, score, reach, doubt, scan.lowers + blocks * BLOCK)
        for block in range(coded.starts[number], coded.starts[number + 1]):
            scan.blocks[blocks], scan.scores[blocks] = block, score
            scan.reaches[blocks] = -1 if anchored else reach
            blocks += 1
    return blocks * BLOCK


@routine
def _refine(
    rows: Rows,
    coded: Residuals,
    query: Query,
    sight: Sight,
    doubt: float,
    scan: _Scan,
    count: int,
    into: Shortlist,
) -> None:
    """Narrows this round's bounds by the finer codes, and enlists the rows still in reach."""
    size = coded.finer.size
    ahead = min(2 + _FINER_LOOKAHEAD_BYTES // size, count)
    for i in range(-ahead, count):
        if i + ahead < count and scan.lowers[scan.places[i + ahead]] <= into.limit[0]:
            slot = _slot_at(scan, scan.places[i + ahead])
            prefetch_bytes(coded.finer.codes + slot * size, size)
            prefetch(coded.finer.codes + (slot + 1) * size + -1)
            prefetch(coded.labels + slot)
        if i < 0 or scan.lowers[scan.places[i]] > into.limit[0]:
            continue
        place = scan.places[i]
        slot, reach = _slot_at(scan, place), scan.reaches[place // BLOCK]
        lower, upper = scan.lowers[place], np.float32(EVERYTHING)
        if reach >= 0:
            estimate, deviation = finer_estimate(coded, slot, sight, reach)
            estimate += scan.scores[place // BLOCK]
            lower, upper = estimate - doubt * deviation, estimate + doubt * deviation
        if lower <= into.limit[0] and is_allowed(rows, coded.labels[slot]):
            enlist(rows, query, into, coded.labels[slot], lower, upper)


@routine
def _keep_allowed(rows: Rows, labels: Ints, scan: _Scan, count: int) -> int:
    for i in range(count):
        prefetch(labels + _slot_at(scan, scan.places[i]))
    kept = 0
    for i in range(count):
        scan.places[kept] = scan.places[i]
        kept += is_allowed(rows, labels[_slot_at(scan, scan.places[i])])
    return kept


@routine
def _rescore_round(
    rows: Rows, labels: Ints, query: Query, scan: _Scan, count: int, into: Shortlist
) -> None:
    ahead = min(1 + LOOKAHEAD_BYTES // rows.row_bytes, count)
    for i in range(-ahead, count):
        if i + ahead < count and scan.lowers[scan.places[i + ahead]] <= into.limit[0]:
            row = labels[_slot_at(scan, scan.places[i + ahead])]
            prefetch_bytes(vector_at(rows, row), rows.row_bytes)
        if i >= 0 and scan.lowers[scan.places[i]] <= into.limit[0]:
            offer(into.best, into.k, exact_key(rows, query, labels[_slot_at(scan, scan.places[i])]))
            into.limit[0] = as_score(rows.metric, score_of(into.best[0]))


@step
def _rank_round(labels: Ints, scan: _Scan, count: int, ranked: Longs, rerank: int) -> None:
    for i in range(count):
        place = scan.places[i]
        offer(ranked, rerank, make_key(scan.lowers[place], labels[_slot_at(scan, place)]))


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
    scan = _new_scan(scratch, index.blocks_within[probes])
    rerank = max(min(index.rerank, index.blocks_within[probes] * BLOCK), k) if index.rerank else 0
    ranked = reserve(scratch, np.int64, rerank)
    doubt = _DOUBT + _DOUBT_PER_DOUBLING * math.log2(probes)
    doubt = 0 if rerank else doubt + _DOUBT_AT_ALL_LISTS * (probes / coarse.lists) ** 2
    outcome = 0
    for n in range(count):
        if not read_query(queries + n * rows.dim, rows.dim, rows.metric, query):
            outcome = REFUSED
            break
        chosen = choose_lists(rows, coarse, query.working, probes, choice)
        places = _scan_lists(rows, index, query, choice.keys, chosen, doubt, sight, scan)
        clear_shortlist(shortlist)
        clear_heap(ranked, rerank)
        floor, wanted = np.float32(-np.inf), max(rerank, 2 * k if coded.finer.bits else k)
        while floor < min(shortlist.limit[0], EVERYTHING):
            ceiling = cutoff(scan.lowers, places, wanted, cast(scan.places, np.float32))
            ceiling = min(ceiling, shortlist.limit[0])
            taken = collect(scan.lowers, places, floor, ceiling, scan.places)
            if coded.finer.bits:
                _refine(rows, coded, query, sight, doubt, scan, taken, shortlist)
            elif rerank:
                taken = _keep_allowed(rows, coded.labels, scan, taken)
                _rank_round(coded.labels, scan, taken, ranked, rerank)
                shortlist.limit[0] = score_of(ranked[0])
            else:
                taken = _keep_allowed(rows, coded.labels, scan, taken)
                _rescore_round(rows, coded.labels, query, scan, taken, shortlist)
            floor, wanted = max(floor, ceiling), _ROUND_GROWTH * wanted
        settle(rows, query, shortlist)
        _rescore_all(rows, query, ranked, rerank, shortlist)
        outcome |= finish(rows, query, index.covered, shortlist.best, k, found + 2 * k * n)
    close_scratch(scratch)
    return outcome
