"""Merges the shards' answers, and presents them as a store's own results."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, Final

import numpy as np

from vstore.api.hits import BatchHits, Hits
from vstore.errors import InvalidInputError
from vstore.integrations.ray.layout import Layout
from vstore.integrations.ray.parcels import Answer, Parcel
from vstore.kernels.found import rows_of
from vstore.metadata import decode_metadata
from vstore.records import Id, IndexInfo, Record
from vstore.vectors import Array

_SIGN_BIT: Final = 2**31


class Gathered:
    """The rows that shards have sent, numbered in turn. To results, it is their snapshot."""

    checks_hits = False

    def __init__(self, layout: Layout) -> None:
        self.manifest = layout
        self.dtype = np.dtype(layout.dtype)
        self.has_names = False
        self.has_vectors = True
        self._parcels: list[Parcel] = []
        self._starts = [0]

    def add(self, parcel: Parcel) -> range:
        """The numbers of its rows."""
        self.has_names |= parcel.names is not None
        self.has_vectors &= parcel.vectors is not None
        self._parcels.append(_copied(parcel))
        self._starts.append(self._starts[-1] + len(parcel.keys))
        return range(*self._starts[-2:])

    def id_at(self, row: int) -> Id:
        parcel, place = self._find(row)
        return parcel.id_at(place)

    def encoded_metadata_at(self, row: int) -> bytes:
        parcel, place = self._find(row)
        if parcel.metadata is None:
            raise InvalidInputError("these hits have no metadata: search_many got metadata=False")
        return parcel.metadata.at(place)

    def metadata_at(self, row: int) -> dict[str, Any]:
        return decode_metadata(self.encoded_metadata_at(row))

    def vector_at(self, row: int) -> Array:
        parcel, place = self._find(row)
        if parcel.vectors is None:
            raise InvalidInputError("these hits have no vectors: pass vectors=True to search_many")
        vector: Array = parcel.vectors[place].copy()
        return vector

    def record_at(self, row: int) -> Record:
        return Record(self.id_at(row), self.vector_at(row), self.metadata_at(row))

    def _find(self, row: int) -> tuple[Parcel, int]:
        number = bisect_right(self._starts, row) - 1
        return self._parcels[number], row - self._starts[number]


def _copied(value: Any) -> Any:
    """A received array lies in Ray's object store, and would hold its whole message there."""
    if isinstance(value, tuple):
        return type(value)(*map(_copied, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def merge(answers: Sequence[Answer], k: int, gathered: Gathered) -> tuple[Array, Array]:
    """Each query's `k` nearest hits in turn, as `kernels.found` describes, and their counts.

    Hits at equal distance come in the order of their keys.
    """
    first_row = min(gathered.add(answer.parcel).start for answer in answers)
    keys = np.concatenate([answer.parcel.keys for answer in answers])
    bits = np.concatenate([answer.distances for answer in answers]).view(np.int32).astype(np.int64)
    queries = np.arange(len(answers[0].counts)) << 32
    ranks = np.concatenate([np.repeat(queries, answer.counts) for answer in answers])
    ranks += np.where(bits < 0, -_SIGN_BIT - bits, bits)  # Ints in the order of the floats.
    order = ranks.argsort(kind="stable")  # Only merges, as each shard's run is sorted.

    ranks = ranks[order]
    repeats = np.flatnonzero(ranks[1:] == ranks[:-1])
    tied = np.union1d(repeats, repeats + 1)
    order[tied] = order[tied][np.lexsort((keys[order[tied]], ranks[tied]))]

    totals = np.sum([answer.counts for answer in answers], axis=0)
    order = order[np.arange(len(order)) < np.repeat(totals.cumsum() - totals + k, totals)]
    return np.stack([keys[order], bits[order] << 32 | order + first_row]), np.minimum(totals, k)


def merged_plan(answers: Sequence[Answer]) -> str:
    plans = Counter(answer.plan for answer in answers).items()
    return "; ".join(f"on {count} of {len(answers)} shards, {plan}" for plan, count in plans)


def merged_index(parts: Sequence[IndexInfo]) -> IndexInfo:
    """Sizes add up. The recall is the lowest, and the parameters are those that all agree on."""
    first, recalls = parts[0], [part.recall for part in parts if part.recall is not None]
    return IndexInfo(
        kind="+".join(sorted({part.kind for part in parts})),
        parameters={
            name: value
            for name, value in first.parameters.items()
            if all(part.parameters.get(name) == value for part in parts)
        },
        rows=sum(part.rows for part in parts),
        recall=min(recalls) if len(recalls) == len(parts) else None,
        build_seconds=max(part.build_seconds for part in parts),
        search_bytes=sum(part.search_bytes for part in parts),
        disk_bytes=sum(part.disk_bytes for part in parts),
        full_vectors_bytes=sum(part.full_vectors_bytes for part in parts),
        damaged=any(part.damaged for part in parts),
        upkeep=first.upkeep,
        newer_rows=sum(part.newer_rows for part in parts),
        deleted_rows=sum(part.deleted_rows for part in parts),
    )


class _MaybeVectors:
    """A table of hits has vectors only if they were fetched."""

    __slots__ = ()

    def to_arrow(self: Any, *, vectors: bool = True) -> Any:
        return super().to_arrow(vectors=vectors and self._snapshot.has_vectors)  # type: ignore[misc]

    def to_pandas(self: Any, *, vectors: bool = True) -> Any:
        return super().to_pandas(vectors=vectors and self._snapshot.has_vectors)  # type: ignore[misc]


class MergedHits(_MaybeVectors, Hits):
    __slots__ = ()

    def _columns(self) -> Sequence[Iterable[Any]]:
        rows = rows_of(self._found).tolist()
        return map(self._snapshot.id_at, rows), self.distances.tolist(), rows, repeat(None)

    def _slice(self, places: slice) -> Hits:
        return MergedHits(self._found[:, places], self.plan, self._snapshot)


class MergedBatch(_MaybeVectors, BatchHits):
    __slots__ = ()

    def __getitem__(self, position: int | slice) -> Any:
        kind = MergedBatch if isinstance(position, slice) else MergedHits
        return kind(self._found[position], self.plan, self._snapshot)
