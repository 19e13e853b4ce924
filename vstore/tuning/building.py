"""An index's life: made from a snapshot, published, described and dropped."""

import logging

from vstore.engine.engine import Engine
from vstore.engine.planner import named_index
from vstore.engine.snapshot import Snapshot
from vstore.kernels.workers import Workers
from vstore.records import IndexInfo
from vstore.storage.manifest import IndexEntry
from vstore.tuning.freshness import Lag
from vstore.tuning.making import build_and_save
from vstore.tuning.request import Request, saved_request

_log = logging.getLogger(__name__)


def build(engine: Engine, name: str, request: Request | None, workers: Workers) -> IndexInfo:
    """Without a request, repeats the index's last. The caller holds the maintenance lock."""
    snapshot, is_repeat = engine.unchecked(), request is None
    request = request or saved_request(named_index(snapshot, name))
    entry = build_and_save(engine.folder, snapshot, request, workers)
    built = describe(publish(engine, name, entry, workers, unless_dropped=is_repeat), name)
    _log.info("built the %s index %r in %.2f s", built.kind, name, built.build_seconds)
    return built


def publish(
    engine: Engine, name: str, entry: IndexEntry, workers: Workers, unless_dropped: bool = False
) -> Snapshot:
    with engine.publishing(workers.progress) as draft:
        manifest = draft.snapshot.manifest
        if name in manifest.indexes or not unless_dropped:
            draft.set_manifest(manifest.with_indexes({**manifest.indexes, name: entry}))
        return draft.snapshot


def drop(engine: Engine, name: str) -> None:
    with engine.writing() as draft:
        named_index(draft.snapshot, name)
        manifest = draft.snapshot.manifest
        kept = {other: entry for other, entry in manifest.indexes.items() if other != name}
        draft.set_manifest(manifest.with_indexes(kept))


def describe(snapshot: Snapshot, name: str) -> IndexInfo:
    entry, lag = named_index(snapshot, name).entry, Lag.of(snapshot, name)
    tiers = [tier[name] for tier in (snapshot.indexes, snapshot.deltas) if name in tier]
    rows = sum(tier.entry.rows for tier in tiers)
    return IndexInfo(
        kind=entry.kind,
        parameters=dict(entry.parameters),
        rows=rows,
        recall=entry.recall,
        build_seconds=entry.build_seconds,
        search_bytes=sum(tier.entry.search_bytes for tier in tiers),
        disk_bytes=sum(tier.entry.file.disk_bytes for tier in tiers),
        full_vectors_bytes=rows * snapshot.row_bytes,
        damaged=any(tier.problem for tier in tiers),
        upkeep=entry.upkeep,
        newer_rows=lag.unindexed,
        deleted_rows=lag.dead,
    )
