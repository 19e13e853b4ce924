"""`Searcher`'s calls on a GPU. It plans as the CPU does, but a filtered search is exact."""

import math
from dataclasses import replace
from functools import cache, cached_property
from typing import Final

import numpy as np

from vstore.gpu.exact import Among, nearest
from vstore.gpu.pool import MOST_KEPT, as_found
from vstore.gpu.rescoring import SHORT
from vstore.gpu.residence import Residence, Resident
from vstore.gpu.walk import MOST_WIDTH
from vstore.indexes.data import IndexData
from vstore.indexes.filtered import Subset
from vstore.indexes.method import Method
from vstore.indexes.scan import SCAN, allowed_rows
from vstore.indexes.searcher import Searcher
from vstore.indexes.survivors import rows_to_meet
from vstore.kernels.batches import refusal
from vstore.kernels.topk import NO_ROW
from vstore.kernels.workers import Workers
from vstore.metrics import MAX_MAGNITUDE
from vstore.vectors import Array, Vectors

# A search that met too few rows runs again with this many times the effort.
_RETRY_GROWTH: Final = 4


def listed(numbers: Array, rows: int) -> Among:
    """Some ascending numbers of so many rows."""

    @cache
    def excluded() -> Array:
        bits = np.ones(rows, bool)
        bits[numbers] = False
        return np.packbits(bits, bitorder="little")

    return Among(len(numbers), lambda: numbers, excluded)


