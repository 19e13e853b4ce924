"""Cuts the lines of a CSV file into cells, and its rows into blocks."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Final, TextIO

from vstore.errors import InvalidInputError
from vstore.formats.lines import BLOCK_BYTES, RawBlock

_MAX_CELL: Final = 2**31 - 1
# Half of a surrogate pair, which no UTF-8 text holds.
_STAND_IN: Final = "\ud800"
# As only a program that quotes would write a cell.
_DOUBLED_QUOTES: Final = re.compile(r'(?:^|\t)"[^\t]*""[^\t]*"(?:\t|$)')

Cells = list[str]


def read_cells(file: TextIO, separator: str, after: int = 0) -> Iterator[tuple[int, Cells]]:
    """The rows that are not blank, each with its first line."""
    csv.field_size_limit(_MAX_CELL)  # A long vector overflows the default.
    held: list[str] = []
    lines = _without_lists(file, separator, held)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            while held:
                cells[cells.index(_STAND_IN)] = held.pop(0)
            if line > after and any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InvalidInputError(f"line {line}: badly quoted: {error}") from None


def read_unquoted_cells(file: TextIO, separator: str, after: int) -> Iterator[tuple[int, Cells]]:
    """Of a TSV file in which quotes are plain text, as `cut` and `awk` write them."""
    for line, text in enumerate(map(str.rstrip, file, repeat("\r\n")), 1):
        if '"' in text and (line == after or _DOUBLED_QUOTES.search(text)):
            raise InvalidInputError(f"line {line}: this file quotes its cells")
        if line > after and text.strip():
            yield line, text.split(separator)


def in_blocks(file: TextIO, rows: Iterable[tuple[int, Cells]]) -> Iterator[RawBlock[Cells]]:
    """As `rows` reads them from the file. If it raises, the rows before that come first."""
    lines, block, tell, stop = list[int](), list[Cells](), file.buffer.tell, BLOCK_BYTES
    try:
        for line, cells in rows:
            lines.append(line)
            block.append(cells)
            if tell() >= stop:
                yield lines, block
                lines, block, stop = [], [], tell() + BLOCK_BYTES
    except InvalidInputError:
        if block:
            yield lines, block
        raise
    if block:
        yield lines, block


def _without_lists(file: TextIO, separator: str, held: list[str]) -> Iterator[str]:
    """Moves each line's first quoted list to `held`: it is most of the text, and csv is slow.

    After a separator, a quote and a bracket open a cell, or else are badly quoted either way.
    """
    opening = separator + '"['
    for text in file:
        start = 1 if text.startswith('"[') else text.find(opening) + 2
        stop = text.find('"', start) if text.startswith('"[', start - 1) else -1
        if stop < 0 or text.startswith('""', stop):
            yield text
        else:
            held.append(text[start:stop])
            yield f"{text[:start]}{_STAND_IN}{text[stop:]}"
