"""Input files that hold one matrix."""

import mmap
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vstore.errors import InvalidInputError
from vstore.formats.batches import Batch, batch_rows, spans
from vstore.vectors import Array


@dataclass(frozen=True, eq=False)
class Matrix:
    path: Path
    # Mapped, with one entry a row, from `offset` in the file.
    records: Array
    offset: int
    # Gives the vectors in some records, the first of which has this number, and checks the rest.
    unpack: Callable[[Array, int], Array] = lambda records, _: records

    def vectors(self) -> Array:
        return self.unpack(self.records, 0)

    def batches(self) -> Generator[Batch, None, None]:
        """Reads the file, because mapped pages would count as this process's memory."""
        rows, dim = len(self.records), self.unpack(self.records[:0], 0).shape[1]
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for span in spans(rows, batch_rows(dim)):
                records = self.records[span]
                if self.records.flags.c_contiguous:
                    records = np.empty_like(records)
                    if file.readinto(records.view(np.uint8).data) != records.nbytes:
                        raise InvalidInputError("the file was cut short while it was read")
                vectors = np.ascontiguousarray(self.unpack(records, span.start))
                yield Batch(vectors, progress=(span.stop, rows))


def map_file(path: Path) -> mmap.mmap:
    """A read-only map, which lasts as long as any array made from it."""
    if path.stat().st_size == 0:
        raise InvalidInputError("the file is empty")
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def check_size(present: int, shape: tuple[int, ...], itemsize: int, by_rows: bool = True) -> None:
    expected = itemsize * shape[-1] * (shape[0] if len(shape) > 1 else 1)
    if present != expected:
        # Trailing bytes are usually further arrays, saved to one file: none may go unread.
        cause = "has trailing bytes" if present > expected else "truncated"
        if present < expected and by_rows:
            cause += f" in row {present // (shape[-1] * itemsize)}"
        raise InvalidInputError(
            f"{cause}: expected {expected} bytes for the shape {shape}; got {present}"
        )


def cast_exactly(vectors: Array, dtype: str, first_row: int) -> Array:
    """For the formats that hold ints, which must not round or wrap a value."""
    with np.errstate(invalid="ignore"):
        cast = np.ascontiguousarray(vectors, dtype)
    if cast.dtype.kind != "f" and (changed := cast != vectors).any():
        row, column = np.argwhere(changed)[0]
        raise InvalidInputError(
            f"row {first_row + row}: expected values that {cast.dtype.name} can hold; "
            f"got {vectors[row, column]}"
        )
    return cast
