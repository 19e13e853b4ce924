"""An index's life: built on a snapshot, calibrated, saved, published, and dropped."""

import logging
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vstore.engine.curves import USUAL_K, Rung, rung_for
from vstore.engine.engine import Engine
from vstore.engine.numbering import spooled_live_rows
from vstore.engine.planner import named_index, searcher_for
from vstore.engine.saved_index import INDEX_SUFFIX, QUERIES_ARRAY, SavedIndex
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.indexes import registry
from vstore.indexes.data import IndexData
from vstore.kernels.workers import Workers
from vstore.records import IndexInfo
from vstore.storage import files
from vstore.storage.arrays import write_arrays
from vstore.storage.manifest import IndexEntry, UpkeepMode
from vstore.tuning.budget import Budget, check_memory
from vstore.tuning.calibration import MOST_QUERIES, measure_curve, stored_sample
from vstore.tuning.choosing import Built, choose
from vstore.tuning.freshness import Lag
from vstore.vectors import Array, Vectors

DEFAULT_RECALL = 0.95
_FEWEST_TO_WITHHOLD = 256
_CHECKED_AT_ONCE = 1 << 28

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Request:
    """What the user asked of a build."""

    kind: str
    parameters: Mapping[str, Any]
    # None where there is nothing to calibrate: the kind is exact, or the effort is fixed.
    recall: float | None
    queries: Array | None
    upkeep: UpkeepMode
    memory: int | None
    # Deleted rows that join the stored sample, because users may go on asking about them.
    departed: Array | None = None


