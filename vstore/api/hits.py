"""Search results. They hold their snapshot, and decode nothing until it is read."""

from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np

from vstore.api.tables import TabularBatch, TabularHits
from vstore.engine.snapshot import Snapshot
from vstore.kernels.found import distances_of, ids_of, rows_of
from vstore.records import Id
from vstore.vectors import Array

_SHOWN_HITS = 10


class Hit:
    """One row that a search found, as it was at the time of the search."""

    __slots__ = ("_metadata", "_row", "_snapshot", "distance", "id")

    def __init__(self, id: Id, distance: float, row: int, snapshot: Snapshot) -> None:
        self.id = id
        self.distance = distance
        self._row = row
        self._snapshot = snapshot
        self._metadata: dict[str, Any] | None = None

    @property
    def metadata(self) -> dict[str, Any]:
        if self._metadata is None:
            self._metadata = self._snapshot.metadata_at(self._row)
        return self._metadata

    @property
    def vector(self) -> Array:
        return self._snapshot.vector_at(self._row)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Hit):
            return NotImplemented
        return (self.id, self.distance, self.metadata) == (other.id, other.distance, other.metadata)

    def __hash__(self) -> int:
        return hash((self.id, self.distance))

    def __repr__(self) -> str:
        return f"Hit(id={self.id!r}, distance={self.distance:.6g}, metadata={self.metadata!r})"


def _string_ids(found: Array, snapshot: Snapshot) -> Array:
    rows = rows_of(found)
    names = [snapshot.id_at(row) for row in rows.ravel().tolist()]
    return np.array(names, object).reshape(rows.shape)


class Hits(TabularHits, Sequence[Hit]):
    """The hits of one query, nearest first. `plan` names the index kind or scan that ran."""

    __slots__ = ("_found", "_snapshot", "plan")

    def __init__(self, found: Array, plan: str, snapshot: Snapshot) -> None:
        self._found = found
        self.plan = plan
        self._snapshot = snapshot

    @property
    def ids(self) -> Array:
        """int64, or `str` objects."""
        if self._snapshot.has_names:
            return _string_ids(self._found, self._snapshot)
        return self._found[0]  # type: ignore[no-any-return]

    @property
    def distances(self) -> Array:
        return distances_of(self._found)

    def __len__(self) -> int:
        return int(self._found.shape[1])

    def __iter__(self) -> Iterator[Hit]:
        columns = (self.ids.tolist(), self.distances.tolist(), rows_of(self._found).tolist())
        for id, distance, row in zip(*columns, strict=True):
            yield Hit(id, distance, row, self._snapshot)

    @overload
    def __getitem__(self, position: int) -> Hit: ...
    @overload
    def __getitem__(self, position: slice) -> "Hits": ...
    def __getitem__(self, position: int | slice) -> "Hit | Hits":
        if isinstance(position, slice):
            return Hits(self._found[:, position], self.plan, self._snapshot)
        start = range(len(self))[position]
        return next(iter(self[start : start + 1]))

    __hash__ = None  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, Hits | list) else NotImplemented

    def __repr__(self) -> str:
        shown = [f"({hit.id!r}, {hit.distance:.6g})" for hit in self[:_SHOWN_HITS]]
        if len(self) > _SHOWN_HITS:
            shown.append(f"... {len(self) - _SHOWN_HITS} more")
        return f"Hits([{', '.join(shown)}], plan={self.plan!r})"


class BatchHits(TabularBatch, Sequence[Hits]):
    """The hits of many queries. `ids` and `distances` have the shape (queries, hits)."""

    __slots__ = ("_found", "_snapshot", "plan")

    def __init__(self, found: Array, plan: str, snapshot: Snapshot) -> None:
        self._found = found
        self.plan = plan
        self._snapshot = snapshot

    @property
    def ids(self) -> Array:
        if self._snapshot.has_names:
            return _string_ids(self._found, self._snapshot)
        return ids_of(self._found)

    @property
    def distances(self) -> Array:
        return distances_of(self._found)

    def __len__(self) -> int:
        return len(self._found)

    @overload
    def __getitem__(self, position: int) -> Hits: ...
    @overload
    def __getitem__(self, position: slice) -> "BatchHits": ...
    def __getitem__(self, position: int | slice) -> "Hits | BatchHits":
        if isinstance(position, slice):
            return BatchHits(self._found[position], self.plan, self._snapshot)
        return Hits(self._found[position], self.plan, self._snapshot)

    def __repr__(self) -> str:
        queries, _, hits = self._found.shape
        return f"BatchHits(queries={queries}, hits_each={hits}, plan={self.plan!r})"
