"""Chooses the index and the effort for a search."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from vstore.engine.curves import USUAL_K, Rung, rung_for
from vstore.engine.far_queries import WarySearcher
from vstore.engine.saved_index import SavedIndex
from vstore.engine.segments import remember
from vstore.engine.selection import select
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.filters import Filter
from vstore.indexes.data import IndexData
from vstore.indexes.registry import KINDS, ON_DEVICE

DEFAULT_INDEX = "default"
# Beside an index whose effort is fixed, its delta is searched for this recall.
DELTA_RECALL = 0.99
# On rows without islands, the probes that lists need grow as k to about this power.
_PROBES_POWER = 0.4
# With fewer, twice as many often find the same hits by luck.
_FEWEST_PROBES = 16
# Other queries run twice for the sake of those close to a row, so these must gain this much.
_CLOSE_GAIN = 3


class Route(NamedTuple):
    # A `Searcher`, or under a filter a `FilteredSearcher`.
    searcher: Any
    # 0 stands for the index's default.
    effort: int = 0
    # Why the index was passed over, to follow the searcher's own plan.
    note: str = ""


def named_index(snapshot: Snapshot, name: str) -> SavedIndex:
    if name not in snapshot.indexes:
        known = ", ".join(map(repr, snapshot.indexes)) or "none"
        raise InvalidInputError(f"there is no index named {name!r}; this store has {known}")
    return snapshot.indexes[name]


def searcher_for(snapshot: Snapshot, index: IndexData | None) -> Any:
    if index not in snapshot.searchers:
        snapshot.searchers[index] = _new_searcher(snapshot, index)
    return snapshot.searchers[index]


def _new_searcher(snapshot: Snapshot, index: IndexData | None) -> Any:
    """The imports load LLVM, which only searches need."""
    vectors, keys = snapshot.filed.pager.searched(snapshot, None if snapshot.residence else index)
    rows = vectors, keys, snapshot.deleted(), snapshot.live
    if snapshot.residence:
        from vstore.gpu.searcher import DeviceSearcher

        return DeviceSearcher(snapshot.residence, snapshot.filed.number, *rows, index)
    from vstore.indexes.searcher import Searcher

    return Searcher(*rows, index)


def tiered_searcher(snapshot: Snapshot, index: IndexData, delta: IndexData, effort: int) -> Any:
    """`effort` is the delta's."""
    from vstore.indexes.searcher import Searcher
    from vstore.indexes.tiers import Tier, TieredSearcher

    if (index, delta) not in snapshot.searchers:
        vectors, keys = snapshot.filed.pager.searched(snapshot, index)
        deleted, newer = snapshot.deleted(), snapshot.live_from(index.covered)
        snapshot.searchers[index, delta] = [
            Tier(Searcher(vectors.between(*span), keys, deleted, live, data), *span)
            for span, live, data in (
                ((0, index.covered), snapshot.live - newer, index),
                ((index.covered, snapshot.rows), newer, delta),
            )
        ]
    older, recent = snapshot.searchers[index, delta]
    return TieredSearcher(older, recent, effort)


def filtered_route(snapshot: Snapshot, plain: Route, where: Filter) -> Route:
    route = snapshot.filtered_routes.get((plain, where))
    if route is None:
        searcher = plain.searcher.filtered(select(snapshot, where))
        route = Route(searcher, plain.effort, plain.note)
        remember(snapshot.filtered_routes, (plain, where), route)
    return route


def exact_route(snapshot: Snapshot, reason: str = "") -> Route:
    flats = (index.data() for index in snapshot.indexes.values() if index.entry.kind == "flat")
    searcher = searcher_for(
        snapshot, None if snapshot.residence else next(filter(None, flats), None)
    )
    return Route(searcher, note=reason and f" (exact: {reason})")


def strictest_rung(
    kind: str, curves: Sequence[Sequence[Any]], recall: float, k: int
) -> Rung | None:
    """The one with the most effort, or None unless every curve reaches `recall`."""
    power = _PROBES_POWER if KINDS[kind].effort == "probes" else 1
    rungs = [rung for curve in curves if (rung := rung_for(curve, recall, k, power))]
    if len(rungs) < len(curves):
        return None
    return max(rungs, key=lambda rung: rung.effort)._replace(k=min(rung.k for rung in rungs))


