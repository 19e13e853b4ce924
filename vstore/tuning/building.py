"""An index's life: built on a snapshot, calibrated, saved, published, and dropped."""

import logging
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from vstore.engine.curves import USUAL_K, rung_for
from vstore.engine.engine import Engine
from vstore.engine.planner import named_index
from vstore.engine.saved_index import INDEX_SUFFIX, QUERIES_ARRAY
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.indexes import registry
from vstore.kernels.workers import Workers
from vstore.records import IndexInfo
from vstore.storage import files
from vstore.storage.arrays import write_arrays
from vstore.storage.manifest import IndexEntry
from vstore.tuning.calibration import MOST_QUERIES, measure_curve
from vstore.tuning.choosing import Built, choose
from vstore.vectors import Array

DEFAULT_RECALL = 0.95

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Request:
    """What the user asked of a build."""

    kind: str
    parameters: Mapping[str, int]
    # None where there is nothing to calibrate: the kind is exact, or the effort is fixed.
    recall: float | None
    queries: Array | None


def check_request(
    kind: str, dim: int, parameters: Mapping[str, Any], recall: float | None, queries: Array | None
) -> Request:
    checked = registry.check_parameters(kind, dim, parameters)
    knob = registry.KINDS.get(kind, registry.AUTO).effort
    if knob in checked and recall is not None:
        raise InvalidInputError(f"give recall or {knob}, which fixes the effort; got both")
    if (knob is None and kind != "auto") or knob in checked:
        return Request(kind, checked, None, None)
    if queries is not None:
        queries = queries[:: -(-len(queries) // MOST_QUERIES)].copy()
    return Request(kind, checked, recall or DEFAULT_RECALL, queries)


def build(engine: Engine, name: str, request: Request | None, workers: Workers) -> IndexInfo:
    """Without a request, repeats the one that built the index of this name."""
    with engine.maintaining():
        snapshot = engine.current()
        entry = _build_and_save(snapshot, request or _saved_request(snapshot, name), workers)
        with engine.writing() as draft:
            manifest = draft.snapshot.manifest
            draft.set_manifest(replace(manifest, indexes={**manifest.indexes, name: entry}))
            built = describe(draft.snapshot, name)
    _log.info("built the %s index %r in %.2f s", built.kind, name, built.build_seconds)
    return built


def drop(engine: Engine, name: str) -> None:
    with engine.writing() as draft:
        named_index(draft.snapshot, name)
        manifest = draft.snapshot.manifest
        kept = {other: entry for other, entry in manifest.indexes.items() if other != name}
        draft.set_manifest(replace(manifest, indexes=kept))


def describe(snapshot: Snapshot, name: str) -> IndexInfo:
    saved = snapshot.indexes[name]
    entry = saved.entry
    return IndexInfo(
        kind=entry.kind,
        parameters=dict(entry.parameters),
        rows=entry.rows,
        recall=entry.recall,
        build_seconds=entry.build_seconds,
        search_bytes=entry.search_bytes,
        disk_bytes=entry.file.disk_bytes,
        full_vectors_bytes=entry.rows * snapshot.row_bytes,
        damaged=saved.problem is not None,
    )


def _saved_request(snapshot: Snapshot, name: str) -> Request:
    saved = named_index(snapshot, name)
    entry = saved.entry
    queries = saved.sample_queries()
    return Request(entry.asked_kind, entry.asked_parameters, entry.asked_recall, queries)


def _build_calibrated(snapshot: Snapshot, request: Request, workers: Workers) -> Built:
    vectors, rows = snapshot.vectors(checked=True), snapshot.live_rows()

    def build_kind(kind: str, parameters: Mapping[str, int]) -> Built:
        index = registry.build_index(kind, vectors, rows, parameters, workers)
        if request.recall is None or not registry.KINDS[kind].effort:
            return Built(index, [])
        return Built(
            index, measure_curve(snapshot, index, request.queries, request.recall, workers)
        )

    if request.kind == "auto":
        return choose(snapshot, request.parameters, request.recall or DEFAULT_RECALL, build_kind)
    return build_kind(request.kind, request.parameters)


def _build_and_save(live: Snapshot, request: Request, workers: Workers) -> IndexEntry:
    start = time.perf_counter()
    # A copy with caches of its own, so that they do not keep the unsaved index in memory.
    snapshot = live.with_tail(live.head, live.tail)
    built = _build_calibrated(snapshot, request, workers)
    index, curve = built.index, built.curve
    parameters, arrays = dict(index.parameters), dict(index.arrays)
    knob = registry.KINDS[index.kind].effort
    recall = None if knob else 1.0
    if knob and request.recall is not None:
        rung = rung_for(curve, request.recall, USUAL_K)
        # Without a rung, searches are exact.
        recall = rung.measured if rung else 1.0
        parameters[knob] = rung.effort if rung else parameters[knob]
    if request.queries is not None:
        arrays[QUERIES_ARRAY] = request.queries

    workers.report("saving", 0, 1)
    file = write_arrays(snapshot.filed.folder, INDEX_SUFFIX, arrays)
    # The commit syncs it too, but by then other writers are waiting.
    files.sync(os.path.join(snapshot.filed.folder, file.name))
    workers.report("saving", 1, 1)
    return IndexEntry(
        file=file,
        kind=index.kind,
        parameters=parameters,
        facts=dict(index.facts),
        rows=index.rows,
        covered=index.covered,
        search_bytes=index.search_bytes,
        build_seconds=time.perf_counter() - start,
        asked_kind=request.kind,
        asked_parameters=request.parameters,
        asked_recall=request.recall,
        recall=recall,
        curve=curve,
    )
