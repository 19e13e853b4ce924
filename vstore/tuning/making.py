"""Makes an index of a snapshot: builds it, calibrates it and saves its file."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from vstore.engine.curves import USUAL_K, Rung, rung_for
from vstore.engine.numbering import spooled_live_rows
from vstore.engine.planner import searcher_for
from vstore.engine.saved_index import INDEX_SUFFIX, QUERIES_ARRAY
from vstore.engine.snapshot import Snapshot
from vstore.indexes import registry
from vstore.indexes.data import IndexData
from vstore.kernels.workers import Workers
from vstore.storage import files
from vstore.storage.arrays import write_arrays
from vstore.storage.manifest import IndexEntry
from vstore.tuning.budget import Budget
from vstore.tuning.calibration import Curves, is_measurable, measure_curves, stored_sample
from vstore.tuning.choosing import Built, choose
from vstore.tuning.request import DEFAULT_RECALL, Request
from vstore.vectors import Vectors

_FEWEST_TO_WITHHOLD = 256
_CHECKED_AT_ONCE = 1 << 28


def calibrated(snapshot: Snapshot, index: IndexData, request: Request, workers: Workers) -> Built:
    if request.recall is None or not registry.KINDS[index.kind].effort:
        return Built(index, Curves())
    return Built(index, measure_curves(snapshot, index, request.queries, request.recall, workers))


def _checked_vectors(snapshot: Snapshot, workers: Workers) -> Vectors:
    """In steps, as reading a large store takes long enough to be shown and interrupted."""
    column = snapshot.filed.columns["vectors"]
    if column.extent.length > _CHECKED_AT_ONCE and not snapshot.first_row:
        workers.run(column.read, column.extent.length, _CHECKED_AT_ONCE, "checking")
    return snapshot.vectors(checked=True)


def build_and_save(folder: str, live: Snapshot, request: Request, workers: Workers) -> IndexEntry:
    from vstore.kernels.clock import working_seconds  # Too slow an import for every process.

    start, snapshot = working_seconds(), live.detached()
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
        sample = stored_sample(snapshot, request.queries, request.recall)
        others = np.setdiff1d(rows, sample, assume_unique=True)
        index = registry.build_index(kind, vectors, others, parameters, workers)
        curves = measure_curves(
            snapshot, index, request.queries, request.recall, workers, holds_sample=False
        )
        whole = extend(index, vectors, rows, rows, workers) if len(others) < len(rows) else index
        return Built(whole, curves)

    if request.kind == "auto":
        recall = request.recall or DEFAULT_RECALL
        measurable = is_measurable(snapshot, request.queries, recall)
        built = choose(budget, request.parameters, recall, measurable, build_kind, workers)
    else:
        built = build_kind(request.kind, request.parameters)
    entry = save(folder, snapshot, built, request, workers)
    return replace(entry, build_seconds=max(working_seconds() - start, 0))


def _default_rung(built: Built, request: Request) -> Rung | None:
    """None for an exact kind, and where the index falls short so that searches are exact."""
    if request.recall is not None:
        return rung_for(built.curves.usual, request.recall, USUAL_K)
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
    index, curves = built.index, built.curves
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
        curve=curves.usual,
        close_curve=curves.close,
        close_distance=curves.close_distance,
        upkeep=request.upkeep,
        search_cost=cost,
        trained_cost=cost,
    )
