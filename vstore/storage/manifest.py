"""The record that says which bytes of which files make up a store."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

import msgpack

from vstore.errors import FormatVersionError
from vstore.metrics import Metric
from vstore.storage.arrays import ArrayFileEntry
from vstore.storage.blocks import SUM_BYTES, Extent
from vstore.storage.columns import SUMS_SUFFIX
from vstore.storage.marker import FORMAT_VERSION, require_format

IdKind = Literal["int", "str"]
UpkeepMode = Literal["auto", "manual"]
COLUMNS = (
    *("vectors", "keys", "names", "names-ends", "metadata", "metadata-ends"),  # For each row.
    *("revised", "revisions", "revisions-ends"),  # For each change of a row's metadata.
    *("deleted", "departed"),
)
# The columns that have look-ups, and those that have postings.
KEY_COLUMNS = ("keys", "revised")
POSTED_COLUMNS = ("metadata", "revisions")
# Each name stands for one layout of arrays, for ever.
INDEX_KINDS = (
    *("flat", "ivf_flat", "ivf_pq", "ivf_rabitq", "sketch"),
    *("nsw", "hnsw", "qgraph", "cagra"),
)


class PartEntry(NamedTuple):
    """The postings of the entries from `start` up to `stop` of a metadata column."""

    file: ArrayFileEntry
    start: int
    stop: int
    # How much was read to make them.
    source_bytes: int


@dataclass(frozen=True)
class IndexEntry:
    """All of a saved index but its arrays."""

    file: ArrayFileEntry
    kind: str
    parameters: Mapping[str, Any]
    facts: Mapping[str, Any]
    rows: int
    covered: int
    search_bytes: int
    build_seconds: float
    # What the user asked for, which a rebuild asks for again.
    asked_kind: str
    asked_parameters: Mapping[str, Any]
    asked_recall: float | None
    # Measured at the default effort; None where the user fixed the effort.
    recall: float | None
    # Rungs of measured recall, as `engine.curves` describes.
    curve: Sequence[Any]
    upkeep: UpkeepMode
    # How many stored rows could be read in the time of a search: now, and after the last build.
    search_cost: float
    trained_cost: float
    # The rows added or dropped since the last build, and since the curve was measured.
    untrained: int = 0
    uncalibrated: int = 0
    # None leaves each build to take its budget from what its process may use.
    asked_memory: int | None = None
    # A second curve, measured on deleted rows, for queries with no row as near as `far_distance`.
    far_curve: Sequence[Any] = ()
    far_distance: float = 0
    # Where rows come in groups, an easier curve for queries with hits within `close_distance`.
    close_curve: Sequence[Any] = ()
    close_distance: float = 0


@dataclass(frozen=True)
class Manifest:
    dim: int
    metric: Metric
    dtype: str
    id_kind: IdKind | None = None
    generation: int = 0
    columns: Mapping[str, Extent] = field(default_factory=dict)
    # For each key column, its sorted parts.
    lookups: Mapping[str, Sequence[ArrayFileEntry]] = field(default_factory=dict)
    # For each metadata column, its postings.
    parts: Mapping[str, Sequence[PartEntry]] = field(default_factory=dict)
    indexes: Mapping[str, IndexEntry] = field(default_factory=dict)
    # By the name of an index: a small one, quick to make again, of the rows past those it covers.
    deltas: Mapping[str, IndexEntry] = field(default_factory=dict)
    # Encoded like a row's metadata.
    attrs: bytes = b""
    # The marker has it too, but an open handle, or a repair, may see only this.
    format: int = FORMAT_VERSION

    def with_indexes(self, indexes: Mapping[str, IndexEntry]) -> "Manifest":
        """An index that is replaced or dropped takes its delta along."""
        kept = {n: d for n, d in self.deltas.items() if indexes.get(n) is self.indexes[n]}
        return replace(self, indexes=indexes, deltas=kept)

    def unindexed(self) -> "Manifest":
        """For indexes that may know of undone writes: each keeps its settings, but no row."""
        emptied = {
            name: replace(entry, rows=0, covered=0, curve=[], close_curve=[])
            for name, entry in self.indexes.items()
        }
        return self.with_indexes(emptied)

    def index_files(self) -> list[tuple[str, ArrayFileEntry]]:
        """Each with the name of its index."""
        return [(name, e.file) for name, e in (*self.indexes.items(), *self.deltas.items())]

    def column_file(self, column: str) -> str:
        return f"{self.generation}.{column}"

    def array_entries(self) -> list[ArrayFileEntry]:
        lookups = [part for parts in self.lookups.values() for part in parts]
        postings = [part.file for parts in self.parts.values() for part in parts]
        return [*lookups, *postings, *(file for _, file in self.index_files())]

    def array_files(self) -> set[str]:
        return {entry.name for entry in self.array_entries()}

    def column_sizes(self) -> dict[str, int]:
        """The committed bytes of each column's file, and of its checksums'. Some may be 0."""
        sizes = {}
        for column, extent in self.columns.items():
            name = self.column_file(column)
            sizes[name], sizes[name + SUMS_SUFFIX] = extent.length, extent.full_blocks * SUM_BYTES
        return sizes

    def file_sizes(self) -> dict[str, int]:
        """Of every file that holds committed bytes."""
        columns = {name: size for name, size in self.column_sizes().items() if size}
        return columns | {entry.name: entry.disk_bytes for entry in self.array_entries()}

    def files(self) -> set[str]:
        return set(self.file_sizes())

    def written_since(self, earlier: "Manifest") -> set[str]:
        """The files that are new or longer."""
        return {name for name, _ in self.file_sizes().items() - earlier.file_sizes().items()}

    def encode(self) -> bytes:
        encoded: bytes = msgpack.packb(self, default=vars)
        return encoded

    @classmethod
    def decode(cls, encoded: bytes, folder: str) -> "Manifest":
        fields = msgpack.unpackb(encoded)
        _require_understood(fields, folder)
        fields["columns"] = {name: Extent(*pair) for name, pair in fields["columns"].items()}
        fields["lookups"] = {
            name: [ArrayFileEntry(*part) for part in parts]
            for name, parts in fields["lookups"].items()
        }
        fields["parts"] = {
            source: [PartEntry(ArrayFileEntry(*file), *rest) for file, *rest in parts]
            for source, parts in fields["parts"].items()
        }
        for tier in ("indexes", "deltas"):
            fields[tier] = {
                name: IndexEntry(**{**index, "file": ArrayFileEntry(*index["file"])})
                for name, index in fields[tier].items()
            }
        return cls(**fields)


def _require_understood(fields: dict[str, Any], folder: str) -> None:
    """A release that passed over what it does not know would drop it in its next write."""

    def require(what: str, found: Iterable[str], known: Iterable[str]) -> None:
        if unknown := set(found).difference(known):
            raise FormatVersionError(
                f"{folder} has the {what} {min(unknown)!r}, which this release does not know; "
                "open it with a newer vstore"
            )

    require_format(fields["format"], folder)
    require("setting", fields, Manifest.__annotations__)
    require("metric", [fields["metric"]], get_args(Metric))
    require("dtype", [fields["dtype"]], ("float32", "float16"))
    require("kind of id", filter(None, [fields["id_kind"]]), get_args(IdKind))
    require("column", fields["columns"], COLUMNS)
    require("look-up", fields["lookups"], KEY_COLUMNS)
    require("postings", fields["parts"], POSTED_COLUMNS)
    for index in (*fields["indexes"].values(), *fields["deltas"].values()):
        require("index kind", [index["kind"]], INDEX_KINDS)
        require("index setting", index, IndexEntry.__annotations__)
        require("index kind", [index["asked_kind"]], ("auto", *INDEX_KINDS))
        require("upkeep", [index["upkeep"]], get_args(UpkeepMode))
