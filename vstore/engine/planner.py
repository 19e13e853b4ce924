"""Chooses the index and the effort for a search."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from vstore.engine.saved_index import SavedIndex
from vstore.engine.segments import remember
from vstore.engine.selection import select
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.filters import Filter
from vstore.indexes.data import IndexData
from vstore.indexes.registry import KINDS

if TYPE_CHECKING:
    from vstore.indexes.searcher import Searcher

DEFAULT_INDEX = "default"
# A curve is measured on a sample, so unseen queries may do a little worse.
_CUSHION = 0.02


class Route(NamedTuple):
    searcher: "Searcher"
    # 0 stands for the index's default.
    effort: int = 0
    # Why the index was passed over, to follow the searcher's own plan.
    note: str = ""


def cushioned(recall: float) -> float:
    return recall + min(_CUSHION, (1 - recall) / 2)


def rung_for(curve: Sequence[tuple[int, float]], recall: float) -> tuple[int, float] | None:
    """The least effort with a cushion over `recall`; else the best that reaches it at all."""
    if recall >= 1 or not curve:
        return None
    goal = cushioned(recall)
    for rung in curve:
        if rung[1] >= goal:
            return rung
    best = max(curve, key=lambda rung: rung[1])
    return best if best[1] >= recall else None


def named_index(snapshot: Snapshot, name: str) -> SavedIndex:
    if name not in snapshot.indexes:
        known = ", ".join(map(repr, snapshot.indexes)) or "none"
        raise InvalidInputError(f"there is no index named {name!r}; this store has {known}")
    return snapshot.indexes[name]


def searcher_for(snapshot: Snapshot, where: Filter | None, index: IndexData | None) -> "Searcher":
    searcher = snapshot.searchers.get((where, index))
    if searcher is None:
        from vstore.indexes.searcher import Searcher  # Loads numba, which only searches need.

        vectors, keys = snapshot.vectors(checked=False), snapshot.keys()
        excluded, matches = snapshot.deleted(), snapshot.live
        if where is not None:
            mask = np.ones(snapshot.rows, bool)
            mask[rows := select(snapshot, where).rows()] = False
            excluded, matches = np.packbits(mask, bitorder="little"), len(rows)
        searcher = Searcher(vectors, keys, excluded, matches, index)
        remember(snapshot.searchers, (where, index), searcher)
    return cast("Searcher", searcher)


def exact_route(snapshot: Snapshot, where: Filter | None, reason: str = "") -> Route:
    flats = (index.data() for index in snapshot.indexes.values() if index.entry.kind == "flat")
    searcher = searcher_for(snapshot, where, next(filter(None, flats), None))
    return Route(searcher, note=reason and f" (exact: {reason})")


def plan_route(
    snapshot: Snapshot,
    using: str,
    where: Filter | None,
    recall: float | None,
    effort: int | None,
    exact: bool,
) -> Route:
    if using == DEFAULT_INDEX and using not in snapshot.indexes:
        return exact_route(snapshot, where)
    saved = named_index(snapshot, using)
    if exact:
        return exact_route(snapshot, where)
    index, entry = saved.data(), saved.entry
    if index is None:
        return exact_route(snapshot, where, f"index {saved.name!r} is damaged")
    wanted = entry.asked_recall if recall is None else recall
    if effort is None and wanted is not None and KINDS[entry.kind].effort:
        rung = rung_for(entry.curve, wanted)
        if rung is None:
            reason = f"index {saved.name!r} was not measured to reach recall {wanted:g}"
            return exact_route(snapshot, where, reason)
        effort = rung[0]
    return Route(searcher_for(snapshot, where, index), effort or 0)
