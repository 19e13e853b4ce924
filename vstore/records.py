"""The plain results that a store hands back."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vstore.display import Facts
from vstore.metrics import Metric
from vstore.vectors import Array

Id = int | str


@dataclass(frozen=True, eq=False, slots=True)
class Record:
    """One row. Its vector and metadata are copies, which the caller may change."""

    id: Id
    vector: Array
    metadata: dict[str, Any]

    __hash__ = None  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Record):
            return NotImplemented
        same_fields = (self.id, self.metadata) == (other.id, other.metadata)
        return same_fields and np.array_equal(self.vector, other.vector)

    def __repr__(self) -> str:
        vector = np.array2string(self.vector, threshold=6, edgeitems=2, separator=", ")
        return f"Record(id={self.id!r}, vector={vector}, metadata={self.metadata!r})"


@dataclass(frozen=True)
class IndexInfo(Facts):
    kind: str
    # Every parameter of the kind, as given or as fitted to the data.
    parameters: dict[str, Any]
    # The rows that it holds.
    rows: int
    # Measured recall@10 at the default effort; None where the build was given a fixed effort.
    recall: float | None
    build_seconds: float
    # What a search walks or scans.
    search_bytes: int
    disk_bytes: int
    # The size of its rows' vectors in the store's dtype.
    full_vectors_bytes: int
    # Its file was found missing or damaged, so searches are exact until it is repaired.
    damaged: bool = False
    upkeep: str = "auto"
    # Since it was last brought up to date: the rows written, which searches read in full,
    # and the rows deleted or replaced, which they skip.
    newer_rows: int = 0
    deleted_rows: int = 0


@dataclass(frozen=True)
class StoreInfo(Facts):
    rows: int
    dim: int
    metric: Metric
    dtype: str
    disk_bytes: int
    indexes: dict[str, IndexInfo]
    # Deleted and replaced rows whose space `compact` would give back.
    dead_rows: int = 0
    # Why this handle's last background upkeep failed, if it did.
    upkeep_failure: str | None = None


@dataclass(frozen=True)
class Verification(Facts):
    ok: bool
    # One line for each damaged file.
    problems: list[str]


@dataclass(frozen=True)
class Repair(Facts):
    # What was wrong, as `verify` would have said.
    problems: list[str]
    rebuilt_indexes: list[str]
    # The rows taken out of the store, and how many more had lost their ids too.
    set_aside: list[Id]
    set_aside_without_id: int
    # Holds what could be read of them.
    set_aside_file: str | None
    # Losses that no list of ids describes.
    notes: list[str]


@dataclass(frozen=True)
class Evaluation(Facts):
    """Recall against exact search, and the speed of single calls on one thread."""

    recall: float
    qps: float
    p50_ms: float
    p99_ms: float
    queries: int
    k: int
    plan: str
