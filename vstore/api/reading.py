"""The read and search calls, which a store and its snapshots share."""

from collections.abc import Callable, Iterable
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vstore.api.hits import BatchHits, Hits
from vstore.api.ids import check_id, check_ids
from vstore.api.options import (
    MAX_COUNT,
    check_count,
    check_filter,
    check_k,
    check_max_distance,
    check_share,
)
from vstore.api.page_ends import PageEnds
from vstore.api.searching import (
    SearchOptions,
    Where,
    check_keywords,
    check_route,
    router_for,
    shaped_search,
    text_search,
)
from vstore.api.tables import Scan
from vstore.engine.gathering import pages_of, records_at
from vstore.engine.listing import matching_pages
from vstore.engine.planner import DEFAULT_INDEX
from vstore.engine.rankers import within
from vstore.engine.selection import select
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.kernels.workers import Workers
from vstore.matrices import as_queries, as_query
from vstore.metrics import Metric
from vstore.records import Id, Record
from vstore.storage.manifest import Manifest

__all__ = ["Getter", "View", "Where", "check_route"]

_FLOAT32 = np.dtype(np.float32)
_INT64 = np.dtype(np.int64)
_NDARRAY = np.ndarray
_new_array = np.empty
_NO_OFFSET = 0


class Getter:
    """Look-ups by id."""

    _current: Callable[[], Snapshot]

    def get(self, id: Id) -> Record | None:
        """The row with this id, or None."""
        snapshot = self._current()
        row = snapshot.row_of(check_id(id))
        return None if row < 0 else snapshot.record_at(row)

    def get_many(self, ids: Iterable[Id]) -> list[Record | None]:
        """The row of each id, in the same order, with None for a missing one."""
        snapshot = self._current()
        rows = snapshot.rows_of(check_ids(ids))
        pages = pages_of(snapshot, rows[rows >= 0])
        found = chain.from_iterable(records_at(snapshot, page) for page in pages)
        return [None if row < 0 else next(found) for row in rows.tolist()]

    def __contains__(self, id: object) -> bool:
        return self._current().row_of(check_id(id)) >= 0