class DeviceSearcher(Searcher):
    def __init__(
        self,
        residence: Residence,
        generation: int,
        vectors: Vectors,
        ids: tuple[Array, Array],
        excluded: Array,
        matches: int,
        index: IndexData | None,
    ) -> None:
        super().__init__(vectors, ids, excluded, matches, index)
        self._residence, self._generation = residence, generation
        self._vectors, self._ids, self._excluded = vectors, ids, excluded
        self.place = f", on {residence.device.name}"
        if self.is_graph:
            self.method = replace(self.method, most_effort=min(self.method.most_effort, MOST_WIDTH))

    def one(self, query: Array, k: int, effort: int) -> tuple[Array, str]:
        found, plan = self._answer(self.checked(query), k, effort)
        return found[0], plan

    def many(self, queries: Array, k: int, effort: int, workers: Workers) -> tuple[Array, str]:
        return self._answer(self.checked(queries), k, effort)

    def measure(self, query: Array, numbers: Array) -> Array:
        among = listed(np.sort(numbers), self.all_rows)
        found: Array = self.found(self.scan(among, self.checked(query), among.count))[0]
        return found

    def filtered(self, subset: Subset) -> "FilteredScan":  # type: ignore[override]
        return FilteredScan(self, listed(np.sort(subset.rows()), self.all_rows))

    def load(self) -> None:
        """Makes resident what a search needs, and waits until it is."""

        def load(resident: Resident) -> None:
            space, vectors = resident.space, self._vectors
            if self.index and self.method is not SCAN:
                resident.index(vectors, self.index)
            if self.method.name != "ivf_pq":
                space.codes(vectors)
            space.vectors(vectors)
            space.device.read(space.device.empty((1,), np.uint8))

        self._residence.run(self._generation, self._vectors, load)

    def checked(self, queries: Array) -> Array:
        """One query or many, as a matrix."""
        matrix = np.atleast_2d(queries)
        in_range = max(matrix.max(initial=0), -matrix.min(initial=0)) <= MAX_MAGNITUDE
        if not in_range or (self._vectors.metric == "cosine" and not matrix.any(axis=1).all()):
            raise refusal(queries)
        return matrix

    def scan(self, among: Among, queries: Array, k: int) -> Array:
        """The keys of the nearest rows, exactly."""
        k, vectors = min(k, among.count), self._vectors
        if not (k and len(queries)):
            return np.empty((len(queries), k), np.int64)
        return self._residence.run(
            self._generation, vectors, lambda held: nearest(held.space, vectors, among, queries, k)
        )

    def found(self, keys: Array) -> Array:
        rows, (filed, recent) = keys & NO_ROW, self._ids
        ids = filed.take(rows, mode="clip") if len(filed) else np.empty_like(rows)
        if len(recent):
            is_recent = rows >= len(filed)
            ids[is_recent] = recent[rows[is_recent] - len(filed)]
        return as_found(ids, keys)

    @cached_property
    def _newer(self) -> Among:
        assert self.index
        return listed(allowed_rows(self._rows, self.index.covered), self.all_rows)

    def _answer(self, queries: Array, k: int, effort: int) -> tuple[Array, str]:
        route = self._first_route(k, effort)
        width = max(effort or self.method.default_effort, route.k) * self._dilution
        if self.is_graph and width > MOST_WIDTH:
            route = self._scan_route(route.k)
        keys, plan = self._keys(route, queries)
        return self.found(keys), plan + self.place

    def _keys(self, route: tuple[Method, int, int, str], queries: Array) -> tuple[Array, str]:
        method, hits, effort, plan = route
        # Lists are searched as if no row had died, as `indexes.survivors` describes.
        met = hits if self.is_graph else math.ceil(rows_to_meet(hits, max(self._dilution, 1)))
        if method is SCAN or not len(queries) or met > MOST_KEPT // 2:
            live = Among(self._matches, lambda: allowed_rows(self._rows, 0), lambda: self._excluded)
            return self.scan(live, queries, hits), self._scan_route(hits).plan
        keys, is_short = self._search_index(queries, met, effort, skips_dead=met == hits)
        is_among_dead = np.zeros_like(is_short)
        if met > hits:
            keys, is_among_dead = self._live_first(keys, hits)
        if self.newer_rows:
            keys = np.sort(np.hstack([keys, self.scan(self._newer, queries, hits)]))[:, :hits]
        if not (is_short | is_among_dead).any():
            return keys, plan
        scan = harder = self._scan_route(hits)
        if effort < method.most_effort and not (self.is_graph and self._dilution > 1):
            harder = self._cheaper_route(hits, effort * _RETRY_GROWTH)
        for again, retry in ((is_short, harder), (is_among_dead & ~is_short, scan)):
            if again.any():
                keys[again], later = self._keys(retry, queries[again])
                plan = later if again.all() else f"{plan}; for some, {later}"
        return keys, plan

    def _search_index(
        self, queries: Array, k: int, effort: int, skips_dead: bool
    ) -> tuple[Array, Array]:
        """Keys, and for each query whether it came up short."""
        index, vectors = self.index, self._vectors
        assert index

        def search(resident: Resident) -> tuple[Array, Array]:
            searched = resident.index(vectors, index)
            allowed = resident.space.allowed(index.covered, self._excluded if skips_dead else None)
            keys, verdicts = searched.search(vectors, allowed, queries, k, effort)
            return keys, verdicts == SHORT

        return self._residence.run(self._generation, vectors, search)

    def _live_first(self, keys: Array, k: int) -> tuple[Array, Array]:
        """Each query's first k keys of live rows, and whether it has fewer."""
        rows, excluded = keys & NO_ROW, self._excluded
        bits = excluded.take(rows >> 3, mode="clip") >> (rows & 7) & 1
        is_dead = (bits == 1) & (rows >> 3 < len(excluded))
        places = np.argsort(is_dead, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(keys, places, axis=1), (~is_dead).sum(axis=1) < k


class FilteredScan:
    def __init__(self, base: DeviceSearcher, among: Among) -> None:
        self._base, self._among = base, among
        self._plan = f"exact scan of {among.count:,} matching rows{base.place}"

    def one(self, query: Array, k: int, effort: int) -> tuple[Array, str]:
        found, plan = self.many(query, k, effort, Workers())
        return found[0], plan

    def many(self, queries: Array, k: int, effort: int, workers: Workers) -> tuple[Array, str]:
        base = self._base
        return base.found(base.scan(self._among, base.checked(queries), k)), self._plan
