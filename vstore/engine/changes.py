"""What a write does to the rows, and the tail of such changes that only LMDB holds yet."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

import msgpack
import numpy as np
from xxhash import xxh3_64_intdigest

from vstore.storage.manifest import IdKind
from vstore.vectors import Array

NO_INTS: Array = np.empty(0, np.int64)

# An int id, or a string id in UTF-8.
RawId = int | bytes


def key_of(raw_id: RawId) -> int:
    """An id's value in the key column. Two strings may share one."""
    return xxh3_64_intdigest(raw_id) >> 1 if isinstance(raw_id, bytes) else raw_id


@dataclass(frozen=True, eq=False)
class Ids:
    keys: Array
    # String ids in UTF-8; empty for int ids.
    names: Sequence[bytes] = ()

    @classmethod
    def of_names(cls, names: Sequence[bytes]) -> "Ids":
        hashes = np.fromiter(map(xxh3_64_intdigest, names), np.uint64, len(names))
        return cls((hashes >> 1).view(np.int64), names)

    @property
    def kind(self) -> IdKind:
        return "str" if self.names else "int"

    def __len__(self) -> int:
        return len(self.keys)

    def raw(self, position: int) -> RawId:
        return self.names[position] if self.names else int(self.keys[position])

    def shown(self, position: int) -> int | str:
        raw_id = self.raw(position)
        return raw_id.decode() if isinstance(raw_id, bytes) else raw_id

    def take(self, positions: Array) -> "Ids":
        names = [self.names[position] for position in positions.tolist()] if self.names else ()
        return Ids(self.keys[positions], names)


NO_IDS = Ids(NO_INTS)


@dataclass(frozen=True, eq=False)
class Change:
    """New rows, the rows that die, and new metadata for rows that stay."""

    ids: Ids = NO_IDS
    # Blocks of rows in the store's dtype. Read once, and reading may refuse a row.
    vectors: Iterable[Array] = ()
    # Encoded, one for each new row; or empty if no row has any. Reading may refuse a row.
    metadata: Iterable[bytes] = ()
    deleted: Array = field(default_factory=lambda: NO_INTS)
    revised: Mapping[int, bytes] = field(default_factory=dict)

    @property
    def entries(self) -> int:
        return len(self.ids) + len(self.deleted) + len(self.revised)

    def size(self, row_bytes: int) -> int:
        strings = (self.ids.names, self.metadata, self.revised.values())
        return len(self.ids) * row_bytes + sum(sum(map(len, group)) for group in strings)

    def encode(self) -> bytes:
        fields = (
            self.ids.keys.tolist(),
            self.ids.names,
            b"".join(block.tobytes() for block in self.vectors),
            list(self.metadata) or [b""] * len(self.ids),
            self.deleted.tolist(),
            list(self.revised.items()),
        )
        encoded: bytes = msgpack.packb(fields)
        return encoded


class Tail:
    """Recent changes, merged. A tail is small, so extending it copies it."""

    def __init__(self, earlier: "Tail | None" = None, changes: Sequence[bytes] = ()) -> None:
        self.length: int = len(changes) + (earlier.length if earlier else 0)
        self.size: int = sum(map(len, changes)) + (earlier.size if earlier else 0)
        self.keys: list[int] = earlier.keys.copy() if earlier else []
        self.names: list[bytes] = earlier.names.copy() if earlier else []
        self.metadata: list[bytes] = earlier.metadata.copy() if earlier else []
        self.deleted: set[int] = earlier.deleted.copy() if earlier else set()
        self.revised: dict[int, bytes] = earlier.revised.copy() if earlier else {}
        # Where each id last stands among the tail's rows.
        self.positions: dict[RawId, int] = earlier.positions.copy() if earlier else {}
        blocks: list[bytes] = [earlier.vectors] if earlier else []
        for change in changes:
            keys, names, vectors, metadata, deleted, revised = msgpack.unpackb(change)
            self.positions.update(zip(names or keys, count(len(self.keys))))
            self.keys += keys
            self.names += names
            self.metadata += metadata
            self.deleted.update(deleted)
            self.revised.update(revised)
            blocks.append(vectors)
        self.vectors: bytes = b"".join(blocks)

    @property
    def entries(self) -> int:
        return len(self.keys) + len(self.deleted) + len(self.revised)

    def deleted_rows(self) -> Array:
        return np.array(sorted(self.deleted), np.int64)

    def as_change(self) -> Change:
        ids = Ids(np.array(self.keys, np.int64), self.names)
        vectors = [np.frombuffer(self.vectors, np.uint8)]
        return Change(ids, vectors, self.metadata, self.deleted_rows(), self.revised)
