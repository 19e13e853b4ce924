"""Checks a search's options, and runs the searches that are more than the `k` nearest rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from vstore.api import options
from vstore.api.hits import Hits, ScoredHits
from vstore.engine.keywords import Keywords
from vstore.engine.pages import page_of
from vstore.engine.planner import DEFAULT_INDEX, Route, filtered_route, plan_route
from vstore.engine.rankers import ByBoth, ByDistance, ByKeywords, Ranker, Router
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.filters import Filter
from vstore.tuning.on_device import curves_of
from vstore.vectors import Array

Where = Mapping[str, Any] | None

_REMEMBERED_ROUTES = 64


class SearchOptions(NamedTuple):
    """The keywords of `search`, as given."""

    where: Where = None
    recall: float | None = None
    effort: int | None = None
    exact: bool = False
    offset: int = 0
    max_distance: float | None = None
    group_by: str | None = None
    diversity: float | None = None
    using: str = DEFAULT_INDEX

    @classmethod
    def of(cls, call: str, keywords: Mapping[str, Any]) -> "SearchOptions":
        if unknown := keywords.keys() - cls._fields:
            raise TypeError(f"{call}() got an unexpected keyword argument {min(unknown)!r}")
        return cls(**keywords)


def check_route(
    snapshot: Snapshot,
    using: str,
    k: int,
    where: Where,
    recall: float | None,
    effort: int | None,
    exact: bool = False,
) -> Route:
    """Checks a search's options and plans it, once for each snapshot."""
    # True and 10.0 would find the routes of 1 and 10.
    if effort is not None and type(effort) is not int:
        effort = options.check_count(effort, "effort")
    if recall is True:
        options.check_recall(recall)
    try:
        route = snapshot.routes[using, k, recall, effort, exact]
    except (KeyError, TypeError):
        route = None
    if route is None:
        route = _new_route(snapshot, using, k, recall, effort, exact)
    if where is None or (compiled := options.check_filter(where)) is None:
        return route
    return filtered_route(snapshot, route, compiled)


def _new_route(
    snapshot: Snapshot, using: str, k: int, recall: float | None, effort: int | None, exact: bool
) -> Route:
    if (recall is not None) + (effort is not None) + bool(exact) > 1:
        raise InvalidInputError(
            "give only one of recall, effort and exact; "
            f"got recall={recall!r}, effort={effort!r}, exact={exact!r}"
        )
    using, recall = options.check_index_name(using), options.check_recall(recall)
    effort = None if effort is None else options.check_count(effort, "effort")
    route = plan_route(snapshot, using, k, recall, effort, bool(exact), curves_of)
    if len(snapshot.routes) >= _REMEMBERED_ROUTES:
        snapshot.forget_routes()
    snapshot.routes[using, k, recall, effort, bool(exact)] = route
    return route


def router_for(snapshot: Snapshot, given: SearchOptions) -> Router:
    def router(where: Filter | None, k: int) -> Route:
        route = check_route(snapshot, given.using, k, None, given.recall, given.effort, given.exact)
        return route if where is None else filtered_route(snapshot, route, where)

    return router


def check_keywords(snapshot: Snapshot, text: object, field: object, language: object) -> Keywords:
    path = options.check_field(field, "field")
    if not path:
        raise InvalidInputError("field must be a metadata key or a dotted path; got '$id'")
    stemmed = None if language is None else options.check_text(language, "language")
    keywords = Keywords(snapshot, options.check_text(text, "text"), path, stemmed)
    if snapshot.residence:
        keywords.plan += ", on the CPU"
    return keywords


def text_search(
    snapshot: Snapshot, keywords: Keywords, k: int, where: Where, offset: int, group_by: str | None
) -> Hits:
    page = options.check_page(options.check_count(k, "k"), offset, None, group_by, None)
    compiled = options.check_filter(where)
    if page.offset or page.group_by is not None:
        found, scores, _, _ = page_of(snapshot, ByKeywords(keywords), compiled, page)
    else:
        found, scores = keywords.best(compiled, page.k)
    assert scores is not None
    return ScoredHits(found, keywords.plan, snapshot, scores, measured=False)


def shaped_search(
    snapshot: Snapshot,
    query: Array,
    k: int | None,
    given: SearchOptions,
    left_out: int | None = None,
    words: tuple[Keywords, float] | None = None,
) -> Hits:
    """`words` makes it a hybrid search, and holds their weight."""
    limit = options.check_max_distance(given.max_distance)
    page = options.check_page(k, given.offset, limit, given.group_by, given.diversity)
    by_distance = ByDistance(router_for(snapshot, given), query, limit, left_out)
    ranker: Ranker = by_distance
    if words:
        ranker = ByBoth(by_distance, ByKeywords(words[0]), words[1])
    found, scores, plan, _ = page_of(snapshot, ranker, options.check_filter(given.where), page)
    if scores is None:
        return Hits(found, plan, snapshot)
    return ScoredHits(found, plan, snapshot, scores, measured=True)
