"""Search results. They hold their snapshot, and decode nothing until it is read."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple, overload

import msgspec
import numpy as np

from vstore.api.tables import TabularBatch, TabularHits
from vstore.engine.gathering import ids_at
from vstore.engine.snapshot import Snapshot
from vstore.kernels.found import distances_of, ids_of, rows_of
from vstore.metadata import decode_filled
from vstore.records import Id
from vstore.vectors import Array

_SHOWN_HITS = 10
# Up to this many string ids are quicker to read with the rest of their hits than in bulk.
_FEW_HITS = 100


class _Carried(NamedTuple):
    """Stands in for the snapshot of a hit that has left it."""

    vector: Array

    def vector_at(self, row: int) -> Array:
        return self.vector.copy()


class Hit(msgspec.Struct, eq=False):
    """One row that a search found, as it was at the time of the search.

    Only text and hybrid searches give a `score`, and a text search gives None for `distance`.
    """

    id: Id
    distance: float
    score: float | None
    _row: int
    # Encoded until it is first asked for; None if it has not been read from the snapshot either.
    _metadata: Any
    _snapshot: Snapshot

    @property
    def metadata(self) -> dict[str, Any]:
        metadata = self._metadata
        if type(metadata) is not dict:
            if metadata is None:
                metadata = self._snapshot.encoded_metadata_at(self._row)
            self._metadata = metadata = decode_filled(metadata) if metadata else {}
        return metadata  # type: ignore[no-any-return]

    @property
    def vector(self) -> Array:
        return self._snapshot.vector_at(self._row)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, or a hit in another process, carries its own vector and metadata."""
        held = _Carried(self.vector) if isinstance(self._snapshot, Snapshot) else self._snapshot
        return Hit, (self.id, self.distance, self.score, self._row, self.metadata, held)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Hit):
            return NotImplemented
        same = (self.id, self.distance, self.score) == (other.id, other.distance, other.score)
        return same and self.metadata == other.metadata

    def __hash__(self) -> int:
        return hash((self.id, self.distance))

    def __repr__(self) -> str:
        measures = {"distance": self.distance, "score": self.score}
        shown = "".join(f"{name}={m:.6g}, " for name, m in measures.items() if m is not None)
        return f"Hit(id={self.id!r}, {shown}metadata={self.metadata!r})"

    # Else the library rich would print the private fields.
    __rich_repr__ = None  # type: ignore[assignment]


def _string_ids(found: Array, snapshot: Snapshot) -> Array:
    rows = rows_of(found)
    return np.fromiter(ids_at(snapshot, rows.ravel()), object, rows.size).reshape(rows.shape)


class Hits(TabularHits, Sequence[Hit]):
    """The hits of one query, nearest first. `plan` names the index kind or scan that ran."""

    __slots__ = ("_found", "_snapshot", "plan")

    def __init__(self, found: Array, plan: str, snapshot: Snapshot) -> None:
        if snapshot.checks_hits:
            snapshot.check_hits(found)
        self._found = found
        self.plan = plan
        self._snapshot = snapshot

    @property
    def ids(self) -> Array:
        """int64, or `str` objects."""
        if not self._snapshot.has_names:
            return self._found[0].copy()  # type: ignore[no-any-return]
        if (count := self._found.shape[1]) <= _FEW_HITS:
            return np.fromiter(self._columns()[0], object, count)
        return _string_ids(self._found, self._snapshot)

    @property
    def distances(self) -> Array:
        return distances_of(self._found)

    def __len__(self) -> int:
        return int(self._found.shape[1])

    def __iter__(self) -> Iterator[Hit]:
        ids, distances, rows, metadata = self._columns()
        return map(Hit, ids, distances, repeat(None), rows, metadata, repeat(self._snapshot))

    def _columns(self) -> Sequence[Iterable[Any]]:
        """The hits' ids, distances, rows and encoded metadata."""
        return self._snapshot.read_hits(self._found)

    def _slice(self, places: slice) -> "Hits":
        return Hits(self._found[:, places], self.plan, self._snapshot)

    @overload
    def __getitem__(self, position: int) -> Hit: ...
    @overload
    def __getitem__(self, position: slice) -> "Hits": ...
    def __getitem__(self, position: int | slice) -> "Hit | Hits":
        if isinstance(position, slice):
            return self._slice(position)
        start = range(len(self))[position]
        return next(iter(self[start : start + 1]))

    __hash__ = None  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, Hits | list) else NotImplemented

    def __repr__(self) -> str:
        shown = [f"({hit.id!r}, {hit.score or hit.distance:.6g})" for hit in self[:_SHOWN_HITS]]
        if len(self) > _SHOWN_HITS:
            shown.append(f"... {len(self) - _SHOWN_HITS} more")
        return f"Hits([{', '.join(shown)}], plan={self.plan!r})"


class ScoredHits(Hits):
    """The hits of a text or hybrid search, with the array `scores`, highest first."""

    __slots__ = ("_measured", "_scores")

    def __init__(
        self, found: Array, plan: str, snapshot: Snapshot, scores: Array, measured: bool
    ) -> None:
        super().__init__(found, plan, snapshot)
        self._scores = scores
        self._measured = measured

    @property
    def scores(self) -> Array:
        return self._scores.copy()

    @property
    def distances(self) -> Array:
        """NaN in a text search."""
        return super().distances if self._measured else np.full(len(self), np.nan, np.float32)

    def __iter__(self) -> Iterator[Hit]:
        ids, distances, rows, metadata = self._columns()
        distances = distances if self._measured else repeat(None)
        return map(
            Hit, ids, distances, self._scores.tolist(), rows, metadata, repeat(self._snapshot)
        )

    def _slice(self, places: slice) -> Hits:
        found, scores = self._found[:, places], self._scores[places]
        return ScoredHits(found, self.plan, self._snapshot, scores, self._measured)


class BatchHits(TabularBatch, Sequence[Hits]):
    """The hits of many queries. `ids` and `distances` have the shape (queries, hits).

    With `max_distance`, they are lists that hold an array for each query.
    """

    __slots__ = ("_found", "_snapshot", "plan")

    def __init__(self, found: Any, plan: str, snapshot: Snapshot) -> None:
        if snapshot.checks_hits and not isinstance(found, list):  # A list is read through `Hits`.
            snapshot.check_hits(found)
        self._found = found
        self.plan = plan
        self._snapshot = snapshot

    @property
    def ids(self) -> Any:
        if isinstance(self._found, list):
            return [hits.ids for hits in self]
        if self._snapshot.has_names:
            return _string_ids(self._found, self._snapshot)
        return ids_of(self._found).copy()

    @property
    def distances(self) -> Any:
        if isinstance(self._found, list):
            return [hits.distances for hits in self]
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
        if isinstance(self._found, list):
            hits = f"hits={sum(map(len, self))}"
        else:
            hits = f"hits_each={self._found.shape[2]}"
        return f"BatchHits(queries={len(self)}, {hits}, plan={self.plan!r})"
