"""The write calls, which a store and its transactions share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from numpy.typing import ArrayLike

from vstore.api.ids import check_distinct_ids
from vstore.api.options import check_edit, check_filter
from vstore.api.reading import Getter, Where
from vstore.api.rows import check_metadata, check_vectors
from vstore.api.table_input import VectorColumn, unpack_tables
from vstore.engine import edits
from vstore.engine.changes import Ids
from vstore.engine.draft import Draft
from vstore.errors import InvalidInputError
from vstore.filters import Filter
from vstore.records import Id
from vstore.storage.locks import leaving_no_lock
from vstore.vectors import Array

OneOrManyIds = Id | Iterable[Id]
OneOrManyDicts = Mapping[str, Any] | Iterable[Mapping[str, Any] | None] | None


class Writer(Getter):
    """Each call is all or nothing. One id, vector and dict may stand for a batch of one."""

    _writing: Callable[[], AbstractContextManager[Draft]]

    def add(
        self,
        ids: Any,
        vectors: ArrayLike | None = None,
        metadata: OneOrManyDicts = None,
        *,
        id_column: str | None = None,
        vector_column: VectorColumn = None,
    ) -> None:
        """Inserts rows, or a pandas, Polars or Arrow table of them. No id may exist yet."""
        rows = unpack_tables(ids, vectors, metadata, id_column, vector_column)
        self._insert(*rows, replace=False)

    def upsert(
        self,
        ids: Any,
        vectors: ArrayLike | None = None,
        metadata: OneOrManyDicts = None,
        *,
        id_column: str | None = None,
        vector_column: VectorColumn = None,
    ) -> None:
        """Like `add`, but replaces whole the rows whose ids exist."""
        rows = unpack_tables(ids, vectors, metadata, id_column, vector_column)
        self._insert(*rows, replace=True)

    @leaving_no_lock
    def update(
        self,
        ids: OneOrManyIds | None = None,
        *,
        where: Where = None,
        set: Mapping[str, Any] | None = None,
        unset: str | Iterable[str] | None = None,
        vectors: ArrayLike | None = None,
    ) -> int:
        """Sets and removes top-level metadata keys, and replaces vectors (one for each id).

        Touches the rows that are among `ids` and match `where`, and returns their number.
        """
        checked, compiled = check_targets("update", ids, where, vectors)
        if set is None and unset is None and vectors is None:
            raise InvalidInputError("update needs set, unset or vectors; got none of them")
        edit = check_edit(set, unset)
        if vectors is None:
            with self._writing() as draft:
                return edits.revise(draft, checked, compiled, edit)
        if checked is None:
            raise InvalidInputError("update needs ids to go with vectors; got only a filter")
        blocks = self._vector_blocks(vectors, len(checked))
        with self._writing() as draft:
            return edits.replace_vectors(draft, checked, compiled, blocks, edit)

    @leaving_no_lock
    def delete(self, ids: OneOrManyIds | None = None, *, where: Where = None) -> int:
        """Removes the rows that are among `ids` and match `where`, and returns their number."""
        checked, compiled = check_targets("delete", ids, where)
        with self._writing() as draft:
            return edits.delete(draft, checked, compiled)

    @leaving_no_lock
    def _insert(self, ids: object, vectors: object, metadata: object, replace: bool) -> None:
        checked = check_distinct_ids(ids)
        blocks = self._vector_blocks(vectors, len(checked))
        encoded = check_metadata(metadata, len(checked))
        with self._writing() as draft:
            edits.insert(draft, checked, blocks, encoded, replace)

    def _vector_blocks(self, vectors: object, rows: int) -> Iterator[Array]:
        manifest = self._current().manifest
        return check_vectors(vectors, rows, manifest.dim, manifest.dtype, manifest.metric)


class Transaction(Writer):
    """Writes that commit together. Its look-ups see them at once, and nobody else's do."""

    def __init__(self, draft: Draft) -> None:
        self._current = lambda: draft.snapshot
        self._writing = lambda: nullcontext(draft)


def check_targets(
    call: str, ids: object, where: Where, vectors: object = None
) -> tuple[Ids | None, Filter | None]:
    compiled = check_filter(where)
    if ids is None and compiled is None:
        raise InvalidInputError(f"{call} needs ids or a filter that is not empty; got neither")
    return None if ids is None else check_distinct_ids(ids, vectors is not None), compiled
