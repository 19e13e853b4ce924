"""Hits and scans as pandas, Polars and Arrow tables."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, Final

import numpy as np

from vstore.display import html_table
from vstore.engine.changes import NO_INTS
from vstore.engine.gathering import (
    RowSource,
    id_buffers_at,
    joined_pages,
    metadata_at,
    records_at,
    vectors_at,
)
from vstore.engine.snapshot import Snapshot
from vstore.extras import require
from vstore.kernels.found import distances_of, rows_of
from vstore.records import Record
from vstore.vectors import Array

_SHOWN_ROWS: Final = 20

# Some rows, by their numbers in a source.
Page = tuple[RowSource, Array]


class Tabular:
    """Gives records or hits as a table: `id`, `distance`, `vector`, and the metadata's keys.

    Keys whose values differ in type, or whose names are taken, share a JSON column, `metadata`.
    """

    __slots__ = ()
    _snapshot: Snapshot

    def to_arrow(self, *, vectors: bool = True) -> Any:
        """A `pyarrow.Table`."""
        return _as_arrow(*self._joined_pages(), vectors)

    def to_pandas(self, *, vectors: bool = True) -> Any:
        """Each cell of `vector` is a NumPy array."""
        pages, extra = self._joined_pages()
        frame = _as_arrow(pages, extra, vectors=False).to_pandas()
        if vectors:  # By way of Arrow, they would be copied twice more.
            cells = chain.from_iterable(vectors_at(*page) for page in pages)
            frame.insert(1 + len(extra), "vector", np.fromiter(cells, object, len(frame)))
        return frame

    def to_polars(self, *, vectors: bool = True) -> Any:
        import polars

        return polars.from_arrow(self.to_arrow(vectors=vectors))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def _joined_pages(self) -> tuple[list[Page], dict[str, Array]]:
        """At least one."""
        require("pyarrow", "a table in memory")
        pages, extra = self._pages_and_columns()
        return list(joined_pages(pages)) or [(self._snapshot, NO_INTS)], extra

    def _pages_and_columns(self) -> tuple[list[Page], dict[str, Array]]:
        raise NotImplementedError


def _as_arrow(pages: list[Page], extra: dict[str, Array], vectors: bool) -> Any:
    import pyarrow as pa

    from vstore.formats.arrow_writing import id_column, metadata_columns, vector_column
    from vstore.formats.fields import FieldPlanner

    planner = FieldPlanner(exact=False, fits=lambda key, _: key not in extra)

    def as_table(source: RowSource, rows: Array) -> tuple[Any, Any]:
        columns = {"id": id_column(id_buffers_at(source, rows))}
        if vectors:
            columns["vector"] = vector_column(vectors_at(source, rows))
        fields, metadata = metadata_columns(planner, metadata_at(source, rows))
        return fields, pa.table(columns | metadata)

    # A page is laid out for the rows up to it, and again if later ones call for other columns.
    made, final = [as_table(*page) for page in pages], planner.plan()
    table = pa.concat_tables(
        table if fields == final else as_table(*page)[1]
        for page, (fields, table) in zip(pages, made, strict=True)
    )
    for place, (name, values) in enumerate(extra.items(), 1):
        table = table.add_column(place, name, pa.array(values))
    return table


class TabularHits(Tabular):
    """For a sequence of hits."""

    __slots__ = ()

    def _pages_and_columns(self: Any) -> tuple[list[Page], dict[str, Array]]:
        return [(self._snapshot, rows_of(self._found))], _measures(self)

    def _repr_html_(self: Any) -> str:
        hits = self[:_SHOWN_ROWS]
        measures = _measures(hits)
        rows = (
            [hit.id, *(float(values[rank]) for values in measures.values()), hit.metadata]
            for rank, hit in enumerate(hits)
        )
        shown = f"{len(hits)} of " if len(hits) < len(self) else ""
        caption = f"{shown}{len(self)} hits: {self.plan}"
        return html_table(caption, ["id", *measures, "metadata"], rows)


class TabularBatch(Tabular):
    """For the hits of many queries, which the column `query` numbers."""

    __slots__ = ()

    def _pages_and_columns(self: Any) -> tuple[list[Page], dict[str, Array]]:
        each = [hits._found for hits in self]
        found = np.concatenate([np.empty((2, 0), np.int64), *each], axis=1)
        queries = np.repeat(np.arange(len(each)), np.array([hits.shape[1] for hits in each], int))
        columns = {"query": queries, "distance": distances_of(found)}
        return [(self._snapshot, rows_of(found))], columns


def _measures(hits: Any) -> dict[str, Array]:
    """Only a search for words has scores."""
    scores = {"score": hits.scores} if hasattr(hits, "scores") else {}
    return {"distance": hits.distances, **scores}


class Scan(Tabular, Iterator[Record]):
    """A stream of records. Making a table of it takes those that are left."""

    __slots__ = ("_page", "_pages", "_ready", "_snapshot")

    def __init__(self, pages: Iterable[Page], snapshot: Snapshot) -> None:
        self._pages = iter(pages)
        self._snapshot = snapshot
        # The page that is being read, and its records that are left, the last first.
        self._page: Page = snapshot, NO_INTS
        self._ready: list[Record] = []

    def __next__(self) -> Record:
        while not self._ready:
            self._page = next(self._pages)
            self._ready = records_at(*self._page)[::-1]
        return self._ready.pop()

    def _pages_and_columns(self) -> tuple[list[Page], dict[str, Array]]:
        (source, rows), left = self._page, len(self._ready)
        self._ready = []
        return [*([(source, rows[-left:])] if left else []), *self._pages], {}
