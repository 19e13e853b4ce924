"""Answers queries on one fixed set of rows: picks the index or a scan, and never comes up short."""

import math
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from vstore.indexes.data import IndexData
from vstore.indexes.method import Method
from vstore.indexes.registry import implementation
from vstore.indexes.scan import SCAN, search_in_chunks
from vstore.kernels.finish import REFUSED, SHORT_MARK, refusal, run_search
from vstore.kernels.rows import rows_for
from vstore.kernels.structs import Pinned, pin
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

# A search that met too few allowed rows runs again with this many times the effort.
_RETRY_GROWTH = 4
# From this many queries and rows on, coding the rows first is quicker than scanning them.
_CODED_BATCH = 8
_CODED_PAIRS = 50_000
_REMEMBERED_ROUTES = 64

_methods: WeakKeyDictionary[IndexData, Method] = WeakKeyDictionary()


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
        self._pinned = pin(self._rows)
        self._matches = matches
        self._method = SCAN
        self._newer_rows = 0
        # How many indexed rows a search must meet for each one that it may return.
        self._dilution = 1.0
        if index is not None and index.rows:
            if index not in _methods:
                _methods[index] = implementation(index.kind).method(index, vectors)
            self._method = _methods[index]
            self._newer_rows = len(vectors) - index.covered
            indexed_matches = matches - len(self._allowed(index.covered))
            self._dilution = index.rows / max(indexed_matches, 1)
        self._calls: dict[tuple[int, int], tuple[Any, Pinned, int, int, str, tuple[int, int]]] = {}

    def one(self, query: Array, k: int, effort: int) -> tuple[Array, str]:
        """The hits of one contiguous float32 query, and the plan that ran."""
        call = self._calls.get((k, effort)) or self._prepare_call(k, effort)
        search, index, hits, used_effort, plan, shape = call
        found = np.empty(shape, np.int64)
        outcome = search(self._pinned, index, query, 1, hits, used_effort, found)
        if outcome == REFUSED:
            raise refusal(query)
        if outcome:
            batch, plan = self.many(query[None], k, effort, Workers())
            return batch[0], plan
        return found, plan

    def many(self, queries: Array, k: int, effort: int, workers: Workers) -> tuple[Array, str]:
        return self._follow(self._first_route(k, effort), queries, workers)

    def _prepare_call(self, k: int, effort: int) -> Any:
        method, hits, used_effort, plan = self._first_route(k, effort)
        if len(self._calls) >= _REMEMBERED_ROUTES:
            self._calls.clear()
        call = method.search.unchecked, method.index, hits, used_effort, plan, (2, hits)
        self._calls[k, effort] = call
        return call

    def _first_route(self, k: int, effort: int) -> _Route:
        method, hits = self._method, min(k, self._matches)
        asked = effort or method.default_effort
        needed = math.ceil(max(asked, method.least_effort(hits)) * self._dilution)
        if needed <= asked and method.knob:
            return self._index_route(hits, asked)
        return self._cheaper_route(hits, needed)

    def _cheaper_route(self, hits: int, effort: int) -> _Route:
        if hits and self._cost(self._method, effort) < self._matches:
            return self._index_route(hits, effort)
        return self._scan_route(hits)

    def _index_route(self, hits: int, effort: int) -> _Route:
        method = self._method
        if method is SCAN or not hits:
            return self._scan_route(hits)
        effort = min(effort, method.most_effort)
        plan = f"{method.name} index, " + (f"{method.knob}={effort}" if method.knob else "exact")
        if self._newer_rows:
            plan += f", and {self._newer_rows:,} newer rows read in full"
        return _Route(method, hits, effort, plan)

    def _scan_route(self, hits: int) -> _Route:
        return _Route(SCAN, hits, 0, f"exact scan of {self._matches:,} rows")

    def _cost(self, method: Method, effort: int) -> float:
        if method is SCAN:
            return self._matches
        return method.fixed_cost + min(effort, method.most_effort) * method.effort_cost

    def _follow(self, route: _Route, queries: Array, workers: Workers) -> tuple[Array, str]:
        method, hits, effort, plan = route
        batched = len(queries) >= _CODED_BATCH and len(queries) * self._matches >= _CODED_PAIRS
        if method is SCAN and batched:
            return search_in_chunks(self._rows, self._allowed(0), queries, hits, workers), plan
        cost = self._cost(method, effort) + self._newer_rows
        found = run_search(
            method.search, self._pinned, method.index, queries, hits, effort, cost, workers
        )
        short = np.flatnonzero(found[:, 1, :1] == SHORT_MARK)
        if len(short):
            exhausted = effort >= method.most_effort
            retry = (
                self._scan_route(hits)
                if exhausted
                else self._cheaper_route(hits, effort * _RETRY_GROWTH)
            )
            found[short], retry_plan = self._follow(retry, queries[short], workers)
            plan = retry_plan if len(short) == len(queries) else f"{plan}; for some, {retry_plan}"
        return found, plan

    def _allowed(self, start: int) -> Array:
        """The numbers of the allowed rows from `start` on."""
        excluded = self._rows.excluded[start // 8 :]
        count = self._rows.all_rows - start // 8 * 8
        bits = (
            np.unpackbits(excluded, count=count, bitorder="little")
            if len(excluded)
            else np.zeros(count, np.uint8)
        )
        return np.flatnonzero(bits[start % 8 :] == 0) + start
