"""What a build produces and a search needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vstore.vectors import Array


@dataclass(frozen=True, eq=False)
class IndexData:
    """A built index: named arrays, and a few plain values that msgpack can hold."""

    kind: str
    # Every parameter of the kind, as given or as fitted to the data.
    parameters: Mapping[str, Any]
    # The kind's private constants.
    facts: Mapping[str, Any]
    # C-contiguous, of plain numeric dtypes, possibly empty; fastest on 64-byte boundaries.
    arrays: Mapping[str, Array]
    # How many rows it holds.
    rows: int
    # Rows numbered from here on were written later, and are scanned.
    covered: int
    # The size of what a search walks or scans.
    search_bytes: int
