"""What the user asked of a build: checked once, and saved for every later one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vstore.engine.saved_index import SavedIndex
from vstore.errors import InvalidInputError
from vstore.indexes import registry
from vstore.storage.manifest import UpkeepMode
from vstore.tuning.budget import check_memory
from vstore.tuning.calibration import MOST_QUERIES
from vstore.vectors import Array

DEFAULT_RECALL = 0.95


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
    if knob in checked and (recall is not None or queries is not None):
        unused = "queries" if recall is None else "recall"
        raise InvalidInputError(f"give {unused} or {knob}, which fixes the effort; got both")
    if (knob is None and kind != "auto") or knob in checked:
        return Request(kind, checked, None, None, upkeep, memory)
    if queries is not None:
        queries = queries[:: -(-len(queries) // MOST_QUERIES)].copy()
    return Request(kind, checked, recall or DEFAULT_RECALL, queries, upkeep, memory)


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
