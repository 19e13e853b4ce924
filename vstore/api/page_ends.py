"""Finds where a scan goes on after an id, and notices when that id has moved since its page."""

from collections.abc import Iterable, Iterator
from typing import Final

from vstore.api.ids import check_id
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.records import Id
from vstore.vectors import Array

_REMEMBERED_PAGES: Final = 4096


class PageEnds:
    def __init__(self) -> None:
        self._next_rows: dict[Id, int] = {}

    def noting(self, snapshot: Snapshot, pages: Iterable[Array]) -> Iterator[Array]:
        for rows in pages:
            if len(self._next_rows) >= _REMEMBERED_PAGES:
                self._next_rows.clear()
            if len(rows):
                last = int(rows[-1])
                self._next_rows[snapshot.id_at(last)] = last + 1
            yield rows

    def row_after(self, snapshot: Snapshot, after: Id) -> int:
        row = snapshot.row_after(check_id(after))
        if row is None:
            raise InvalidInputError(
                f"after must be an id that is stored or lately deleted; got {after!r}"
            )
        # Compaction only ever lowers a row's number.
        if row > self._next_rows.get(after, row):
            raise InvalidInputError(
                f"id {after!r} has had a new vector since it ended a page, which moved it past "
                "the rows that are left; write during one scan without pages, or page in a snapshot"
            )
        return row
