"""The search of an `ivf_flat` that prunes dimensions. It is exact within the probed lists too."""

from typing import NamedTuple

import numpy as np

from vstore.codes.centres import Coarse, choose_lists, new_choice
from vstore.codes.fronts import Fronts, bound_fronts, take_front
from vstore.codes.lists import BLOCK
from vstore.codes.rounds import before_rounds, goes_on, line_up, new_scan, next_round, rescore_round
from vstore.codes.shortlist import clear_shortlist, new_shortlists
from vstore.kernels.compiler import kernel
from vstore.kernels.distances import new_queries, read_query
from vstore.kernels.finish import REFUSED, finish
from vstore.kernels.pointers import Floats, Longs
from vstore.kernels.rows import Rows
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.topk import row_of, score_of


class FrontLists(NamedTuple):
    coarse: Coarse
    fronts: Fronts
    blocks_within: Longs
    covered: int


@kernel
def search(
    rows: Rows, index: FrontLists, queries: Floats, count: int, k: int, effort: int, found: Longs
) -> int:
    scratch = open_scratch()
    fronts, screen, probes = (
        index.fronts,
        index.fronts.screen,
        min(max(effort, 1), index.coarse.lists),
    )
    query, shortlist = new_queries(scratch, rows, 1), new_shortlists(scratch, k, 1)
    choice = new_choice(scratch, rows, index.coarse, probes)
    front = reserve(scratch, np.float32, fronts.space.dim + BLOCK)
    scan = new_scan(scratch, index.blocks_within[probes])
    outcome = 0
    for n in range(count):
        if not read_query(queries + n * rows.dim, rows.dim, rows.metric, query):
            outcome = REFUSED
            break
        length = take_front(rows, fronts, query.working, choice.probe.work, front)
        chosen, lowers = (
            choose_lists(rows, index.coarse, query.working, probes, choice),
            scan.lowers,
        )
        places = line_up(scan, screen.starts, choice.keys, chosen) * BLOCK
        for i in range(chosen):
            number, score = row_of(choice.keys[i]), score_of(choice.keys[i])
            lowers = bound_fronts(rows, fronts, number, front, length, score, choice.probe, lowers)
        clear_shortlist(shortlist)
        last = before_rounds(k)
        while goes_on(last, shortlist.limit[0]):
            last = next_round(scan, places, last, shortlist.limit[0])
            rescore_round(rows, screen.labels, query, scan, last.taken, shortlist)
        outcome |= finish(rows, query, index.covered, shortlist.best, k, found + 2 * k * n)
    close_scratch(scratch)
    return outcome
