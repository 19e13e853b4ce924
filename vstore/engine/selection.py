"""Which rows a filter lets through."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from vstore.engine.snapshot import Snapshot
from vstore.filters import Filter
from vstore.indexes.data import IndexData
from vstore.vectors import Array

if TYPE_CHECKING:
    from vstore.indexes.searcher import Searcher

_REMEMBERED_FILTERS = 16


@dataclass(frozen=True, eq=False)
class Selection:
    """The live rows of one snapshot that match one filter."""

    # The bitmap of all other rows, or None if there are none.
    excluded: Array | None
    matches: int
    searchers: "dict[IndexData | None, Searcher]" = field(default_factory=dict)


def matching(snapshot: Snapshot, where: Filter | None, rows: Iterable[int]) -> Iterator[int]:
    if where is None:
        return iter(rows)
    return (row for row in rows if where.matches(snapshot.id_at(row), snapshot.metadata_at(row)))


def select(snapshot: Snapshot, where: Filter | None) -> Selection:
    key = None if where is None else where.key
    remembered = snapshot.selections
    # Taking it out and putting it back keeps the dict in order of last use.
    selection = remembered.pop(key, None) or _evaluate(snapshot, where)
    remembered[key] = selection
    if len(remembered) > _REMEMBERED_FILTERS:
        for oldest in list(remembered)[:1]:
            remembered.pop(oldest, None)
    return selection


def _evaluate(snapshot: Snapshot, where: Filter | None) -> Selection:
    if where is None:
        dead = snapshot.deleted() if snapshot.live < snapshot.rows else None
        return Selection(dead, snapshot.live)
    rows = np.fromiter(matching(snapshot, where, snapshot.walk_live_rows()), np.int64)
    excluded = np.ones(snapshot.rows, bool)
    excluded[rows] = False
    return Selection(np.packbits(excluded, bitorder="little"), len(rows))
