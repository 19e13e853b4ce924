"""pandas, Polars and Arrow tables into writes, and out of hits and scans."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Final

import numpy as np

from vstore.display import html_table
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.extras import require
from vstore.records import Record

_PURPOSE: Final = "a table in memory"
_SHOWN_ROWS: Final = 20

VectorColumn = str | Sequence[str] | None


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
        from vstore.formats import arrow_writing, fields

        rows, extra = self._rows_and_columns()
        snapshot = self._snapshot
        columns = {"id": arrow_writing.id_column([row.id for row in rows], snapshot.has_names)}
        columns |= extra
        if vectors:
            matrix = np.array([row.vector for row in rows], snapshot.dtype)
            columns["vector"] = arrow_writing.vector_column(
                matrix.reshape(-1, snapshot.manifest.dim)
            )
        metadata = [row.metadata for row in rows]
        plan = fields.plan_fields(metadata, exact=False, fits=lambda key, _: key not in extra)
        return pa.table(columns | arrow_writing.metadata_columns(plan, metadata))

    def to_pandas(self, *, vectors: bool = True) -> Any:
        return self.to_arrow(vectors=vectors).to_pandas()

    def to_polars(self, *, vectors: bool = True) -> Any:
        import polars

        return polars.from_arrow(self.to_arrow(vectors=vectors))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def _rows_and_columns(self) -> tuple[list[Any], dict[str, Any]]:
        raise NotImplementedError


class TabularHits(Tabular):
    """For a sequence of hits."""

    __slots__ = ()

    def _rows_and_columns(self: Any) -> tuple[list[Any], dict[str, Any]]:
        hits = list(self)
        return hits, _measures(hits)

    def _repr_html_(self: Any) -> str:
        hits = list(self[:_SHOWN_ROWS])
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

    def _rows_and_columns(self: Any) -> tuple[list[Any], dict[str, Any]]:
        hits = [hit for result in self for hit in result]
        queries = np.repeat(np.arange(len(self)), np.array([len(each) for each in self], int))
        return hits, {"query": queries, **_measures(hits)}


def _measures(hits: Sequence[Any]) -> dict[str, Any]:
    """Only a search for words has scores."""
    names = ["distance", "score"] if hits and hits[0].score is not None else ["distance"]
    return {name: np.array([getattr(hit, name) for hit in hits], np.float32) for name in names}


class Scan(Tabular, Iterator[Record]):
    """A stream of records. Making a table of it takes those that are left."""

    __slots__ = ("_records", "_snapshot")

    def __init__(self, records: Iterable[Record], snapshot: Snapshot) -> None:
        self._records = iter(records)
        self._snapshot = snapshot

    def __next__(self) -> Record:
        return next(self._records)

    def _rows_and_columns(self) -> tuple[list[Any], dict[str, Any]]:
        return list(self._records), {}
