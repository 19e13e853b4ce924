"""Answers queries by going through all the rows that a filter matches."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from vstore.indexes.subset import search_codes, search_vectors, to_nodes
from vstore.kernels.batches import came_short, redo, refusal, run_slices
from vstore.kernels.finish import REFUSED
from vstore.kernels.workers import Workers
from vstore.vectors import Array

if TYPE_CHECKING:
    from vstore.indexes.searcher import Searcher

# Codes rank this many rows for each place in an unfiltered search's beam, and for each hit.
_RANKED_PER_PLACE: Final = 2
_RANKED_PER_HIT: Final = 6
_RANKING_GROWTH: Final = 8
_MOST_RANKED: Final = 8192
# After this many queries, sorting the nodes is likely to repay: codes are then read in order.
_SORT_AFTER: Final = 4
# A graph's codes are there already, so it takes this many times the batch to repay new ones.
_GRAPH_BATCH: Final = 8
# More stored vectors than this are read in the order of their file.
_FEW_ROWS: Final = 256

# A kernel, its arguments before the queries, and its plan.
_Call = tuple[Callable[..., int], tuple[Any, ...], str]


class SubsetScanner:
    def __init__(self, base: "Searcher", numbers: Array) -> None:
        self._base = base
        self._numbers = numbers
        self._in_order = False
        # What `to_nodes` gave.
        self._members: tuple[Array, int] | None = None
        self._queries = 0

    def one(self, query: Array, k: int, effort: int) -> tuple[Array, str]:
        hits, width = min(k, len(self._numbers)), self._width(k, effort)
        search, arguments, plan = self._call(width, 1)
        found = np.empty((2, hits), np.int64)
        outcome = search(*arguments, query, 1, hits, found)
        if outcome == REFUSED:
            raise refusal(query)
        if outcome:
            batch, plan = self._run(query[None], hits, width * _RANKING_GROWTH, Workers())
            return batch[0], plan
        return found, plan

    def many(self, queries: Array, k: int, effort: int, workers: Workers) -> tuple[Array, str]:
        base, size = self._base, len(self._numbers)
        if base.repays_coding(len(queries) // (_GRAPH_BATCH if base.is_graph else 1), size):
            found = base.scan_batch(np.sort(self._numbers), queries, min(k, size), workers)
            return found, f"exact scan of {size:,} matching rows"
        return self._run(queries, min(k, size), self._width(k, effort), workers)

    def _width(self, k: int, effort: int) -> int:
        beam = effort or self._base.method.default_effort
        return max(_RANKED_PER_PLACE * beam, _RANKED_PER_HIT * k)

    def _call(self, width: int, queries: int) -> _Call:
        base, numbers, size = self._base, self._numbers, len(self._numbers)
        if not base.is_graph or size <= width or width > _MOST_RANKED:
            if size > _FEW_ROWS and not self._in_order:
                self._numbers = numbers = np.sort(numbers)
                self._in_order = True
            plan = f"exact scan of {size:,} matching rows"
            return search_vectors.unchecked, (base.pinned, numbers, size), plan
        codes = base.row_codes()
        if self._members is None:
            members = np.empty(size, np.int32)
            self._members = members, to_nodes.unchecked(codes, numbers, size, members)
        members, coded = self._members
        earlier, self._queries = self._queries, self._queries + queries
        if earlier <= _SORT_AFTER < self._queries:
            members = members.copy()  # Other threads may be reading it.
            members[:coded].sort()
            self._members = members, coded
        plan = f"scan of the {base.method.name} codes of {size:,} matching rows"
        return search_codes.unchecked, (base.pinned, codes, members, coded, size, width), plan

    def _run(self, queries: Array, hits: int, width: int, workers: Workers) -> tuple[Array, str]:
        search, arguments, plan = self._call(width, len(queries))

        def run(part: Array, found: Array) -> int:
            return search(*arguments, part, len(part), hits, found)

        def widen(short: Array) -> tuple[Array, str]:
            return self._run(short, hits, width * _RANKING_GROWTH, workers)

        found = run_slices(run, queries, hits, len(self._numbers), workers)
        if search is search_vectors.unchecked:
            return found, plan
        return redo(found, plan, queries, came_short(found), widen)
