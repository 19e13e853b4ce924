"""The actor that serves one shard. After a restart it opens the same files again."""

import os
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, Final, NamedTuple, cast

import numpy as np
import ray

from vstore.api.ids import check_ids
from vstore.api.searching import SearchOptions, router_for
from vstore.engine import edits
from vstore.engine.changes import Ids
from vstore.engine.draft import Draft
from vstore.engine.edits import MetadataEdit
from vstore.engine.listing import next_rows
from vstore.engine.rankers import ByDistance
from vstore.engine.snapshot import Snapshot
from vstore.errors import DuplicateIdError, InvalidInputError
from vstore.filters import Filter
from vstore.filters.tree import Node
from vstore.integrations.ray.errors import ShardUnavailableError
from vstore.integrations.ray.layout import Layout, open_shard, set_home, shard_folder
from vstore.integrations.ray.parcels import Answer, Parcel, pack_hits, pack_rows
from vstore.integrations.ray.receipts import Ticket, apply_once, saved_result
from vstore.records import Id
from vstore.storage.manifest import IdKind
from vstore.storage.memory import share_among
from vstore.store import Store
from vstore.vectors import Array

# Each group has threads of its own, so that reads wait for neither writes nor builds.
READING_THREADS: Final = 4
THREAD_GROUPS: Final = {"writing": 1, "tending": 1}


def _ray_method[Method](**options: object) -> Callable[[Method], Method]:
    return cast(Callable[[Method], Method], ray.method(**options))


_writing = _ray_method(concurrency_group="writing")
_tending = _ray_method(concurrency_group="tending")


class Part(NamedTuple):
    """One shard's share of a checked batch."""

    ids: Ids
    # Each row's place in the batch.
    places: Array
    blocks: Sequence[Array] = ()
    metadata: Sequence[bytes] = ()


@lru_cache(64)
def _filter(tree: Node | None) -> Filter | None:
    """The same object for the same tree, since a store remembers filters by identity."""
    return None if tree is None else Filter(tree)


