"""An index between its file and the IndexData that searches use."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

from vstore.errors import CorruptionError
from vstore.indexes.data import IndexData
from vstore.storage.arrays import ArrayFile
from vstore.storage.manifest import IndexEntry
from vstore.vectors import Array

INDEX_SUFFIX = ".index"
# The user's sample queries lie among the index's arrays, for the next rebuild.
QUERIES_ARRAY = "calibration.queries"
# A handle's first search checks a file of up to this size whole, so that no later one pays for
# checks. Of a larger file it checks what matters most, and `engine.paging` sees to the rest.
CHECKED_WHOLE_BYTES = 1 << 30
_BULK_SHARE = 1 / 8
# These arrays of lists grow with the rows. Kernels trust no label, and use no code as an address.
_BY_SLOT = ("codes", "factors", "finer", "labels")


class SavedIndex:
    """A mapped index. Losing its file loses no data, so damage only makes it unusable."""

    def __init__(self, folder: str, name: str, entry: IndexEntry) -> None:
        self.name = name
        self.entry = entry
        self.problem: str | None = None
        self._data: IndexData | None = None
        self._is_checked_whole = False
        self.file: ArrayFile | None = None
        try:
            self.file = ArrayFile(folder, entry.file, huge_pages=True)
        except CorruptionError as error:
            self.problem = str(error)

    def data(self, is_paged: bool = False) -> IndexData | None:
        """For searches: always the same object, or None if damaged. The first call checks it.

        The bulk of a paged index is left to the first call that is not paged.
        """
        if self.file is None or self.problem:
            return self._data
        self.file.advise(is_paged)
        in_part = is_paged or self.entry.file.length > CHECKED_WHOLE_BYTES
        if self._data is None or not (in_part or self._is_checked_whole):
            checked = self.checked_data(but=self.bulk() if in_part else ())
            self._data, self._is_checked_whole = checked and (self._data or checked), not in_part
            if self._data is None:
                self.warn()
        return self._data

    def is_checked_in_part(self) -> bool:
        if self._data is None or self._is_checked_whole:
            return False
        return self.file is not None and not self.file.is_checked()

    def check_more(self, size: int) -> None:
        assert self.file
        try:
            self.file.check_more(size)
        except CorruptionError as error:
            self.problem, self._data = str(error), None
            self.warn()

    def bulk(self) -> list[str]:
        """The few largest arrays: codes, edges and labels, where damage can only cost recall."""
        assert self.file
        least = _BULK_SHARE * self.entry.file.length
        by_slot = _BY_SLOT if "starts" in self.file.arrays else ()
        return [
            key
            for key, array in self.file.arrays.items()
            if key in by_slot or (array.nbytes > least and array.ndim > 1)
        ]

    def checked_data(self, but: Sequence[str] = ()) -> IndexData | None:
        if self.file is None:
            return None
        file, entry = self.file, self.entry
        try:
            arrays = {
                key: array if key in but else file.checked(key)
                for key, array in file.arrays.items()
                if key != QUERIES_ARRAY
            }
        except CorruptionError as error:
            self.problem = str(error)
            return None
        return IndexData(
            kind=entry.kind,
            parameters=entry.parameters,
            facts=entry.facts,
            arrays=arrays,
            rows=entry.rows,
            covered=entry.covered,
            search_bytes=entry.search_bytes,
        )

    def sample_queries(self) -> Array | None:
        if self.file and QUERIES_ARRAY in self.file.arrays:
            with suppress(CorruptionError):
                return self.file.checked(QUERIES_ARRAY)
        return None

    def warn(self) -> None:
        warnings.warn(
            f"{self.problem}. No rows are lost, and searches read more until repair() or "
            f"`vstore repair` builds the index {self.name!r} again",
            RuntimeWarning,
            stacklevel=2,
        )
