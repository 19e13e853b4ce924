"""The record that says which bytes of which files make up a store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgpack

from vstore.metrics import Metric
from vstore.storage.arrays import ArrayFileEntry
from vstore.storage.blocks import Extent

IdKind = Literal["int", "str"]


class PartEntry(NamedTuple):
    """The postings of the entries from `start` up to `stop` of a metadata column."""

    file: ArrayFileEntry
    start: int
    stop: int
    # The size of that metadata and of its rows' string ids.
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
    asked_parameters: Mapping[str, int]
    asked_recall: float | None
    # Measured at the default effort; None where the user fixed the effort.
    recall: float | None
    # Rungs of measured recall, as `engine.curves` describes.
    curve: Sequence[Any]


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
    # Encoded like a row's metadata.
    attrs: bytes = b""

    def column_file(self, column: str) -> str:
        return f"{self.generation}.{column}"

    def array_files(self) -> set[str]:
        lookups = {part.name for parts in self.lookups.values() for part in parts}
        postings = {part.file.name for parts in self.parts.values() for part in parts}
        return lookups | postings | {index.file.name for index in self.indexes.values()}

    def encode(self) -> bytes:
        indexes = {name: vars(index) for name, index in self.indexes.items()}
        encoded: bytes = msgpack.packb({**vars(self), "indexes": indexes})
        return encoded

    @classmethod
    def decode(cls, encoded: bytes) -> "Manifest":
        fields = msgpack.unpackb(encoded)
        fields["columns"] = {name: Extent(*pair) for name, pair in fields["columns"].items()}
        fields["lookups"] = {
            name: [ArrayFileEntry(*part) for part in parts]
            for name, parts in fields["lookups"].items()
        }
        fields["parts"] = {
            source: [PartEntry(ArrayFileEntry(*file), *rest) for file, *rest in parts]
            for source, parts in fields["parts"].items()
        }
        fields["indexes"] = {
            name: IndexEntry(**{**index, "file": ArrayFileEntry(*index["file"])})
            for name, index in fields["indexes"].items()
        }
        return cls(**fields)
