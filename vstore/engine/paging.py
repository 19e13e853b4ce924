"""Decides whether searches take the files to be in memory, or read just the pages that they need.

    resident   huge pages, and files of up to 1 GiB are checked whole by the first search
    paged      a fault reads one page, kernels ask for their pages together, and hits are checked

Files that do not fit in memory are paged for good. Files that fit, but are not cached, are paged
while coded lists are searched, until that has taken about as long as reading them whole.
"""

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
from vstore.vectors import CHECKED_BYTES, IN_MEMORY, IS_COLD, IS_PAGED, Array, Vectors

if TYPE_CHECKING:
    from vstore.engine.snapshot import Snapshot

# Smaller files are read whole in a moment.
LEAST_PAGED_BYTES = 64 << 20
# A search of cold pages takes about as long as reading this much in order.
BYTES_PER_SEARCH = 1 << 20
# The kinds whose searches know ahead what they will read.
_PAGED_KINDS: Final = ("ivf_pq", "ivf_rabitq")
# What a search and its hits read, a row here and a row there.
_HIT_COLUMNS: Final = ("vectors", "keys", "names", "names-ends", "metadata", "metadata-ends")
_CACHED_SHARE: Final = 1 / 2
# After this many calls without a read from the disk, kernels stop asking ahead.
_QUIET_CALLS: Final = 8


class Pager:
    """One for a generation's maps. A race among threads costs speed, but never skips a check."""

    def __init__(self) -> None:
        self.state = IN_MEMORY.copy()
        self.state[CHECKED_BYTES], self.state[IS_COLD] = BLOCK_BYTES, True
        # A build reads the same maps in order, so their advice stays.
        self.serves_build = False
        self._judged: Manifest | None = None
        self._fits = True
        # How many more searches are paged, though the files fit. None until first asked.
        self._grace: int | None = None
        self._disk_reads = self._quiet_calls = 0

    def index_data(self, snapshot: "Snapshot", saved: SavedIndex) -> IndexData | None:
        is_paged = self._prepare(snapshot, saved.entry.kind)
        return saved.data(is_paged and saved.entry.kind in _PAGED_KINDS)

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
        if self.state.item(IS_PAGED):
            self._note_call(snapshot, len(found) if found.ndim > 2 else 1)

    def _note_call(self, snapshot: "Snapshot", searches: int) -> None:
        earlier, self._disk_reads = self._disk_reads, cache.disk_reads()
        self._quiet_calls = self._quiet_calls + 1 if earlier == self._disk_reads else 0
        self.state[IS_COLD] = self._quiet_calls < _QUIET_CALLS
        self._grace = max((self._grace or 0) - searches, 0)
        if self._fits and not self._grace:
            snapshot.routes.clear()  # The next search is planned anew.

    def _prepare(self, snapshot: "Snapshot", kind: str | None) -> bool:
        """Whether searches are paged."""
        if self._judged is not snapshot.manifest:
            self._judge(snapshot)
        if kind not in _PAGED_KINDS:
            self._grace = 0
        is_paged, columns = not self._fits or bool(self._grace), snapshot.filed.columns
        if not self.serves_build:
            for name in _HIT_COLUMNS:
                columns[name].advise(is_paged)
        was_paged, self.state[IS_PAGED] = self.state.item(IS_PAGED), is_paged
        if was_paged and not is_paged:
            _start_afresh(snapshot)
        if is_paged or columns["vectors"].extent.length > saved_index.CHECKED_WHOLE_BYTES:
            snapshot.checks_hits = True
        else:
            columns["vectors"].read_all()
            columns["keys"].read_all()
            snapshot.checks_hits = False
        return is_paged

    def _judge(self, snapshot: "Snapshot") -> None:
        vectors, indexes = snapshot.filed.columns["vectors"], snapshot.manifest.indexes.values()
        size = vectors.extent.length + max((entry.file.length for entry in indexes), default=0)
        is_large = size >= LEAST_PAGED_BYTES
        if is_large and size > free_memory():
            self._fits = False
        if self._grace is None:
            is_cold = is_large and cache.cached_share(vectors.unchecked) < _CACHED_SHARE
            self._grace = size // BYTES_PER_SEARCH if is_cold and not self.serves_build else 0
        self._judged = snapshot.manifest


def _start_afresh(snapshot: "Snapshot") -> None:
    """Pages that were read one by one stand in the way of huge ones, so they are dropped."""
    snapshot.routes.clear()
    indexes = (saved.file for saved in snapshot.indexes.values())
    paged: list[CheckedBytes] = [file for file in indexes if file and file.is_scattered]
    for file in (snapshot.filed.columns["vectors"], *paged):
        file.advise(False)
        cache.evict(file.unchecked, file.path)
