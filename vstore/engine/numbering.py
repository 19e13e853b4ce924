"""The numbers of a snapshot's live rows, without holding all of them in memory."""

from collections.abc import Iterator

from vstore.engine import bitmaps
from vstore.engine.snapshot import Snapshot
from vstore.storage.spool import spooled
from vstore.vectors import Array

PIECE_ROWS = 1 << 20


def live_pieces(snapshot: Snapshot) -> Iterator[Array]:
    """At least one, and any may be empty."""
    deleted = snapshot.deleted()
    for start in range(snapshot.first_row, max(snapshot.rows, snapshot.first_row + 1), PIECE_ROWS):
        yield bitmaps.rows_outside(deleted, start, min(start + PIECE_ROWS, snapshot.rows))


def spooled_live_rows(snapshot: Snapshot) -> Array:
    """For those who may write in the store's folder."""
    return spooled(snapshot.filed.folder, live_pieces(snapshot))
