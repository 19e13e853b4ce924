"""Decides whether searches take the files to be in memory, or read just the pages that they need.

    resident   huge pages; the first search checks files of up to 1 GiB whole, and each search
               checks its hits and a further piece of larger ones, until all is checked
    paged      a fault reads one page, kernels ask for their pages together, and hits are checked

A file that does not fit in memory is paged for good. One that fits, but is not cached, is paged
while coded lists are searched, until that has taken about as long as reading it whole. An index
is paged only while the vectors are.
"""

import mmap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final

from vstore.engine import saved_index
from vstore.engine.saved_index import SavedIndex
from vstore.indexes.data import IndexData
from vstore.kernels.found import rows_of
from vstore.storage import cache
from vstore.storage.blocks import BLOCK_BYTES, CheckedBytes
from vstore.storage.columns import INT_BYTES
from vstore.storage.manifest import Manifest
from vstore.storage.memory import free_memory
from vstore.vectors import (
    CHECKED_BYTES,
    IN_MEMORY,
    INDEX_GRAIN,
    IS_COLD,
    IS_PAGED,
    Array,
    Vectors,
)

if TYPE_CHECKING:
    from vstore.engine.snapshot import Snapshot

# Smaller files are read whole in a moment.
LEAST_PAGED_BYTES = 64 << 20
# Paging a file for a search loses about the time that reading this much of it in order takes.
INDEX_BYTES_PER_SEARCH = 1 << 18
_VECTOR_BYTES_PER_SEARCH: Final = 1 << 20
# Nothing read of an index that fits is wasted, so it is asked for in fewer, larger blocks.
_GRAIN_OF_FITTING: Final = 1 << 15
# Beside vectors that do not fit, an index fits if it takes this share of the memory or less.
_INDEX_SHARE: Final = 1 / 2
# The kinds whose searches know ahead what they will read.
_PAGED_KINDS: Final = ("ivf_pq", "ivf_rabitq")
# What a search and its hits read, a row here and a row there.
_HIT_COLUMNS: Final = ("vectors", "keys", "names", "names-ends", "metadata", "metadata-ends")
_CACHED_SHARE: Final = 1 / 2
# For each search, this much more of a large file is checked, in a fifth of a millisecond.
CHECKED_PER_SEARCH = 4 << 20
_MOST_CHECKED_AT_ONCE: Final = 1 << 30
# After this many calls without a read from the disk, kernels stop asking ahead.
_QUIET_CALLS: Final = 8


@dataclass
class _Term:
    """How long a file stays paged."""

    fits: bool = True
    # How many more searches page it, though it fits. None until it is first judged.
    searches: int | None = None

    @property
    def is_paged(self) -> bool:
        return not self.fits or bool(self.searches)

    def judge(self, file: CheckedBytes, fits: bool, bytes_per_search: int) -> None:
        self.fits &= fits
        if self.searches is None:
            is_cold = cache.cached_share(file.unchecked) < _CACHED_SHARE
            self.searches = file.extent.length // bytes_per_search if is_cold else 0

    def spend(self, searches: int) -> None:
        self.searches = max((self.searches or 0) - searches, 0)


def _checked_in_part(snapshot: "Snapshot") -> SavedIndex | None:
    return next(filter(SavedIndex.is_checked_in_part, snapshot.saved_indexes()), None)


