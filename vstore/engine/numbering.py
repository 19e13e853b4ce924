"""The numbers of a snapshot's live rows, and their keys, without holding all of them in memory."""

from collections.abc import Iterator

import numpy as np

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


def keys_at(snapshot: Snapshot, rows: Array) -> Array:
    filed, recent = snapshot.keys()
    in_file, keys = rows < len(filed), np.empty(len(rows), np.int64)
    keys[in_file], keys[~in_file] = filed[rows[in_file]], recent[rows[~in_file] - len(filed)]
    return keys
