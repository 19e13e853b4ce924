"""How far a store has moved since its indexes were made, and what upkeep that calls for.

Every write asks, so nothing here reads rows or loads the compiler.
"""

from typing import Final, NamedTuple

from vstore.engine.snapshot import Snapshot
from vstore.storage.manifest import IndexEntry

# Fewer changes than this never call for work.
_FEWEST_CHANGES: Final = 64
# An index is due when reading the rows that it lacks adds this share to a search's time,
_SLOWDOWN: Final = 1 / 3
# or when this share of its rows is dead.
_DEAD_SHARE: Final = 1 / 5
# Compaction is due when this share of the rows' bytes is garbage, and there is enough of it.
_GARBAGE_SHARE: Final = 1 / 4
_LEAST_GARBAGE_BYTES: Final = 1 << 18
# Beside its vector, a row has a key, offsets and a place in a look-up. So has a revision.
_ENTRY_BYTES: Final = 40


class Lag(NamedTuple):
    """What an index does not know of."""

    newer: int
    dead: int

    @classmethod
    def of(cls, snapshot: Snapshot, entry: IndexEntry) -> "Lag":
        dead_then = entry.covered - entry.rows
        return cls(snapshot.rows - entry.covered, snapshot.rows - snapshot.live - dead_then)

    @property
    def changes(self) -> int:
        return self.newer + self.dead


def is_stale(snapshot: Snapshot, entry: IndexEntry) -> bool:
    newer, dead = Lag.of(snapshot, entry)
    if newer >= max(_FEWEST_CHANGES, _SLOWDOWN * entry.search_cost):
        return True
    return dead >= max(_FEWEST_CHANGES, _DEAD_SHARE * entry.rows)


def is_bloated(snapshot: Snapshot) -> bool:
    """Revisions count as garbage whole: each has replaced an entry of about its size."""
    filed, columns = snapshot.filed, snapshot.filed.columns
    revisions = columns["revised"].int_count
    if snapshot.live == snapshot.rows and not revisions:
        return False
    row_bytes = snapshot.row_bytes + _ENTRY_BYTES
    revised = revisions * _ENTRY_BYTES + columns["revisions"].extent.length
    garbage = (snapshot.rows - snapshot.live) * row_bytes + filed.dead_metadata_bytes() + revised
    total = snapshot.rows * row_bytes + columns["metadata"].extent.length + revised
    return garbage >= max(_LEAST_GARBAGE_BYTES, _GARBAGE_SHARE * total)


class Due(NamedTuple):
    compaction: bool
    indexes: list[str]

    def __bool__(self) -> bool:
        return self.compaction or bool(self.indexes)


def due_by_itself(snapshot: Snapshot) -> Due:
    """Compaction rewrites every index, so one that is kept by hand rules it out."""
    entries = snapshot.manifest.indexes
    automatic = [name for name, entry in entries.items() if entry.upkeep == "auto"]
    stale = [name for name in automatic if is_stale(snapshot, entries[name])]
    return Due(len(automatic) == len(entries) and is_bloated(snapshot), stale)


def due_on_demand(snapshot: Snapshot) -> Due:
    """For `maintain`, a single row that an index lacks is reason enough."""
    entries = snapshot.manifest.indexes.items()
    behind = [name for name, e in entries if e.covered < snapshot.rows or is_stale(snapshot, e)]
    return Due(is_bloated(snapshot), behind)