class View(Getter):
    """The read and search calls, on whichever state `current` gives."""

    def __init__(self, current: Callable[[], Snapshot], manifest: Manifest, threads: int) -> None:
        self.dim: int = manifest.dim
        self.metric: Metric = manifest.metric
        self.dtype: str = manifest.dtype
        self._current = current
        self._threads = threads
        self._query_shape = (manifest.dim,)
        self._page_ends = PageEnds()

    def __len__(self) -> int:
        return self._current().live

    def count(self, where: Where = None) -> int:
        """How many rows match."""
        snapshot, compiled = self._current(), check_filter(where)
        return snapshot.live if compiled is None else select(snapshot, compiled).count()

    def scan(
        self, where: Where = None, *, after: Id | None = None, limit: int | None = None
    ) -> Scan:
        """Streams the matching rows of one fixed state, in the order their vectors were written.

        `after` is the last id of the page before. It may have been deleted since, but a new
        vector moves it to the end.
        """
        snapshot, compiled = self._current(), check_filter(where)
        start = 0 if after is None else self._page_ends.row_after(snapshot, after)
        most = MAX_COUNT if limit is None else check_count(limit, "limit", least=0)
        pages = matching_pages(snapshot, compiled, start, most)
        if limit is not None:
            pages = self._page_ends.noting(snapshot, pages)
        return Scan(zip(repeat(snapshot), pages), snapshot)

    def search(
        self,
        query: ArrayLike,
        k: int | None = 10,
        *,
        where: Where = None,
        recall: float | None = None,
        effort: int | None = None,
        exact: bool = False,
        offset: int = 0,
        max_distance: float | None = None,
        group_by: str | None = None,
        diversity: float | None = None,
        using: str = DEFAULT_INDEX,
    ) -> Hits:
        """The `k` nearest rows that match `where`, nearest first.

        `recall` picks a point on the measured curve of the index named `using`, `effort` sets
        its raw knob instead, and `exact` passes it over. `offset` skips earlier pages of `k` hits.
        `max_distance` is inclusive, and with `k=None` gives every row that near. `group_by` keeps
        the best hit of each value of a field. `diversity`, from 0 to 1, favours unlike hits.
        """
        # A search may take only a few microseconds, so the usual arguments are checked in line.
        snapshot = self._current()
        if not (
            type(query) is _NDARRAY
            and query.dtype is _FLOAT32
            and query.shape == self._query_shape
            and query.flags.c_contiguous
        ):
            query = as_query(query, self.dim)
        if not (offset is _NO_OFFSET and max_distance is diversity is None and group_by is None):
            given = where, recall, effort, exact, offset, max_distance, group_by, diversity, using
            return shaped_search(snapshot, query, k, SearchOptions(*given))
        if type(k) is not int or not 0 < k <= MAX_COUNT:
            k = check_k(k, None)
        options = using, k, recall, effort, exact
        call = None
        if where is None and recall is not True and (effort is None or type(effort) is int):
            try:  # noqa: SIM105
                call = snapshot.bare_calls.get(options)
            except TypeError:
                pass
        if call:
            # Repeats the last such call, without the frames of `check_route` and `Searcher.one`.
            # They are a fortieth of a quick search, and threads contend for what they touch.
            search, rows, index, hits, used_effort, shape, plan = call
            found = _new_array(shape, _INT64)
            if not search(rows, index, query, 1, hits, used_effort, found):
                return Hits(found, plan, snapshot)
        searcher, effort, note = check_route(snapshot, using, k, where, recall, effort, exact)
        found, plan = searcher.one(query, k, effort)
        if where is None and (call := searcher.bare_call(k, effort)):
            snapshot.bare_calls[options] = (*call[:-1], call[-1] + note)
        return Hits(found, plan + note, snapshot)

    def search_many(
        self,
        queries: ArrayLike,
        k: int | None = 10,
        *,
        where: Where = None,
        recall: float | None = None,
        effort: int | None = None,
        exact: bool = False,
        max_distance: float | None = None,
        threads: int | None = None,
        using: str = DEFAULT_INDEX,
    ) -> BatchHits:
        """`search` for each row of `queries`, on up to `threads` threads."""
        snapshot, limit = self._current(), check_max_distance(max_distance)
        matrix, k = as_queries(queries, self.dim), check_k(k, limit)
        wanted = self._threads if threads is None else check_count(threads, "threads")
        workers = Workers(min(wanted, self._threads))
        if limit is not None:
            given = SearchOptions(recall=recall, effort=effort, exact=exact, using=using)
            router, compiled = router_for(snapshot, given), check_filter(where)
            return BatchHits(*within(router, compiled, matrix, k, limit, workers), snapshot)
        route = check_route(snapshot, using, k, where, recall, effort, exact)
        found, plan = route.searcher.many(matrix, k, route.effort, workers)
        return BatchHits(found, plan + route.note, snapshot)

    def similar(self, id: Id, k: int | None = 10, **search_options: Any) -> Hits:
        """`search` with a stored row's vector, leaving that row out."""
        snapshot = self._current()
        row = snapshot.row_of(check_id(id))
        if row < 0:
            raise InvalidInputError(f"similar needs the id of a stored row; got {id!r}")
        query = as_query(snapshot.vector_at(row), self.dim)
        return shaped_search(
            snapshot, query, k, SearchOptions.of("similar", search_options), left_out=row
        )

    def search_text(
        self,
        text: str,
        k: int = 10,
        *,
        field: str = "text",
        language: str | None = None,
        where: Where = None,
        offset: int = 0,
        group_by: str | None = None,
    ) -> Hits:
        """Of the rows with any word of `text` in `field`, the `k` with the highest BM25 `score`.

        Case and accents do not count. With a `language`, such as "english", nor do endings.
        """
        snapshot = self._current()
        keywords = check_keywords(snapshot, text, field, language)
        return text_search(snapshot, keywords, k, where, offset, group_by)

    def search_hybrid(
        self,
        query: ArrayLike,
        text: str,
        k: int | None = 10,
        *,
        field: str = "text",
        language: str | None = None,
        text_weight: float = 0.5,
        **search_options: Any,
    ) -> Hits:
        """Fuses the ranks of `search` and `search_text` into each hit's `score`.

        `text_weight` runs from 0, the vectors alone, to 1, the words alone.
        """
        snapshot, query = self._current(), as_query(query, self.dim)
        words = (
            check_keywords(snapshot, text, field, language),
            check_share(text_weight, "text_weight"),
        )
        return shaped_search(
            snapshot, query, k, SearchOptions.of("search_hybrid", search_options), words=words
        )
