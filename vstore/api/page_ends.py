"""Finds where a scan goes on after an id, and notices when that id has moved since its page."""

from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

from vstore.api.ids import check_id
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.records import Id
from vstore.vectors import Array

_REMEMBERED_PAGES: Final = 4096


class _Next(NamedTuple):
    """The row that followed a page. A compaction may lower its number, but keeps the order."""

    row: int
    id: Id

    def is_before(self, row: int, snapshot: Snapshot) -> bool:
        beyond = snapshot.row_after(check_id(self.id))
        return self.row < row or (beyond is not None and beyond < row)


class PageEnds:
    def __init__(self) -> None:
        self._next: dict[Id, _Next] = {}

    def noting(self, snapshot: Snapshot, pages: Iterable[Array]) -> Iterator[Array]:
        for rows in pages:
            if len(self._next) >= _REMEMBERED_PAGES:
                self._next.clear()
            if len(rows):
                row = int(rows[-1]) + 1
                follower = snapshot.id_at(min(row, snapshot.rows - 1))
                self._next[snapshot.id_at(row - 1)] = _Next(row, follower)
            yield rows

    def row_after(self, snapshot: Snapshot, after: Id) -> int:
        row = snapshot.row_after(check_id(after))
        if row is None:
            raise InvalidInputError(
                f"after must be an id that is stored or lately deleted; got {after!r}"
            )
        if (noted := self._next.get(after)) and noted.is_before(row, snapshot):
            raise InvalidInputError(
                f"id {after!r} has had a new vector since it ended a page, which moved it past "
                "the rows that are left; write during one scan without pages, or page in a snapshot"
            )
        return row
