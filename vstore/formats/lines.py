"""What the readers of text files share."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from vstore.errors import InvalidInputError
from vstore.formats.batches import BATCH_BYTES, MAX_DICTS, Batch, Metadata
from vstore.vectors import Array


class Row(NamedTuple):
    line: int
    id: Any
    vector: Array
    metadata: Metadata


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError as error:
        nearby = bytes(error.object[max(error.start - 20, 0) : error.end + 20])
        raise InvalidInputError(
            f"expected UTF-8 text; got {nearby!r}. Save the file as UTF-8"
        ) from None


def text_batches(
    path: Path, has_ids: bool, read_rows: Callable[[TextIO], Iterable[Row]]
) -> Generator[Batch, None, None]:
    size = path.stat().st_size
    rows: list[Row] = []

    def batch(done: int) -> Batch:
        lines, ids, vectors, metadata = zip(*rows, strict=True)
        rows.clear()
        matrix = np.concatenate(vectors).reshape(len(vectors), -1)
        return Batch(matrix, ids if has_ids else None, list(metadata), lines, (done, size))

    with open_text(path) as file:
        dim = start = 0
        for row in read_rows(file):
            dim = dim or len(row.vector)
            if len(row.vector) != dim:
                raise InvalidInputError(
                    f"line {row.line}: expected {dim} values, as above; got {len(row.vector)}"
                )
            rows.append(row)
            done = file.buffer.tell()
            if done - start >= BATCH_BYTES or len(rows) == MAX_DICTS:
                yield batch(start := done)
    if rows:
        yield batch(size)
