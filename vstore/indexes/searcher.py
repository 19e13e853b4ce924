"""Answers queries on one fixed set of rows: picks the index or a scan, and never comes up short."""

import math
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from vstore.graphs.search import GraphIndex
from vstore.indexes.data import IndexData
from vstore.indexes.filtered import FilteredSearcher, LiveRows, Subset
from vstore.indexes.method import SCANNING, Method
from vstore.indexes.registry import implementation
from vstore.indexes.scan import SCAN, allowed_rows, search_in_chunks
from vstore.indexes.subset import RowCodes, nodes_by_row, search_vectors
from vstore.indexes.survivors import among_dead, rows_to_meet
from vstore.kernels.batches import came_short, redo, refusal, run_search
from vstore.kernels.finish import REFUSED
from vstore.kernels.program import Program
from vstore.kernels.rows import rows_for, with_program
from vstore.kernels.structs import Pinned, pin
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

# A search that met too few allowed rows runs again with this many times the effort.
_RETRY_GROWTH = 4
# From this many queries and rows on, coding the rows first is quicker than scanning them.
_CODED_BATCH = 8
_CODED_PAIRS = 50_000
# Coding a row, and then screening it for each query of a batch, in the time of reading it.
_CODING_COST, _CODED_SCAN_COST = 6, 1 / 32
_REMEMBERED_ROUTES = 64

_methods: WeakKeyDictionary[IndexData, Method] = WeakKeyDictionary()
_row_codes: WeakKeyDictionary[IndexData, Pinned] = WeakKeyDictionary()


# A search kernel; its rows, index, hits and effort; the shape of what it fills; and the plan.
BareCall = tuple[Any, Pinned, Pinned, int, int, tuple[int, int], str]


class _Route(NamedTuple):
    method: Method
    k: int
    effort: int
    plan: str