def plan_route(
    snapshot: Snapshot,
    using: str,
    k: int,
    recall: float | None,
    effort: int | None,
    exact: bool,
    curves_of: Callable[[Snapshot, SavedIndex], list[Sequence[Any]]],
) -> Route:
    if using == DEFAULT_INDEX and using not in snapshot.indexes:
        return exact_route(snapshot)
    saved = named_index(snapshot, using)
    if exact:
        return exact_route(snapshot)
    entry = saved.entry
    if snapshot.residence and entry.kind not in ON_DEVICE:
        return exact_route(snapshot, f"a GPU does not search {entry.kind} indexes")
    # A GPU reads the whole index at once, so its pages are never asked for one by one.
    index = saved.data() if snapshot.residence else snapshot.filed.pager.index_data(snapshot, saved)
    if index is None:
        return exact_route(snapshot, f"index {saved.name!r} is damaged")
    wanted = entry.asked_recall if recall is None else recall
    if effort is None and wanted is not None and KINDS[entry.kind].effort:
        curves = curves_of(snapshot, saved) if wanted < 1 else [[]]
        route_on = partial(_measured_route, snapshot, using, index, k, wanted)
        if entry.far_distance == -math.inf:
            return route_on([*curves, entry.far_curve])
        route = route_on(curves)
        if entry.far_curve:
            route = _wary(route, route_on([*curves, entry.far_curve]), entry.far_distance)
        if entry.close_curve and not snapshot.residence:
            route = _wary(route_on([entry.close_curve]), route, entry.close_distance, copies=True)
        return route
    return Route(_with_delta(snapshot, using, index, k, DELTA_RECALL)[0], effort or 0)


def _wary(near: Route, far: Route, distance: float, copies: bool = False) -> Route:
    """`far` is for queries with no row within `distance`, or for all if `near` gains too little.

    An effort that was measured among `copies` finds only those, so one near row is not enough.
    """
    if not near.effort or 0 < far.effort <= (_CLOSE_GAIN if copies else 1) * near.effort:
        return far
    searcher = WarySearcher(
        near.searcher, far.searcher, far.effort, distance, USUAL_K if copies else 1
    )
    return Route(searcher, near.effort)


def _measured_route(
    snapshot: Snapshot,
    name: str,
    index: IndexData,
    k: int,
    recall: float,
    curves: Sequence[Sequence[Any]],
) -> Route:
    if (rung := strictest_rung(index.kind, curves, recall, k)) is None:
        return exact_route(snapshot, f"index {name!r} was not measured to reach recall {recall:g}")
    searcher, newer = _with_delta(snapshot, name, index, k, recall)
    route, cost = Route(searcher, rung.effort), searcher.cost_at(rung.effort)
    if min(rung.k, (newer or rung).k) < recall * k:
        route = _deepening(snapshot, searcher, index, k, recall, rung, newer)
        cost = route.searcher.cost_at(route.effort) + route.searcher.cost_at(2 * route.effort)
    if cost > snapshot.live:
        return exact_route(snapshot, f"quicker than index {name!r} at recall {recall:g}")
    return route


def _deepening(
    snapshot: Snapshot,
    searcher: Any,
    index: IndexData,
    k: int,
    recall: float,
    guess: Rung,
    newer_guess: Rung | None,
) -> Route:
    from vstore.engine.long_answers import DeepeningSearcher

    most = first = _first_effort(index, guess, k)
    while most < snapshot.rows and searcher.cost_at(2 * most) < snapshot.live:
        most *= 2
    share = _first_effort(searcher.delta, newer_guess, k) / first if newer_guess else 0
    return Route(DeepeningSearcher(searcher, k, recall, most, share), first)


def _first_effort(index: IndexData, guess: Rung, k: int) -> int:
    if KINDS[index.kind].effort != "probes":
        return guess.effort
    filling = k * len(index.arrays["centres"]) / index.rows
    return math.ceil(max(guess.effort, 2 * filling, _FEWEST_PROBES))


def _with_delta(
    snapshot: Snapshot, name: str, index: IndexData, k: int, recall: float
) -> tuple[Any, Rung | None]:
    """A searcher, and its delta's rung if that has an effort.

    Without a delta that reaches the recall, the newer rows are scanned, as a GPU always does.
    """
    saved = None if snapshot.residence else snapshot.deltas.get(name)
    if saved and (delta := saved.data()):
        if not KINDS[delta.kind].effort:
            return tiered_searcher(snapshot, index, delta, 0), None
        if rung := strictest_rung(delta.kind, [saved.entry.curve], recall, k):
            return tiered_searcher(snapshot, index, delta, rung.effort), rung
    return searcher_for(snapshot, index), None
