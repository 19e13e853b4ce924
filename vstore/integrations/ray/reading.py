"""The read and search calls of a sharded store. Each needs an answer from every shard it asks."""

import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, Final

import numpy as np
import ray
from numpy.typing import ArrayLike

from vstore.api import options
from vstore.api.hits import BatchHits, Hits
from vstore.api.ids import check_id, check_ids
from vstore.api.searching import SearchOptions, Where
from vstore.api.tables import Page, Scan
from vstore.engine.pages import page_of
from vstore.engine.planner import DEFAULT_INDEX
from vstore.engine.rankers import Ranking
from vstore.errors import ClosedError, InvalidInputError
from vstore.filters import Filter
from vstore.filters.tree import Node
from vstore.integrations.ray.actors import Actors
from vstore.integrations.ray.merging import Gathered, MergedBatch, MergedHits, merge, merged_plan
from vstore.integrations.ray.parcels import Answer
from vstore.kernels.found import distances_of, ids_of, rows_of
from vstore.matrices import as_queries, as_query
from vstore.records import Id, Record
from vstore.vectors import Array

_PAGE_VALUES: Final = 1 << 20
_PAGE_ROWS: Final = 4096
# Ray sends a value of up to 100 KB inside its call or reply. A larger one goes through the object
# store, which adds milliseconds but is quicker from about a megabyte on.
_PIECE_BYTES: Final = 90_000
_STORED_BYTES: Final = 1 << 20


def tree_of(where: Filter | None) -> Node | None:
    """The part of a filter that travels."""
    return None if where is None else where.tree