def check_request(
    kind: str,
    dim: int,
    parameters: Mapping[str, Any],
    recall: float | None,
    queries: Array | None,
    upkeep: UpkeepMode = "auto",
    memory: int | None = None,
) -> Request:
    if not isinstance(upkeep, str) or upkeep not in ("auto", "manual"):
        raise InvalidInputError(f"upkeep must be 'auto' or 'manual'; got {upkeep!r}")
    checked, memory = registry.check_parameters(kind, dim, parameters), check_memory(memory)
    knob = registry.KINDS.get(kind, registry.AUTO).effort
    if knob in checked and recall is not None:
        raise InvalidInputError(f"give recall or {knob}, which fixes the effort; got both")
    if (knob is None and kind != "auto") or knob in checked:
        return Request(kind, checked, None, None, upkeep, memory)
    if queries is not None:
        queries = queries[:: -(-len(queries) // MOST_QUERIES)].copy()
    return Request(kind, checked, recall or DEFAULT_RECALL, queries, upkeep, memory)


def build(engine: Engine, name: str, request: Request | None, workers: Workers) -> IndexInfo:
    """Without a request, repeats the index's last. The caller holds the maintenance lock."""
    snapshot = engine.unchecked()
    request = request or saved_request(named_index(snapshot, name))
    entry = build_and_save(engine.folder, snapshot, request, workers)
    built = describe(publish(engine, name, entry, workers), name)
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
    entry, lag = snapshot.indexes[name].entry, Lag.of(snapshot, name)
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


def saved_request(saved: SavedIndex) -> Request:
    entry, queries = saved.entry, saved.sample_queries()
    return Request(
        entry.asked_kind,
        entry.asked_parameters,
        entry.asked_recall,
        queries,
        entry.upkeep,
        entry.asked_memory,
    )


def calibrated(snapshot: Snapshot, index: IndexData, request: Request, workers: Workers) -> Built:
    if request.recall is None or not registry.KINDS[index.kind].effort:
        return Built(index, [])
    curve = measure_curve(
        snapshot, index, request.queries, request.recall, workers, request.departed
    )
    return Built(index, curve)


def may_keep_kind(snapshot: Snapshot, entry: IndexEntry) -> bool:
    """Whether the rows have not outgrown the budget for this kind of index."""
    budget = Budget.of(snapshot, entry.asked_memory)
    fits = budget.suits if entry.asked_kind == "auto" else budget.allows
    return fits(entry.kind, entry.asked_parameters)


def _checked_vectors(snapshot: Snapshot, workers: Workers) -> Vectors:
    """In steps, as reading a large store takes long enough to be shown and interrupted."""
    column = snapshot.filed.columns["vectors"]
    if column.extent.length > _CHECKED_AT_ONCE and not snapshot.first_row:
        workers.run(column.read, column.extent.length, _CHECKED_AT_ONCE, "checking")
    return snapshot.vectors(checked=True)


def build_and_save(folder: str, live: Snapshot, request: Request, workers: Workers) -> IndexEntry:
    start, snapshot = time.perf_counter(), live.detached()
    budget = Budget.of(snapshot, request.memory)
    snapshot.filed.pager.serve_build()

    def build_kind(kind: str, parameters: Mapping[str, Any]) -> Built:
        budget.require(kind, parameters)
        vectors, rows = _checked_vectors(snapshot, workers), spooled_live_rows(snapshot)
        # A graph is measured before it takes in the sample, as it would be built around those rows.
        extend = getattr(registry.implementation(kind), "extend", None)
        withholds = len(rows) >= _FEWEST_TO_WITHHOLD and not registry.is_external(parameters)
        if not (extend and withholds and request.recall):
            arguments = budget.arguments(kind, parameters)
            index = registry.build_index(kind, vectors, rows, arguments, workers)
            return calibrated(snapshot, index, request, workers)
        others = np.setdiff1d(rows, stored_sample(snapshot, request.queries), assume_unique=True)
        index = registry.build_index(kind, vectors, others, parameters, workers)
        curve = measure_curve(
            snapshot,
            index,
            request.queries,
            request.recall,
            workers,
            request.departed,
            holds_sample=False,
        )
        whole = extend(index, vectors, rows, rows, workers) if len(others) < len(rows) else index
        return Built(whole, curve)

    if request.kind == "auto":
        built = choose(
            budget, request.parameters, request.recall or DEFAULT_RECALL, build_kind, workers
        )
    else:
        built = build_kind(request.kind, request.parameters)
    entry = save(folder, snapshot, built, request, workers)
    return replace(entry, build_seconds=time.perf_counter() - start)


def _default_rung(built: Built, request: Request) -> Rung | None:
    """None for an exact kind, and where the index falls short so that searches are exact."""
    if request.recall is not None:
        return rung_for(built.curve, request.recall, USUAL_K)
    knob = registry.KINDS[built.index.kind].effort
    return Rung(USUAL_K, built.index.parameters[knob], 0, 0) if knob else None


def search_cost(snapshot: Snapshot, built: Built, request: Request) -> float:
    """How many stored rows could be read in the time of a usual search."""
    searcher, rung = searcher_for(snapshot.detached(), built.index), _default_rung(built, request)
    if rung is None and searcher.method.knob:
        return snapshot.live
    return float(min(searcher.cost_at(rung.effort if rung else 0), snapshot.live))


def save(
    folder: str, snapshot: Snapshot, built: Built, request: Request, workers: Workers
) -> IndexEntry:
    index, curve = built.index, built.curve
    parameters, arrays = dict(index.parameters), dict(index.arrays)
    knob = registry.KINDS[index.kind].effort
    recall = None if knob else 1.0
    if knob and request.recall is not None:
        rung = _default_rung(built, request)
        recall = rung.measured if rung else 1.0
        parameters[knob] = rung.effort if rung else parameters[knob]
    if request.queries is not None:
        arrays[QUERIES_ARRAY] = request.queries

    workers.report("saving", 0, 1)
    file = write_arrays(folder, INDEX_SUFFIX, arrays)
    # The commit syncs it too, but by then other writers are waiting.
    files.sync(os.path.join(folder, file.name))
    workers.report("saving", 1, 1)
    cost = search_cost(snapshot, built, request)
    return IndexEntry(
        file=file,
        kind=index.kind,
        parameters=parameters,
        facts=dict(index.facts),
        rows=index.rows,
        covered=index.covered,
        search_bytes=index.search_bytes,
        build_seconds=0,
        asked_kind=request.kind,
        asked_parameters=registry.savable(request.parameters),
        asked_recall=request.recall,
        asked_memory=request.memory,
        recall=recall,
        curve=curve,
        upkeep=request.upkeep,
        search_cost=cost,
        trained_cost=cost,
    )
