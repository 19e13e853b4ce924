"""pandas, Polars and Arrow tables into writes, and out of hits and scans."""

from collections.abc import Iterable, Iterator, Sequence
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
from vstore.errors import InvalidInputError
from vstore.extras import require
from vstore.kernels.found import distances_of, rows_of
from vstore.records import Record
from vstore.vectors import Array

_PURPOSE: Final = "a table in memory"
_SHOWN_ROWS: Final = 20

VectorColumn = str | Sequence[str] | None
# Some rows, by their numbers in a source.
Page = tuple[RowSource, Array]


def unpack_tables(
    ids: Any, vectors: Any, metadata: Any, id_column: str | None, vector_column: VectorColumn
) -> tuple[Any, Any, Any]:
    """The arguments of a write, with a table in place of all three, or of one, taken apart."""
    if vectors is not None and (id_column is not None or vector_column is not None):
        raise InvalidInputError("id_column and vector_column go with a table alone; got vectors")
    if vectors is None and (metadata is not None or not _is_table(ids)):
        raise InvalidInputError("a write needs ids and vectors, or one table; got no vectors")
    has_lists = hasattr(getattr(vectors, "type", None), "value_type")
    if vectors is not None and not has_lists and not _is_table(metadata):
        return ids, vectors, metadata

    pa = require("pyarrow", _PURPOSE)
    from vstore.formats import arrow_reading, batches, roles

    try:
        if vectors is None:
            table = pa.table(ids)
            table = arrow_reading.with_range_index(table, table.schema)
            found = arrow_reading.table_roles(table, batches.Choices(id_column, vector_column))
            if found.id is None:
                raise InvalidInputError("expected a column named id; name another with id_column")
            batch = arrow_reading.table_batch(table, found)
            return batch.ids, batch.vectors if len(table) else [], batch.metadata
        if _is_table(metadata):
            table = pa.table(metadata)
            names = [name for name in table.schema.names if name not in roles.INDEX_NAMES]
            metadata = arrow_reading.table_metadata(table, names) if names else None
        if has_lists:
            vectors = arrow_reading.column_vectors(vectors) if len(vectors) else []
    except pa.ArrowException as error:
        raise InvalidInputError(f"the table cannot be read as Arrow: {error}") from error
    return ids, vectors, metadata


def _is_table(value: object) -> bool:
    """A series of dicts speaks the protocol too, but is a plain sequence."""
    is_column = len(getattr(value, "shape", ())) == 1 or hasattr(value, "chunks")
    return hasattr(value, "__arrow_c_stream__") and not is_column


class Tabular:
    """Gives records or hits as a table: `id`, `distance`, `vector`, and the metadata's keys.

    Keys whose values differ in type, or whose names are taken, share a JSON column, `metadata`.
    """

    __slots__ = ()
    _snapshot: Snapshot

    def to_arrow(self, *, vectors: bool = True) -> Any:
        """A `pyarrow.Table`."""
        pa = require("pyarrow", _PURPOSE)
        from vstore.formats.arrow_writing import id_column, metadata_columns, vector_column
        from vstore.formats.fields import FieldPlanner

        pages, extra = self._pages_and_columns()
        planner = FieldPlanner(exact=False, fits=lambda key, _: key not in extra)

        def as_table(source: RowSource, rows: Array) -> tuple[Any, Any]:
            columns = {"id": id_column(id_buffers_at(source, rows))}
            if vectors:
                columns["vector"] = vector_column(vectors_at(source, rows))
            fields, metadata = metadata_columns(planner, metadata_at(source, rows))
            return fields, pa.table(columns | metadata)

        # A page is laid out for the rows up to it, and again if later ones call for other columns.
        pages = list(joined_pages(pages)) or [(self._snapshot, NO_INTS)]
        made, final = [as_table(*page) for page in pages], planner.plan()
        table = pa.concat_tables(
            table if fields == final else as_table(*page)[1]
            for page, (fields, table) in zip(pages, made, strict=True)
        )
        for place, (name, values) in enumerate(extra.items(), 1):
            table = table.add_column(place, name, pa.array(values))
        return table

    def to_pandas(self, *, vectors: bool = True) -> Any:
        return self.to_arrow(vectors=vectors).to_pandas()

    def to_polars(self, *, vectors: bool = True) -> Any:
        import polars

        return polars.from_arrow(self.to_arrow(vectors=vectors))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def _pages_and_columns(self) -> tuple[list[Page], dict[str, Array]]:
        raise NotImplementedError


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
