"""Turns each write call into one change of a draft."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vstore.engine import gathering
from vstore.engine.changes import Change, Ids
from vstore.engine.draft import Draft
from vstore.engine.selection import matching, matching_rows
from vstore.engine.snapshot import Snapshot
from vstore.errors import DuplicateIdError, InvalidInputError
from vstore.filters import Filter
from vstore.metadata import encode_metadata, pack_rows
from vstore.vectors import Array


@dataclass(frozen=True)
class MetadataEdit:
    """Top-level keys to set, then keys to remove."""

    values: Mapping[str, Any]
    removed: Sequence[str]

    def applied_to(self, snapshot: Snapshot, rows: Array) -> list[bytes]:
        """Each row's new metadata, encoded."""
        encoded: list[bytes] = []
        dotted = [key for key in (*self.values, *self.removed) if "." in key]
        for page in gathering.pages_of(snapshot, rows):
            dicts = list(gathering.metadata_at(snapshot, page))
            for metadata in dicts:
                for key in dotted:
                    _refuse_path(metadata, key)
                metadata.update(self.values)
                for key in self.removed:
                    metadata.pop(key, None)
            # What was decoded is plain, so only its size can be refused.
            encoded += pack_rows(dicts) or [
                encode_metadata(metadata, f"the new metadata of id {id!r}")
                for id, metadata in zip(gathering.ids_at(snapshot, page), dicts, strict=True)
            ]
        return encoded


def _refuse_path(metadata: Mapping[str, Any], key: str) -> None:
    """Filters would find a new top-level key by the same path, as if the nested one had changed."""
    top = key.partition(".")[0]
    if key not in metadata and isinstance(metadata.get(top), dict | list):
        raise InvalidInputError(
            f"update changes only top-level keys; got {key!r}, a path into a row's {top!r}. "
            f"Set the whole of {top!r} instead"
        )


def insert(
    draft: Draft, ids: Ids, vectors: Iterable[Array], metadata: Iterable[bytes], replace: bool
) -> None:
    rows = draft.snapshot.rows_of(ids)
    existing = rows[rows >= 0]
    if len(existing) and not replace:
        position = int(np.argmax(rows >= 0))
        raise DuplicateIdError(
            f"row {position}: the id {ids.shown(position)!r} exists already; upsert replaces rows"
        )
    draft.apply(Change(ids, vectors, metadata, existing))


def delete(draft: Draft, ids: Ids | None, where: Filter | None) -> int:
    rows = _targets(draft.snapshot, ids, where)
    rows = rows[rows >= 0]
    draft.apply(Change(deleted=rows))
    return len(rows)


def revise(draft: Draft, ids: Ids | None, where: Filter | None, edit: MetadataEdit) -> int:
    """Changes metadata alone: the rows keep their numbers, so no index is touched."""
    snapshot = draft.snapshot
    rows = _targets(snapshot, ids, where)
    rows = rows[rows >= 0]
    revised = dict(zip(rows.tolist(), edit.applied_to(snapshot, rows), strict=True))
    draft.apply(Change(revised=revised))
    return len(revised)


def replace_vectors(
    draft: Draft, ids: Ids, where: Filter | None, vectors: Iterable[Array], edit: MetadataEdit
) -> int:
    snapshot = draft.snapshot
    targets = _targets(snapshot, ids, where)
    present = targets >= 0
    rows = targets[present]
    metadata = edit.applied_to(snapshot, rows)
    blocks = _kept_rows(vectors, present)
    draft.apply(Change(ids.take(np.flatnonzero(present)), blocks, metadata, rows))
    for _ in blocks:  # Bad vectors are refused even where no id was found.
        pass
    return len(rows)


def _targets(snapshot: Snapshot, ids: Ids | None, where: Filter | None) -> Array:
    """With ids: the row of each, or -1 if missing or filtered out. Without: the matching rows."""
    if ids is None:
        return matching_rows(snapshot, where)
    rows = snapshot.rows_of(ids)
    if where is not None:
        stored = np.flatnonzero(rows >= 0)
        rows[stored[~matching(snapshot, where, rows[stored])]] = -1
    return rows


def _kept_rows(blocks: Iterable[Array], keep: Array) -> Iterator[Array]:
    start = 0
    for block in blocks:
        yield block[keep[start : start + len(block)]]
        start += len(block)