class ShardedReader:
    _actors: Actors
    dim: int

    def __len__(self) -> int:
        return self.count()

    def __contains__(self, id: object) -> bool:
        return self.get(id) is not None  # type: ignore[arg-type]

    def count(self, where: Where = None) -> int:
        """How many rows match."""
        options.check_filter(where)
        return sum(self._actors.ask_all("read", "count", where))

    def get(self, id: Id) -> Record | None:
        """The row with this id, or None."""
        check_id(id)
        return self.get_many([id])[0]

    def get_many(self, ids: Iterable[Id]) -> list[Record | None]:
        """The row of each id, in the same order, with None for a missing one."""
        checked, gathered = check_ids(ids), self._gathered()
        shares = self._actors.split(checked)
        fetched = self._actors.ask("fetch", {n: [checked.take(p)] for n, p in shares.items()})
        records: list[Record | None] = [None] * len(checked)
        for places, (stored, parcel) in zip(shares.values(), fetched, strict=True):
            for place, row in zip(places[stored].tolist(), gathered.add(parcel), strict=True):
                records[place] = gathered.record_at(row)
        return records

    def scan(
        self, where: Where = None, *, after: Id | None = None, limit: int | None = None
    ) -> Scan:
        """Streams the matching rows, shard after shard, each as it was at this call.

        `after` is the last id of the page before. It may have been deleted since.
        """
        actors, tree, scan = self._actors, tree_of(options.check_filter(where)), os.urandom(16)
        left = 2**63 if limit is None else options.check_count(limit, "limit", least=0)
        first = 0
        if after is not None:
            check_id(after)
            (first,) = actors.split(check_ids(after))
        shards = range(first, actors.layout.shards)
        try:
            starts = actors.ask(
                "begin_scan", {n: [scan, after if n == first else None] for n in shards}
            )
        except BaseException:
            _end_scan(actors, scan)
            raise
        pages = self._pages(scan, tree, dict(zip(shards, starts, strict=True)), left)
        weakref.finalize(pages, _end_scan, actors, scan).atexit = False
        return Scan(pages, self._gathered())

    def search(self, query: ArrayLike, k: int | None = 10, **search_options: Any) -> Hits:
        """`Store.search`, with all of its options."""
        return self._search(as_query(query, self.dim), k, SearchOptions(**search_options))

    def similar(self, id: Id, k: int | None = 10, **search_options: Any) -> Hits:
        """`search` with a stored row's vector, leaving that row out."""
        if (record := self.get(id)) is None:
            raise InvalidInputError(f"similar needs the id of a stored row; got {id!r}")
        query = as_query(record.vector, self.dim)
        return self._search(query, k, SearchOptions(**search_options), left_out=record.id)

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
        metadata: bool = True,
        vectors: bool = False,
    ) -> BatchHits:
        """`Store.search_many`. `metadata` and `vectors` say what the shards send with each hit."""
        self._actors.require_open()
        matrix, limit = as_queries(queries, self.dim), options.check_max_distance(max_distance)
        k, gathered = options.check_k(k, limit), self._gathered()
        options.check_filter(where)
        given: dict[str, Any] = {"k": k, "where": where, "max_distance": limit, "threads": threads}
        given |= {"recall": recall, "effort": effort, "exact": exact, "using": using}
        if matrix.nbytes > _STORED_BYTES:
            pieces = [ray.put(matrix)]
        else:
            pieces = np.array_split(matrix, matrix.nbytes // _PIECE_BYTES + 1)
        replies = self._actors.ask_all("search_many", given, metadata, vectors, *pieces)
        answers = [Answer(parcel, *rest) for parcel, rest in replies]
        merged, counts = merge(answers, k, gathered)
        found: Any
        if limit is None:
            found = merged.reshape(2, len(matrix), counts.max(initial=0)).swapaxes(0, 1)
        else:
            found = np.split(merged, counts.cumsum(), axis=1)[:-1]
        return MergedBatch(found, merged_plan(answers), gathered)

    def _search(
        self, query: Array, k: int | None, given: SearchOptions, left_out: Id | None = None
    ) -> Hits:
        """Pages, groups and diverse hits are cut from the merged ranking, as a store cuts them."""
        limit = options.check_max_distance(given.max_distance)
        page = options.check_page(k, given.offset, limit, given.group_by, given.diversity)
        gathered, sent = self._gathered(), given._replace(where=None, max_distance=limit)
        first_rows: dict[Id, int] = {}

        def ranker(where: Filter | None, depth: int, passed: int) -> Ranking:
            wanted = min(depth + (left_out is not None), options.MAX_COUNT)
            answers = self._actors.ask_all("rank", query, wanted, tree_of(where), sent)
            found, _ = merge(answers, wanted, gathered)
            # A row that a deeper search finds again must keep its number.
            rows = rows_of(found)
            numbers = [first_rows.setdefault(gathered.id_at(row), row) for row in rows.tolist()]
            found[1] += np.array(numbers, np.int64) - rows
            if left_out in first_rows:
                found = found[:, rows_of(found) != first_rows[left_out]]
            return Ranking(found, None, merged_plan(answers), len(rows) < wanted)

        found, _, plan, _ = page_of(gathered, ranker, options.check_filter(given.where), page)
        if not page.diversity:
            found = found[:, np.lexsort((ids_of(found), distances_of(found)))]
        return MergedHits(found, plan, gathered)

    def _pages(
        self, scan: bytes, where: Node | None, starts: dict[int, int], left: int
    ) -> Iterator[Page]:
        size = min(_PAGE_VALUES // self.dim, _PAGE_ROWS)
        while starts and left:
            number, wanted, gathered = min(starts), min(size, left), self._gathered()
            request = {number: [scan, where, starts[number], wanted]}
            ((parcel, starts[number]),) = self._actors.ask("scan_page", request)
            rows = gathered.add(parcel)
            del parcel
            yield gathered, np.array(rows, np.int64)
            left -= len(rows)
            if len(rows) < wanted:
                del starts[number]
        _end_scan(self._actors, scan)

    def _gathered(self) -> Any:
        gathered = Gathered(self._actors.layout)
        gathered.has_names = self._actors.id_kind == "str"
        return gathered


def _end_scan(actors: Actors, scan: bytes) -> None:
    with suppress(ClosedError):
        actors.start("end_scan", actors.to_all(scan))
