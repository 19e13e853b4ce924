"""What the readers of text files share. They work by column, on a block of rows at a time."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Final, NamedTuple, TextIO

import numpy as np

from vstore.errors import InvalidInputError
from vstore.formats.batches import BATCH_BYTES, MAX_DICTS, Batch, Metadata
from vstore.formats.faults import up_to_fault
from vstore.formats.vector_text import as_vector, may_be_json, plain_vectors
from vstore.vectors import Array

# Of text. What is parsed from it stays in the processor's cache.
BLOCK_BYTES: Final = 1 << 16

# A smaller file does not repay loading a kernel.
KERNEL_BYTES = 32 << 20

# The lines of some rows, and the rows as they were cut from the file.
type RawBlock[T] = tuple[list[int], list[T]]


class Block(NamedTuple):
    lines: Sequence[int]
    ids: Sequence[Any] | None
    # A matrix, or else rows whose lengths are not checked yet.
    vectors: Array | list[Array]
    metadata: Sequence[Metadata]


@contextmanager
def open_text(path: Path, newline: str | None = "") -> Iterator[TextIO]:
    """A `newline` of None is quicker, but changes the line ends within a CSV cell."""
    try:
        with path.open(encoding="utf-8-sig", newline=newline) as file:
            yield file
    except UnicodeDecodeError as error:
        nearby = bytes(error.object[max(error.start - 20, 0) : error.end + 20])
        raise InvalidInputError(
            f"expected UTF-8 text; got {nearby!r}. Save the file as UTF-8"
        ) from None


def by_line[T](lines: Sequence[int], results: Iterator[T]) -> list[T]:
    """One result for each line. An error on the way names its line."""
    done: list[T] = []
    try:
        done.extend(results)
    except InvalidInputError as error:
        raise InvalidInputError(f"line {lines[len(done)]}: {error}") from None
    return done


ListReader = Callable[[Sequence[str]], Array | None]


def list_reader(path: Path) -> ListReader | None:
    """For a large file, a quick way from many JSON lists to a matrix."""
    if path.stat().st_size < KERNEL_BYTES:
        return None
    from vstore.formats.number_lists import read_lists

    return read_lists


def block_vectors(
    lines: Sequence[int], values: Sequence[Any], read_lists: ListReader | None = None
) -> Array | list[Array]:
    """With `read_lists`, the values are text."""
    read = read_lists if read_lists and all(map(may_be_json, values)) else plain_vectors
    matrix = read(values)
    return by_line(lines, map(as_vector, values)) if matrix is None else matrix


def text_batches[T](
    path: Path,
    cut: Callable[[TextIO], Iterable[RawBlock[T]]],
    parse: Callable[[list[int], list[T]], Block],
    newline: str | None = "",
) -> Generator[Batch, None, None]:
    """The rows above a bad line come before its error, because a write may refuse one of them."""
    size, start, rows = path.stat().st_size, 0, 0
    blocks: list[Block] = []
    with open_text(path, newline) as file:
        try:
            for block in _even_blocks(cut(file), parse):
                blocks.append(block)
                rows, done = rows + len(block.lines), file.buffer.tell()
                if done - start >= BATCH_BYTES or rows >= MAX_DICTS:
                    yield _joined(blocks, (done, size))
                    blocks, start, rows = [], done, 0
        except InvalidInputError:
            if blocks:
                yield _joined(blocks, (start, size))
            raise
    if blocks:
        yield _joined(blocks, (size, size))


def _even_blocks[T](
    raw: Iterable[RawBlock[T]], parse: Callable[[list[int], list[T]], Block]
) -> Iterator[Block]:
    """Each has a matrix as wide as the first row."""
    dim = 0

    def parse_evenly(lines: list[int], rows: list[T]) -> Block:
        nonlocal dim
        block = parse(lines, rows)
        dim = dim or len(block.vectors[0])
        return block._replace(vectors=_matrix(block, dim))

    for lines, rows in raw:
        yield from up_to_fault(parse_evenly, lines, rows)


def _matrix(block: Block, dim: int) -> Array:
    vectors = block.vectors if isinstance(block.vectors, list) else block.vectors[:1]
    for line, vector in zip(block.lines, vectors, strict=False):
        if len(vector) != dim:
            raise InvalidInputError(
                f"line {line}: expected {dim} values, as above; got {len(vector)}"
            )
    return np.asarray(block.vectors)


def _joined(blocks: Sequence[Block], progress: tuple[int, int]) -> Batch:
    lines, ids, vectors, metadata = zip(*blocks, strict=True)
    all_ids = None if ids[0] is None else list(chain(*ids))
    return Batch(
        np.concatenate(vectors), all_ids, list(chain(*metadata)), list(chain(*lines)), progress
    )
