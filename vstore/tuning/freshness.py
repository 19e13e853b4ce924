"""How far a store has moved since its indexes were made, and what upkeep that calls for.

Every write asks, so nothing here reads rows or loads the compiler.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

from vstore.engine.snapshot import Snapshot
from vstore.storage.manifest import IndexEntry

# Fewer changes than this never call for work.
_FEWEST_CHANGES: Final = 64
# An index is due when reading the rows that it lacks adds this share to a search's time,
_SLOWDOWN: Final = 1 / 3
# or when this share of its rows is dead.
_DEAD_SHARE: Final = 1 / 5
# An index of this many rows takes seconds to rewrite, so its newer rows go into a delta instead,
FEWEST_ROWS_FOR_DELTA = 1 << 17
# until they are this share of its own.
_DELTA_SHARE: Final = 1 / 16
# Compaction is due when this share of the rows' bytes is garbage, and there is enough of it.
_GARBAGE_SHARE: Final = 1 / 4
_LEAST_GARBAGE_BYTES: Final = 1 << 18
# Beside its vector, a row has a key, offsets and a place in a look-up. So has a revision.
_ENTRY_BYTES: Final = 40


class Lag(NamedTuple):
    """What an index does not know of."""

    newer: int
    # Those of the newer rows that its delta lacks too, and that searches read in full.
    unindexed: int
    dead: int

    @classmethod
    def of(cls, snapshot: Snapshot, name: str) -> "Lag":
        entry = snapshot.manifest.indexes[name]
        covered = snapshot.manifest.deltas.get(name, entry).covered
        dead = snapshot.rows - snapshot.live - (entry.covered - entry.rows)
        return cls(snapshot.rows - entry.covered, snapshot.rows - covered, dead)

    @property
    def changes(self) -> int:
        return self.newer + self.dead


def _is_slowed(entry: IndexEntry, lag: Lag) -> bool:
    return lag.unindexed >= max(_FEWEST_CHANGES, _SLOWDOWN * entry.search_cost)


def _may_have_delta(entry: IndexEntry) -> bool:
    is_bounded = "max_bytes" in entry.asked_parameters
    return entry.rows >= FEWEST_ROWS_FOR_DELTA and entry.kind != "flat" and not is_bounded


def needs_delta(snapshot: Snapshot, name: str) -> bool:
    entry, lag = snapshot.manifest.indexes[name], Lag.of(snapshot, name)
    return _may_have_delta(entry) and _is_slowed(entry, lag) and lag.newer <= entry.rows


def is_stale(snapshot: Snapshot, name: str) -> bool:
    entry, lag = snapshot.manifest.indexes[name], Lag.of(snapshot, name)
    if lag.dead >= max(_FEWEST_CHANGES, _DEAD_SHARE * entry.rows):
        return True
    is_large_step = lag.newer >= _DELTA_SHARE * entry.rows
    return is_large_step if _may_have_delta(entry) else _is_slowed(entry, lag)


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
    indexes: Sequence[str] = ()
    deltas: Sequence[str] = ()

    def __bool__(self) -> bool:
        return self.compaction or bool(self.indexes or self.deltas)


def due_by_itself(snapshot: Snapshot) -> Due:
    """Compaction rewrites every index, so one that is kept by hand rules it out."""
    entries = snapshot.manifest.indexes
    automatic = [name for name, entry in entries.items() if entry.upkeep == "auto"]
    stale = [name for name in automatic if is_stale(snapshot, name)]
    slowed = [name for name in automatic if needs_delta(snapshot, name)]
    return Due(len(automatic) == len(entries) and is_bloated(snapshot), stale, slowed)


def due_on_demand(snapshot: Snapshot) -> Due:
    """For `maintain`, a single row that an index lacks is reason enough."""
    entries = snapshot.manifest.indexes.items()
    behind = [n for n, e in entries if e.covered < snapshot.rows or is_stale(snapshot, n)]
    return Due(is_bloated(snapshot), behind)