class Searcher:
    """`excluded` has a bit set for each row that may not be returned; `matches` rows may be."""

    def __init__(
        self,
        vectors: Vectors,
        ids: tuple[Array, Array],
        excluded: Array | None,
        matches: int,
        index: IndexData | None,
    ) -> None:
        self._rows = rows_for(vectors, ids, excluded)
        self.pinned = pin(self._rows)
        self._matches = self._indexed_matches = matches
        self.method = SCAN
        self.newer_rows = 0
        # How many indexed rows a search must meet for each one that it may return.
        self._dilution = 1.0
        if index is not None and index.rows:
            if index not in _methods:
                _methods[index] = implementation(index.kind).method(index, vectors)
            self.method = _methods[index]
            self.newer_rows = len(vectors) - index.covered
            self._indexed_matches -= len(allowed_rows(self._rows, index.covered))
            self._dilution = index.rows / max(self._indexed_matches, 1)
        self.all_rows = len(vectors) - vectors.first
        self.is_graph = isinstance(self.method.index.source, GraphIndex)
        self.index = index
        self._program_rows: Pinned | None = None
        self._calls: dict[tuple[int, int], BareCall] = {}

    def one(self, query: Array, k: int, effort: int) -> tuple[Array, str]:
        """The hits of one contiguous float32 query, and the plan that ran."""
        call = self._calls.get((k, effort)) or self._prepare_call(k, effort)
        search, rows, index, hits, used_effort, shape, plan = call
        found = np.empty(shape, np.int64)
        outcome = search(rows, index, query, 1, hits, used_effort, found)
        if outcome == REFUSED:
            raise refusal(query)
        if outcome:
            batch, plan = self.many(query[None], k, effort, Workers())
            return batch[0], plan
        return found, plan

    def bare_call(self, k: int, effort: int) -> BareCall | None:
        """What `one` last tried first. Its hits stand unless the kernel has another outcome."""
        return self._calls.get((k, effort))

    def many(self, queries: Array, k: int, effort: int, workers: Workers) -> tuple[Array, str]:
        route, count = self._first_route(k, effort), len(queries)
        # An index's kernel reads the newer rows again for each query, where a scan codes them once.
        if count * self.newer_rows > (_CODING_COST + count * _CODED_SCAN_COST) * self._matches:
            route = self._scan_route(route.k) if self.repays_coding(count, self._matches) else route
        return self._follow(route, queries, workers)

    def measure(self, query: Array, numbers: Array) -> Array:
        """The numbered rows as hits, nearest first."""
        count = len(numbers)
        found = np.empty((2, count), np.int64)
        search_vectors(self.pinned, numbers, count, query, 1, count, found)
        return found

    def filtered(self, subset: Subset) -> FilteredSearcher:
        return FilteredSearcher(self, subset)

    def rows_with(self, skipped: Array, program: Program) -> Pinned:
        """The rows under a filter."""
        pinned = self._program_rows
        if pinned is None or pinned.source.excluded is not skipped:
            rows = self._rows._replace(excluded=skipped, excluded_bytes=len(skipped))
            pinned = self._program_rows = pin(rows._replace(has_program=True))
        return with_program(pinned, program)

    def row_codes(self) -> Pinned:
        """A graph's codes, by row."""
        index, walked = self.index, self.method.index.source
        assert index
        if (codes := _row_codes.get(index)) is None:
            nodes = nodes_by_row(walked.labels, index.covered)
            codes = pin(
                RowCodes(walked.graph.codes, walked.projection, walked.labels, nodes, index.covered)
            )
            _row_codes[index] = codes
        return codes

    def repays_coding(self, queries: int, rows: int) -> bool:
        return queries >= _CODED_BATCH and queries * rows >= _CODED_PAIRS

    def scan_batch(self, ascending: Array, queries: Array, hits: int, workers: Workers) -> Array:
        return search_in_chunks(self._rows, ascending, queries, hits, workers)

    def index_plan(self, effort: int) -> str:
        method = self.method
        plan = f"{method.name} index, " + (f"{method.knob}={effort}" if method.knob else "exact")
        if self.newer_rows:
            plan += f", and {self.newer_rows:,} newer rows read in full"
        return plan

    def _prepare_call(self, k: int, effort: int) -> BareCall:
        method, hits, used_effort, plan = self._first_route(k, effort)
        if len(self._calls) >= _REMEMBERED_ROUTES:
            self._calls.clear()
        search = self._kernel(method, hits)
        call = search, self.pinned, method.index, hits, used_effort, (2, hits), plan
        self._calls[k, effort] = call
        return call

    def _kernel(self, method: Method, hits: int) -> Any:
        if not (met := self._met_among_dead(method, hits)):
            return method.search.unchecked
        everything = pin(self._rows._replace(excluded_bytes=0))
        return among_dead(method.search.unchecked, everything, met)

    def _met_among_dead(self, method: Method, hits: int) -> int:
        """How many rows lists must find before the dead are dropped; 0 for any other search."""
        is_among_dead = self._dilution > 1 and method.knob == "probes"
        return math.ceil(rows_to_meet(hits, self._dilution)) if is_among_dead else 0

    def _first_route(self, k: int, effort: int) -> _Route:
        method, hits = self.method, min(k, self._matches)
        if effort == SCANNING:
            return self._scan_route(hits)
        asked = effort or method.default_effort
        needed = math.ceil(max(asked, method.least_effort(hits)) * self._dilution)
        if needed <= asked and method.knob:
            return self._index_route(hits, asked)
        return self._cheaper_route(hits, needed)

    def _cheaper_route(self, hits: int, effort: int) -> _Route:
        # Newer rows are read either way.
        cost = self.cost(self.method, effort) + self._met_among_dead(self.method, hits)
        if hits and cost < self._indexed_matches:
            return self._index_route(hits, effort)
        return self._scan_route(hits)

    def _index_route(self, hits: int, effort: int) -> _Route:
        method = self.method
        if method is SCAN or not hits:
            return self._scan_route(hits)
        effort = min(effort, method.most_effort)
        return _Route(method, hits, effort, self.index_plan(effort))

    def _scan_route(self, hits: int) -> _Route:
        return _Route(SCAN, hits, 0, f"exact scan of {self._matches:,} rows")

    def cost_at(self, effort: int) -> float:
        return self.cost(self.method, effort)

    def cost(self, method: Method, effort: int) -> float:
        if method is SCAN:
            return self._matches
        effort = min(effort, method.most_effort)
        slowing = 1 + effort // method.slowing_effort
        return method.fixed_cost + effort * method.effort_cost * slowing

    def _follow(self, route: _Route, queries: Array, workers: Workers) -> tuple[Array, str]:
        method, hits, effort, plan = route
        if method is SCAN and self.repays_coding(len(queries), self._matches):
            return search_in_chunks(self._rows, None, queries, hits, workers), plan
        cost = self.cost(method, effort) + self.newer_rows
        search = self._kernel(method, hits)
        found = run_search(search, self.pinned, method.index, queries, hits, effort, cost, workers)
        retry = partial(self._retry, route, workers)
        return redo(found, plan, queries, came_short(found), retry)

    def _retry(self, route: _Route, workers: Workers, queries: Array) -> tuple[Array, str]:
        method, hits, effort, _ = route
        if effort >= method.most_effort:
            return self._follow(self._scan_route(hits), queries, workers)
        if self._dilution > 1:
            live = LiveRows(self._rows.excluded, self._matches, lambda: allowed_rows(self._rows, 0))
            return self.filtered(live).many(queries, hits, effort, workers)
        return self._follow(self._cheaper_route(hits, effort * _RETRY_GROWTH), queries, workers)
