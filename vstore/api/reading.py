"""The read and search calls, which a store and its snapshots share."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vstore.api.hits import BatchHits, Hits
from vstore.api.ids import check_id, check_ids
from vstore.api.matrices import as_queries, as_query
from vstore.api.options import MAX_COUNT, check_count, check_filter, check_index_name, check_recall
from vstore.api.tables import Scan
from vstore.engine.planner import DEFAULT_INDEX, Route, plan_route
from vstore.engine.selection import select, walk_matching_rows
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.kernels.workers import Workers
from vstore.metrics import Metric
from vstore.records import Id, Record

Where = Mapping[str, Any] | None

_FLOAT32 = np.dtype(np.float32)
_NDARRAY = np.ndarray
_REMEMBERED_ROUTES = 64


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
        rows = snapshot.rows_of(check_ids(ids)).tolist()
        return [None if row < 0 else snapshot.record_at(row) for row in rows]

    def __contains__(self, id: object) -> bool:
        return self._current().row_of(check_id(id)) >= 0


class View(Getter):
    """The read and search calls, on whichever state `current` gives."""

    def __init__(self, current: Callable[[], Snapshot], threads: int) -> None:
        manifest = current().manifest
        self.dim: int = manifest.dim
        self.metric: Metric = manifest.metric
        self.dtype: str = manifest.dtype
        self._current = current
        self._threads = threads
        self._query_shape = (manifest.dim,)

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

        `after` is the last id of the page before. It may have been deleted since.
        """
        snapshot, compiled = self._current(), check_filter(where)
        start = 0 if after is None else snapshot.last_row_of(check_id(after)) + 1
        if after is not None and start == 0:
            raise InvalidInputError(f"after must be an id that a scan returned; got {after!r}")
        rows = walk_matching_rows(snapshot, compiled, start)
        if limit is not None:
            rows = itertools.islice(rows, check_count(limit, "limit", least=0))
        return Scan(map(snapshot.record_at, rows), snapshot)

    def search(
        self,
        query: ArrayLike,
        k: int = 10,
        *,
        where: Where = None,
        recall: float | None = None,
        effort: int | None = None,
        exact: bool = False,
        using: str = DEFAULT_INDEX,
    ) -> Hits:
        """The `k` nearest rows that match `where`, nearest first.

        `recall` picks a point on the measured curve of the index named `using`, `effort` sets
        its raw knob instead, and `exact` passes it over.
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
        if type(k) is not int or not 0 < k <= MAX_COUNT:
            k = check_count(k, "k")
        searcher, effort, note = check_route(snapshot, using, where, recall, effort, exact)
        found, plan = searcher.one(query, k, effort)
        return Hits(found, plan + note, snapshot)

    def search_many(
        self,
        queries: ArrayLike,
        k: int = 10,
        *,
        where: Where = None,
        recall: float | None = None,
        effort: int | None = None,
        exact: bool = False,
        threads: int | None = None,
        using: str = DEFAULT_INDEX,
    ) -> BatchHits:
        """`search` for each row of `queries`, on up to `threads` threads."""
        snapshot = self._current()
        matrix, k = as_queries(queries, self.dim), check_count(k, "k")
        wanted = self._threads if threads is None else check_count(threads, "threads")
        workers = Workers(min(wanted, self._threads))
        route = check_route(snapshot, using, where, recall, effort, exact)
        found, plan = route.searcher.many(matrix, k, route.effort, workers)
        return BatchHits(found, plan + route.note, snapshot)


def check_route(
    snapshot: Snapshot,
    using: str,
    where: Where,
    recall: float | None,
    effort: int | None,
    exact: bool = False,
) -> Route:
    """Checks a search's options and plans it. Those without a filter are checked only once."""
    if where is None:
        try:
            return snapshot.routes[using, recall, effort, exact]
        except (KeyError, TypeError):
            pass
    if (recall is not None) + (effort is not None) + bool(exact) > 1:
        raise InvalidInputError(
            "give only one of recall, effort and exact; "
            f"got recall={recall!r}, effort={effort!r}, exact={exact!r}"
        )
    using, recall, exact = check_index_name(using), check_recall(recall), bool(exact)
    effort = None if effort is None else check_count(effort, "effort")
    route = plan_route(snapshot, using, check_filter(where), recall, effort, exact)
    if where is None:
        if len(snapshot.routes) >= _REMEMBERED_ROUTES:
            snapshot.routes.clear()
        snapshot.routes[using, recall, effort, exact] = route
    return route
