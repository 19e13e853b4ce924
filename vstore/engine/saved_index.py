"""An index between its file and the IndexData that searches use."""

import warnings
from contextlib import suppress

from vstore.errors import CorruptionError
from vstore.indexes.data import IndexData
from vstore.storage.arrays import ArrayFile
from vstore.storage.manifest import IndexEntry
from vstore.vectors import Array

INDEX_SUFFIX = ".index"
# The user's sample queries lie among the index's arrays, for the next rebuild.
QUERIES_ARRAY = "calibration.queries"


class SavedIndex:
    """A mapped index. Losing its file loses no data, so damage only makes it unusable."""

    def __init__(self, folder: str, name: str, entry: IndexEntry) -> None:
        self.name = name
        self.entry = entry
        self.problem: str | None = None
        self._data: IndexData | None = None
        self._file: ArrayFile | None = None
        try:
            self._file = ArrayFile(folder, entry.file, huge_pages=True)
        except CorruptionError as error:
            self.problem = str(error)

    def data(self) -> IndexData | None:
        """For searches: always the same object, or None if damaged."""
        if self._data is None and self.problem is None and self.checked_data() is None:
            self.warn()
        return self._data

    def checked_data(self) -> IndexData | None:
        """The first call checks the whole file."""
        if self._file and self._data is None and self.problem is None:
            try:
                self._file.read_all()
            except CorruptionError as error:
                self.problem = str(error)
                return None
            entry = self.entry
            arrays = {key: a for key, a in self._file.arrays.items() if key != QUERIES_ARRAY}
            self._data = IndexData(
                kind=entry.kind,
                parameters=entry.parameters,
                facts=entry.facts,
                arrays=arrays,
                rows=entry.rows,
                covered=entry.covered,
                search_bytes=entry.search_bytes,
            )
        return self._data

    def sample_queries(self) -> Array | None:
        if self._file and QUERIES_ARRAY in self._file.arrays:
            with suppress(CorruptionError):
                return self._file.checked(QUERIES_ARRAY)
        return None

    def warn(self) -> None:
        warnings.warn(
            f"{self.problem}. No rows are lost, and searches are exact until repair() or "
            f"`vstore repair` builds the index {self.name!r} again",
            RuntimeWarning,
            stacklevel=2,
        )