class Shard:
    def __init__(
        self, path: str, layout: Layout, number: int, options: Mapping[str, Any], on_node: int
    ) -> None:
        """`on_node` counts this node's shards, which all build at the same time."""
        share_among(on_node)
        self._place = path, layout, number
        self._options = options
        self._opened: Store | None = None
        self._opening = threading.Lock()
        self._scans: dict[bytes, Snapshot] = {}

    def _store(self) -> Store:
        """Opened by the first call, so that a failure reaches the caller and can pass."""
        with self._opening:
            if self._opened is None:
                self._opened = open_shard(*self._place, **self._options)
            return self._opened

    def id_kind(self) -> IdKind | None:
        return self._store()._current().manifest.id_kind

    def read(self, name: str, *arguments: Any) -> Any:
        return getattr(self._store(), name)(*arguments)

    def attrs(self) -> dict[str, Any]:
        return dict(self._store().attrs)

    def fetch(self, ids: Ids) -> tuple[Array, Parcel]:
        """Which of the ids are stored, and their rows."""
        snapshot = self._store()._current()
        rows = snapshot.rows_of(ids)
        stored = rows >= 0
        return stored, pack_rows(snapshot, rows[stored], ids.keys[stored])

    def rank(self, query: Array, depth: int, where: Node | None, given: SearchOptions) -> Answer:
        snapshot = self._store()._current()
        ranker = ByDistance(router_for(snapshot, given), query, given.max_distance)
        found, _, plan, _ = ranker(_filter(where), depth, 0)
        if snapshot.checks_hits:
            snapshot.check_hits(found)
        return pack_hits(snapshot, found[None], plan, metadata=True, vectors=True)

    @_ray_method(num_returns=2)
    def search_many(
        self, options: Mapping[str, Any], metadata: bool, vectors: bool, *pieces: Array
    ) -> tuple[Parcel, Sequence[Any]]:
        """An `Answer` in two pieces, which are often small enough to avoid Ray's object store."""
        queries = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        batch = self._store().search_many(queries, **options)
        if options["max_distance"] is not None:
            list(batch)  # Such a batch checks its hits' vectors only when they are read.
        parcel, *rest = pack_hits(batch._snapshot, batch._found, batch.plan, metadata, vectors)
        return parcel, rest

    def begin_scan(self, scan: bytes, after: Id | None) -> int:
        """Fixes the state that a scan reads, and returns its first row."""
        snapshot = self._store()._current()
        start = 0 if after is None else snapshot.row_after(check_ids(after).raw(0))
        if start is None:
            raise InvalidInputError(
                f"after must be an id that is stored or lately deleted; got {after!r}"
            )
        self._scans[scan] = snapshot
        return start

    def scan_page(
        self, scan: bytes, where: Node | None, start: int, size: int
    ) -> tuple[Parcel, int]:
        """Up to `size` rows, and where the next page starts."""
        if (snapshot := self._scans.get(scan)) is None:
            raise ShardUnavailableError("it restarted during the scan; go on with scan(after=...)")
        rows = next_rows(snapshot, _filter(where), start, size).tolist()
        keys = check_ids(list(map(snapshot.id_at, rows))).keys
        return pack_rows(snapshot, np.array(rows), keys), rows[-1] + 1 if rows else start

    def end_scan(self, scan: bytes) -> None:
        self._scans.pop(scan, None)

    def check_new(self, ticket: Ticket, part: Part) -> None:
        snapshot = self._store()._current()
        if saved_result(snapshot, ticket) is None:
            _refuse_stored(snapshot, part)

    @_writing
    def fix_id_kind(self, kind: IdKind) -> None:
        with self._store()._writing() as draft:
            draft.snapshot.require_id_kind(kind)
            if draft.snapshot.manifest.id_kind is None:
                draft.set_manifest(replace(draft.snapshot.manifest, id_kind=kind))

    @_writing
    def insert(self, ticket: Ticket, part: Part, replacing: bool) -> int:
        def edit(draft: Draft) -> None:
            if not replacing:
                _refuse_stored(draft.snapshot, part)
            edits.insert(draft, part.ids, part.blocks, part.metadata, replacing)

        return self._write(ticket, edit)

    @_writing
    def update(
        self, ticket: Ticket, part: Part | None, where: Node | None, change: MetadataEdit
    ) -> int:
        def edit(draft: Draft) -> int:
            if part and part.blocks:
                return edits.replace_vectors(draft, part.ids, _filter(where), part.blocks, change)
            return edits.revise(draft, part.ids if part else None, _filter(where), change)

        return self._write(ticket, edit)

    @_writing
    def delete(self, ticket: Ticket, part: Part | None, where: Node | None) -> int:
        ids = part.ids if part else None
        return self._write(ticket, lambda draft: edits.delete(draft, ids, _filter(where)))

    @_writing
    def change_attrs(self, change: MetadataEdit) -> None:
        attrs = self._store().attrs
        if change.values:
            attrs.update(change.values)
        for key in change.removed:
            attrs.pop(key, None)

    @_writing
    def drop_index(self, name: str) -> None:
        if name in self._store().info().indexes:
            self._store().drop_index(name)

    @_tending
    def tend(self, name: str, options: Mapping[str, Any]) -> Any:
        """Any call of the store that may take long, and may be repeated."""
        return getattr(self._store(), name)(**options)

    @_tending
    def back_up(self, path: str) -> None:
        number = self._place[2]
        folder = shard_folder(path, number)
        if os.path.exists(folder):  # The path was claimed empty, so an earlier try left this.
            shutil.rmtree(folder)
        self._store().backup(folder)
        set_home(path, number, ray.get_runtime_context().get_node_id())

    @_tending
    def close(self) -> None:
        if self._opened is not None:
            self._opened.close()

    def _write(self, ticket: Ticket, edit: Callable[[Draft], int | None]) -> int:
        with self._store()._writing() as draft:
            return apply_once(draft, ticket, lambda: edit(draft))


def _refuse_stored(snapshot: Snapshot, part: Part) -> None:
    for place in np.flatnonzero(snapshot.rows_of(part.ids) >= 0)[:1].tolist():
        raise DuplicateIdError(
            f"row {part.places[place]}: the id {part.ids.shown(place)!r} exists already; "
            "upsert replaces rows"
        )