class Pager:
    """One for a generation's maps. A race among threads costs speed, but never skips a check."""

    def __init__(self) -> None:
        self.state = IN_MEMORY.copy()
        self.state[CHECKED_BYTES], self.state[IS_COLD] = BLOCK_BYTES, True
        self._vectors, self._index = _Term(), _Term()
        self._judged: Manifest | None = None
        self._advises = True
        self._disk_reads = self._quiet_calls = 0

    def serve_build(self) -> None:
        """A build reads the same maps in order, so their advice stays."""
        self._advises = False
        self._vectors.searches = 0
        # The index being measured is not among the files.
        self._index.fits = False

    def index_data(self, snapshot: "Snapshot", saved: SavedIndex) -> IndexData | None:
        pages_index = self._prepare(snapshot, saved.entry.kind)
        return saved.data(pages_index and saved.entry.kind in _PAGED_KINDS)

    def searched(
        self, snapshot: "Snapshot", index: IndexData | None
    ) -> tuple[Vectors, tuple[Array, Array]]:
        """Every row's vector and key. They are checked, or else the hits among them will be."""
        self._prepare(snapshot, index.kind if index else None)
        return snapshot.vectors(checked=False), snapshot.keys(checked=False)

    def check_hits(self, snapshot: "Snapshot", found: Array) -> None:
        rows, columns = rows_of(found).ravel().tolist(), snapshot.filed.columns
        columns["vectors"].check_records(rows, snapshot.row_bytes)
        columns["keys"].check_records(rows, INT_BYTES)
        searches = len(found) if found.ndim > 2 else 1
        if self.state.item(IS_PAGED):
            self._note_call(snapshot, searches)
        else:
            self._check_more(snapshot, min(searches * CHECKED_PER_SEARCH, _MOST_CHECKED_AT_ONCE))

    def _check_more(self, snapshot: "Snapshot", size: int) -> None:
        vectors = snapshot.filed.columns["vectors"]
        if not vectors.is_checked():
            vectors.check_more(size)
        elif saved := _checked_in_part(snapshot):
            saved.check_more(size)
            if saved.problem:
                snapshot.forget_routes()
        else:
            self._prepare(snapshot, None)

    def _note_call(self, snapshot: "Snapshot", searches: int) -> None:
        earlier, self._disk_reads = self._disk_reads, cache.disk_reads()
        self._quiet_calls = self._quiet_calls + 1 if earlier == self._disk_reads else 0
        self.state[IS_COLD] = self._quiet_calls < _QUIET_CALLS
        self._vectors.spend(searches)
        self._index.spend(searches)
        if not self._vectors.is_paged or self._index_grain() != self.state.item(INDEX_GRAIN):
            snapshot.forget_routes()  # The next search is planned anew.

    def _prepare(self, snapshot: "Snapshot", kind: str | None) -> bool:
        """Advises and checks the columns. Returns whether coded lists are paged."""
        if self._judged is not snapshot.manifest:
            self._judge(snapshot)
        if kind not in _PAGED_KINDS:
            self._vectors.searches = 0
        is_paged, columns = self._vectors.is_paged, snapshot.filed.columns
        grain = self._index_grain() if is_paged else 0
        if (is_paged, grain) != (self.state.item(IS_PAGED), self.state.item(INDEX_GRAIN)):
            self.state[IS_PAGED], self.state[INDEX_GRAIN] = is_paged, grain
            snapshot.forget_routes()
        for name in _HIT_COLUMNS if self._advises else ():
            columns[name].advise(is_paged)
        is_large = columns["vectors"].extent.length > saved_index.CHECKED_WHOLE_BYTES
        if is_paged or (is_large and not columns["vectors"].is_checked()):
            snapshot.checks_hits = True
        else:
            snapshot.vectors(checked=True)  # A delta's build checks only its own rows.
            columns["keys"].read_all()
            snapshot.checks_hits = _checked_in_part(snapshot) is not None
        return grain > 0

    def _index_grain(self) -> int:
        if not self._index.fits:
            return mmap.PAGESIZE
        return _GRAIN_OF_FITTING if self._index.is_paged else 0

    def _judge(self, snapshot: "Snapshot") -> None:
        vectors = snapshot.filed.columns["vectors"]
        indexes = filter(None, (saved.file for saved in snapshot.indexes.values()))
        index = max(indexes, key=lambda file: file.extent.length, default=None)
        size = vectors.extent.length + (index.extent.length if index else 0)
        if size >= LEAST_PAGED_BYTES:
            free = free_memory()
            self._vectors.judge(vectors, size <= free, _VECTOR_BYTES_PER_SEARCH)
            if index:
                fits = size <= free or index.extent.length <= _INDEX_SHARE * free
                self._index.judge(index, fits, INDEX_BYTES_PER_SEARCH)
        self._judged = snapshot.manifest
