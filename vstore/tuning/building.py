"""An index's life: built on a snapshot, calibrated, saved, published, and dropped."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from vstore.engine.engine import Engine
from vstore.engine.planner import named_index, rung_for
from vstore.engine.saved_index import INDEX_SUFFIX, QUERIES_ARRAY
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.indexes import registry
from vstore.kernels.workers import Workers
from vstore.records import IndexInfo
from vstore.storage import files
from vstore.storage.arrays import write_arrays
from vstore.storage.manifest import IndexEntry
from vstore.tuning.calibration import measure_curve
from vstore.vectors import Array

DEFAULT_RECALL = 0.95
_MAX_SAMPLE_QUERIES = 1000


@dataclass(frozen=True, eq=False)
class Request:
    """What the user asked of a build."""

    kind: str
    parameters: Mapping[str, int]
    # None where there is nothing to calibrate: the kind is exact, or the effort is fixed.
    recall: float | None
    queries: Array | None


def _real_kind(kind: str) -> str:
    return "qgraph" if isinstance(kind, str) and kind == "auto" else kind


def check_request(
    kind: str, dim: int, parameters: Mapping[str, Any], recall: float | None, queries: Array | None
) -> Request:
    checked = registry.check_parameters(_real_kind(kind), dim, parameters)
    knob = registry.KINDS[_real_kind(kind)].effort
    if knob in checked and recall is not None:
        raise InvalidInputError(f"give recall or {knob}, which fixes the effort; got both")
    if knob is None or knob in checked:
        return Request(kind, checked, None, None)
    if queries is not None:
        queries = queries[:: -(-len(queries) // _MAX_SAMPLE_QUERIES)].copy()
    return Request(kind, checked, recall or DEFAULT_RECALL, queries)


def build(engine: Engine, name: str, request: Request | None, workers: Workers) -> IndexInfo:
    """Without a request, repeats the one that built the index of this name."""
    with engine.maintaining():
        snapshot = engine.current()
        entry = _build_and_save(snapshot, request or _saved_request(snapshot, name), workers)
        with engine.writing() as draft:
            manifest = draft.snapshot.manifest
            draft.set_manifest(replace(manifest, indexes={**manifest.indexes, name: entry}))
            return describe(draft.snapshot, name)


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


def _build_and_save(live: Snapshot, request: Request, workers: Workers) -> IndexEntry:
    start = time.perf_counter()
    # A copy with caches of its own, so that they do not keep the unsaved index in memory.
    snapshot = live.with_tail(live.head, live.tail)
    kind = _real_kind(request.kind)
    vectors = snapshot.vectors(checked=True)
    index = registry.build_index(kind, vectors, snapshot.live_rows(), request.parameters, workers)

    parameters, arrays = dict(index.parameters), dict(index.arrays)
    knob = registry.KINDS[kind].effort
    curve: list[tuple[int, float]] = []
    recall = None if knob else 1.0
    if knob and request.recall is not None:
        curve = measure_curve(snapshot, index, request.queries, request.recall, workers)
        best = max(curve, key=lambda rung: rung[1])
        parameters[knob], recall = rung_for(curve, request.recall) or best
    if request.queries is not None:
        arrays[QUERIES_ARRAY] = request.queries

    workers.report("saving", 0, 1)
    file = write_arrays(snapshot.filed.folder, INDEX_SUFFIX, arrays)
    # The commit syncs it too, but by then other writers are waiting.
    files.sync(os.path.join(snapshot.filed.folder, file.name))
    workers.report("saving", 1, 1)
    return IndexEntry(
        file=file,
        kind=kind,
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
