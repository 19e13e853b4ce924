"""The write calls of a sharded store. A batch is checked whole, and then split among the shards."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vstore.api.attrs import Attrs
from vstore.api.ids import check_distinct_ids
from vstore.api.options import check_edit
from vstore.api.rows import check_metadata, check_vectors
from vstore.api.searching import Where
from vstore.api.table_input import VectorColumn, unpack_tables
from vstore.api.writing import OneOrManyDicts, OneOrManyIds, check_targets
from vstore.engine.changes import Ids
from vstore.errors import InvalidInputError
from vstore.integrations.ray.actors import Actors
from vstore.integrations.ray.layout import IDENTITY_KEY
from vstore.integrations.ray.reading import tree_of
from vstore.integrations.ray.receipts import RECEIPTS_KEY, new_ticket, resumable_ticket
from vstore.integrations.ray.shard import Part
from vstore.storage.manifest import IdKind
from vstore.vectors import Array

RESERVED_KEYS = frozenset({IDENTITY_KEY, RECEIPTS_KEY})


class ShardedWriter:
    """Each call is all or nothing on each shard. If a shard fails, repeat the call."""

    _actors: Actors

    def add(
        self,
        ids: Any,
        vectors: ArrayLike | None = None,
        metadata: OneOrManyDicts = None,
        *,
        id_column: str | None = None,
        vector_column: VectorColumn = None,
    ) -> None:
        """`Store.add`. As this thread's next write, the same call finishes one that failed."""
        actors, parts = self._actors, self._rows(ids, vectors, metadata, id_column, vector_column)
        with resumable_ticket((actors.path, actors.layout, parts)) as ticket:
            if len(parts) > 1:
                bare = {n: [ticket, Part(part.ids, part.places)] for n, part in parts.items()}
                actors.ask("check_new", bare)
            actors.write("insert", {n: [ticket, part, False] for n, part in parts.items()})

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
        self._upsert(self._rows(ids, vectors, metadata, id_column, vector_column))

    def upsert_dataset(
        self, dataset: Any, *, id_column: str | None = None, vector_column: VectorColumn = None
    ) -> int:
        """Upserts a Ray Data dataset, block by block from its own tasks. Returns its row count."""
        from vstore.integrations.ray.datasets import load  # Ray Data takes a second to import.

        self._actors.require_writable()
        return load(dataset, self.upsert, {"id_column": id_column, "vector_column": vector_column})

    def update(
        self,
        ids: OneOrManyIds | None = None,
        *,
        where: Where = None,
        set: Mapping[str, Any] | None = None,
        unset: str | Iterable[str] | None = None,
        vectors: ArrayLike | None = None,
    ) -> int:
        """`Store.update`."""
        checked, compiled = check_targets("update", ids, where, vectors)
        if set is None and unset is None and vectors is None:
            raise InvalidInputError("update needs set, unset or vectors; got none of them")
        if vectors is not None and checked is None:
            raise InvalidInputError("update needs ids to go with vectors; got only a filter")
        return self._edit("update", checked, vectors, tree_of(compiled), check_edit(set, unset))

    def delete(self, ids: OneOrManyIds | None = None, *, where: Where = None) -> int:
        """Removes the rows that are among `ids` and match `where`, and returns their number."""
        checked, compiled = check_targets("delete", ids, where)
        return self._edit("delete", checked, None, tree_of(compiled))

    def _rows(
        self, ids: Any, vectors: Any, metadata: Any, id_column: str | None, column: VectorColumn
    ) -> dict[int, Part]:
        if hasattr(ids, "write_datasink"):
            raise InvalidInputError("a Ray Data dataset goes to upsert_dataset")
        ids, vectors, metadata = unpack_tables(ids, vectors, metadata, id_column, column)
        checked = check_distinct_ids(ids)
        blocks = self._blocks(vectors, len(checked))
        return self._new_parts(checked, blocks, list(check_metadata(metadata, len(checked))))

    def _new_parts(
        self, ids: Ids, blocks: Iterable[Array], metadata: Sequence[bytes]
    ) -> dict[int, Part]:
        parts = self._parts(ids, blocks, metadata)
        if parts:
            self._fix_id_kind(ids.kind)
        return parts

    def _upsert(self, parts: Mapping[int, Part]) -> None:
        ticket = new_ticket()
        self._actors.write("insert", {n: [ticket, part, True] for n, part in parts.items()})

    def _edit(self, method: str, ids: Ids | None, vectors: object, *arguments: object) -> int:
        actors = self._actors
        actors.require_writable()
        if ids is None:
            return actors.write(method, actors.to_all(new_ticket(), None, *arguments))
        parts = self._parts(ids, () if vectors is None else self._blocks(vectors, len(ids)), ())
        ticket = new_ticket()
        return actors.write(method, {n: [ticket, part, *arguments] for n, part in parts.items()})

    def _blocks(self, vectors: object, rows: int) -> Iterator[Array]:
        layout = self._actors.layout
        return check_vectors(vectors, rows, layout.dim, layout.dtype, layout.metric)

    def _parts(
        self, ids: Ids, blocks: Iterable[Array], metadata: Sequence[bytes]
    ) -> dict[int, Part]:
        """Reads, and so checks, every block."""
        self._actors.require_writable()
        shares, start = self._actors.split(ids), 0
        taken: dict[int, list[Array]] = {number: [] for number in shares}
        for block in blocks:
            for number, places in shares.items():
                inside = places[slice(*places.searchsorted([start, start + len(block)]))]
                if len(inside):
                    taken[number].append(np.take(block, inside - start, axis=0))
            start += len(block)
        return {
            number: Part(
                ids.take(places),
                places,
                taken[number],
                [metadata[place] for place in places.tolist()] if metadata else (),
            )
            for number, places in shares.items()
        }

    def _fix_id_kind(self, kind: IdKind) -> None:
        """Shard 0 decides between racing first writes. No row is written until all have agreed."""
        if self._actors.id_kind != kind:
            self._actors.ask("fix_id_kind", {0: [kind]})
            self._actors.ask_all("fix_id_kind", kind)
            self._actors.id_kind = kind


class ShardedAttrs(Attrs):
    """`Store.attrs`, which shard 0 keeps."""

    def __init__(self, actors: Actors) -> None:
        self._actors = actors

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._actors.ask("change_attrs", {0: [check_edit(None, key)]})

    def update(self, other: Any = (), /, **more: Any) -> None:
        """Sets all the keys in one write."""
        values = dict(other, **more)
        if taken := RESERVED_KEYS & values.keys():
            raise InvalidInputError(f"the key {min(taken)!r} of attrs is the sharded store's own")
        self._actors.ask("change_attrs", {0: [check_edit(values, None)]})

    def _read(self) -> dict[str, Any]:
        (attrs,) = self._actors.ask("attrs", {0: []})
        return {key: value for key, value in attrs.items() if key not in RESERVED_KEYS}
