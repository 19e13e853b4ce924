"""What every reader gives and every writer takes."""

import os
from collections import UserList, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Final, NamedTuple

from vstore.errors import InvalidInputError
from vstore.formats.json_values import from_json, to_json
from vstore.kernels.workers import Pool
from vstore.metadata import Packed
from vstore.vectors import Array

# Of vectors, or of the text that they are read from.
BATCH_BYTES: Final = 8 << 20
# Metadata takes far more room as dicts than in its file.
MAX_DICTS: Final = 16_384

Metadata = dict[str, Any]
# Int ids; or string ids in UTF-8, end to end, and the size of each.
IdBuffers = Array | tuple[bytes, Array]


class Encoded(UserList[bytes]):
    """Each row's metadata as the store keeps it, which needs no further check."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Consecutive rows. `ids` and `metadata` are None where the file has none."""

    vectors: Array
    ids: Any = None
    metadata: Sequence[Metadata] | Encoded | None = None
    # Each row's line in a text file.
    lines: Sequence[int] | None = None
    # How far the reader has come, as (done, total) in a unit of its choice.
    progress: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class Choices:
    """What the user said about a file. The reader finds whatever is None."""

    id_column: str | None = None
    vector_column: str | Sequence[str] | None = None
    decimal: str | None = None
    # The store's ids are str, so ids in a format without types are too.
    text_ids: bool = False
    # The rows may replace stored ones, so their ids must be no guess.
    sure_ids: bool = False
    # A file that holds queries beside its rows gives the queries.
    queries: bool = False


@dataclass(frozen=True)
class Settings:
    """What a file says about the store that it came from."""

    metric: str | None = None
    dtype: str | None = None
    attrs: Metadata = field(default_factory=dict)

    def encode(self) -> str:
        return to_json(vars(self))

    @classmethod
    def decode(cls, text: str | bytes | None) -> "Settings":
        try:
            return cls(**from_json(os.fsdecode(text or "{}")))
        except (ValueError, TypeError) as error:
            raise InvalidInputError(f"the store's settings in it are damaged: {error}") from None


@dataclass(frozen=True)
class Source:
    """A file without rows gives one empty batch if it shows a dimension, and else none."""

    batches: Generator[Batch, None, None]
    settings: Settings = field(default_factory=Settings)
    # Known ahead for a file that has no metadata, and int ids or none: its rows, and a reader of
    # those ids in runs of a given length or less.
    bare_rows: int | None = None
    bare_ids: Callable[[int], Iterator[Array]] | None = None


class Page(NamedTuple):
    """Consecutive rows to write."""

    id_buffers: IdBuffers
    vectors: Array
    metadata: Packed

    @property
    def ids(self) -> list[Any]:
        if not isinstance(self.id_buffers, tuple):
            return list(self.id_buffers.tolist())
        text, sizes = self.id_buffers
        return [
            text[start:stop].decode() for start, stop in pairwise([0, *sizes.cumsum().tolist()])
        ]


@dataclass(frozen=True)
class Contents:
    """The rows to write. Each call starts from the first, and gives at least one piece."""

    pages: Callable[[], Iterable[Page]]
    vectors: Callable[[], Iterable[Array]]
    metadata: Callable[[], Iterable[Packed]]
    rows: int
    dim: int
    text_ids: bool
    settings: Settings


def batch_rows(dim: int) -> int:
    return max(1, BATCH_BYTES // (4 * max(dim, 1)))


def read_ahead(
    batches: Generator[Batch, None, None], most: int = 1
) -> Generator[Batch, None, None]:
    """Reads the next batches on a thread while the caller writes this one."""
    with closing(batches), Pool(1, "vstore-reader") as reader:
        coming = deque(reader.submit(next, batches, None) for _ in range(most))
        while batch := coming.popleft().result():
            coming.append(reader.submit(next, batches, None))
            yield batch


def spans(rows: int, step: int) -> Iterator[slice]:
    """At least one, so that a matrix without rows still shows its dimension."""
    return (slice(start, min(start + step, rows)) for start in range(0, max(rows, 1), step))
