"""Reads CSV and TSV in two passes: one for each column's type, and one for the rows."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import Any, Final, TextIO

import numpy as np

from vstore.errors import InvalidInputError
from vstore.formats import cells as cell_types
from vstore.formats.batches import Choices, Source
from vstore.formats.cells import NUMBERS, Kind, are_usual_numbers, classify
from vstore.formats.csv_header import Header, find_header
from vstore.formats.csv_lines import Cells, in_blocks, read_cells, read_unquoted_cells
from vstore.formats.csv_survey import MARKS, Survey
from vstore.formats.lines import (
    Block,
    RawBlock,
    block_vectors,
    by_line,
    list_reader,
    open_text,
    text_batches,
)
from vstore.formats.roles import find_roles, rows_of_columns
from vstore.formats.vector_text import looks_like_vector
from vstore.vectors import Array

# pandas saves the ints of a column as 1.0 once it has had a gap.
_INT_AS_FLOAT: Final = re.compile(r"(0|-?[1-9]\d{0,14})[.,]0")
# A long number as a spreadsheet saves it.
_REWRITTEN: Final = re.compile(r"\d([.,]\d+)?E\+\d\d|\d{1,3}(,\d{3})+")
_TOTAL: Final = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)

_GIVE_MARK: Final = "give the decimal mark with decimal (--decimal)"

_CellReader = Callable[[TextIO, str, int], Iterator[tuple[int, Cells]]]


def read_csv(path: Path, choices: Choices) -> Source:
    header = find_header(path, choices)
    table = _Table(path, header, choices, read_cells)
    if not table.last_line and header.separator == "\t":
        unquoted = _Table(path, header, choices, read_unquoted_cells)
        table = unquoted if unquoted.last_line else table
    for doubt in table.doubts():
        warnings.warn(f"{path}: {doubt}", RuntimeWarning, stacklevel=1)
    return Source(text_batches(path, table.cut, table.parse))


class _Table:
    def __init__(self, path: Path, header: Header, choices: Choices, read: _CellReader) -> None:
        self._header, self._choices = header, choices
        self._read_cells, self._read_lists = read, list_reader(path)
        first = dict(zip(header.names, header.first_row, strict=False))
        vectors = {name for name, cell in first.items() if looks_like_vector(cell)}
        numbers = {name for name, cell in first.items() if classify(cell.strip() or "-") in NUMBERS}
        roles = find_roles(header.names, vectors, numbers if first else header.names, choices)
        places = {name: place for place, name in enumerate(header.names)}
        self._id_place = None if roles.id is None else places[roles.id]
        self._vector_place = places[roles.vector] if isinstance(roles.vector, str) else None
        self._parts = [] if isinstance(roles.vector, str) else [places[n] for n in roles.vector]
        self._columns = {places[name]: Survey() for name in roles.metadata}
        self._components = Survey()
        self._int_ids = not choices.text_ids
        # The line and the text of the first id that is no int, unless the store's ids are text.
        self._text_id = 0, ""
        # 0 if a bad line ended the first pass. The second meets it again, or an earlier one.
        self.last_line = self._survey_file(path)
        # The cells that may have either decimal mark, where nothing tells which, by their lines.
        self._unclear: dict[int, str] = {}
        self._component_mark = self._mark(self._components)
        self._readings = {place: (set(c.seen), self._mark(c)) for place, c in self._columns.items()}
        # Of the first component, in the rows so far.
        self._total = 0.0

    def doubts(self) -> Iterator[str]:
        """Where what looks like numbers is read as text."""
        for place, column in self._columns.items():
            start = f"the numbers in {self._header.names[place]!r} are read as text, because"
            other_mark = Kind.COMMA if self._readings[place][1] == "." else Kind.POINT
            if column.has_stray_text:
                line, cell = column.seen[Kind.TEXT]
                yield f"{start} line {line} has {cell!r:.60}"
            elif column.is_numeric and other_mark in column.seen:
                line, cell = column.seen[other_mark]
                yield f"{start} line {line} has {cell!r}; {_GIVE_MARK}"
        line, cell = self._text_id
        if _REWRITTEN.fullmatch(cell):
            yield f"the ids are read as text: a spreadsheet may have made {cell!r} in line {line}"

    def cut(self, file: TextIO) -> Iterator[RawBlock[Cells]]:
        return in_blocks(file, self._cells(file))

    def parse(self, lines: list[int], rows: list[Cells]) -> Block:
        if self.last_line and self._unclear and (line := min(self._unclear)) <= lines[-1]:
            raise InvalidInputError(
                f"line {line}: {self._unclear[line]} may have a decimal mark or a thousands "
                f"separator; {_GIVE_MARK}"
            )
        if self._header.separator == "\t":
            self._refuse_hidden_rows(lines, rows)
        vectors: Array | list[Array]
        if self._vector_place is None:
            vectors = by_line(lines, map(self._components_of, rows, repeat(self._component_mark)))
            total = self._total + sum(vector.item(0) for vector in vectors)
            if lines[-1] == self.last_line:
                _refuse_totals(lines[-1], rows[-1], vectors[-1].item(0), total)
            self._total = total
        else:
            vectors = block_vectors(lines, _column(rows, self._vector_place), self._read_lists)
        columns = {
            self._header.names[place]: cell_types.read_column(_column(rows, place), *reading)
            for place, reading in self._readings.items()
        }
        ids = None if self._id_place is None else self._ids(_column(rows, self._id_place))
        return Block(lines, ids, vectors, rows_of_columns(columns, len(rows)))

    def _cells(self, file: TextIO) -> Iterator[tuple[int, Cells]]:
        names = self._header.names
        # Columns without a name, as a trailing separator makes, may be left out.
        needed = max(place for place, name in enumerate(names) if name != f"Unnamed: {place}") + 1
        for line, cells in self._read_cells(file, self._header.separator, self._header.line):
            if len(cells) != len(names):
                if len(cells) < needed or any(map(str.strip, cells[len(names) :])):
                    raise InvalidInputError(
                        f"line {line}: expected {needed} fields separated by "
                        f"{self._header.separator!r}; got {len(cells)}: {cells!r:.80}"
                    )
                cells.extend([""] * (len(names) - len(cells)))
            yield line, cells

    def _refuse_hidden_rows(self, lines: Sequence[int], rows: Sequence[Cells]) -> None:
        """In a TSV file without quoting, two stray quotes make one cell of the rows between."""
        for line, cells in zip(lines, rows, strict=True):
            texts = "\t".join(cells).split("\n")
            if len(texts) > 1 and (count := sum(map(self._looks_like_row, texts))) > 1:
                raise InvalidInputError(
                    f"line {line}: a quote joins {count} lines that look like rows; "
                    "quote its cell, and double the cell's own quotes"
                )

    def _looks_like_row(self, text: str) -> bool:
        if len(cells := text.split("\t")) != len(self._header.names):
            return False
        if self._vector_place is None:
            return all(classify(cells[place].strip() or "-") in NUMBERS for place in self._parts)
        return looks_like_vector(cells[self._vector_place])

    def _survey_file(self, path: Path) -> int:
        lines = [0]
        with open_text(path) as file, suppress(InvalidInputError):
            for lines, rows in self.cut(file):
                self._survey(lines, rows)
            return lines[-1]
        return 0

    def _survey(self, lines: Sequence[int], rows: Sequence[Cells]) -> None:
        for place, column in self._columns.items():
            column.extend(lines, _column(rows, place))
        if self._int_ids and self._id_place is not None:
            ids = _column(rows, self._id_place)
            if not are_usual_numbers(ids, [Kind.INT]) and not all(map(_is_int_id, ids)):
                texts = (pair for pair in zip(lines, ids, strict=True) if not _is_int_id(pair[1]))
                self._int_ids, self._text_id = False, next(texts)
        for line, cells in zip(lines, rows, strict=True):
            if not self._parts or self._components.marks:
                break
            for place in self._parts:
                if "." in cells[place] or "," in cells[place]:
                    self._components.add(line, cells[place])

    def _mark(self, column: Survey) -> str:
        """The decimal mark: as given, or else as the column or the rest of the file shows it."""
        if self._choices.decimal:
            return self._choices.decimal
        separator = self._header.separator
        # Between commas, 1,5 in a column of metadata may as well be a list.
        shown = self._components.marks if separator == "," else column.marks
        is_open = Kind.EITHER in column.seen and column.is_numeric and not column.marks
        if not is_open or (separator == "," and shown[:1] == [","]):
            return next(iter(shown), ".")
        numeric = [c for c in (self._components, *self._columns.values()) if c.is_numeric]
        marks = {mark for other in numeric for mark in other.marks}
        line, cell = column.seen[Kind.EITHER]
        if "," not in marks and (separator == "," or (separator != ";" and "." in cell)):
            return "."
        if len(marks) != 1 or separator == ",":
            self._unclear.setdefault(line, cell)
            return "."
        return marks.pop()

    def _ids(self, cells: Sequence[str]) -> list[Any]:
        if not self._int_ids:
            return list(map(cell_types.read_text, cells))
        with suppress(ValueError):
            return list(map(int, cells))
        return list(map(_read_int_id, cells))

    def _components_of(self, cells: Cells, mark: str) -> Array:
        parts = [cells[place] for place in self._parts]
        with suppress(ValueError):
            if mark == ".":
                return np.fromiter(map(float, parts), np.float64, len(parts))
            if "." not in "".join(parts):
                return np.array([float(part.replace(",", ".")) for part in parts])
        return self._spelled_components(parts, mark)

    def _spelled_components(self, parts: Sequence[str], mark: str) -> Array:
        """With thousands separators or typographic signs."""
        for place, part in zip(self._parts, parts, strict=True):
            kind = classify(part.strip() or "-")
            if kind not in NUMBERS or MARKS.get(kind, mark) != mark:
                raise InvalidInputError(
                    f"expected a number like 1{mark}5 in the column "
                    f"{self._header.names[place]!r}; got {part!r:.60}"
                )
        return np.array([cell_types.read_number(part, mark) for part in parts])


def _column(rows: Sequence[Cells], place: int) -> list[str]:
    return [cells[place] for cells in rows]


def _is_int_id(cell: str) -> bool:
    id = cell.strip() or "0"  # An empty id is refused later.
    return classify(id) is Kind.INT or bool(_INT_AS_FLOAT.fullmatch(id))


def _read_int_id(cell: str) -> int | str:
    if cell.strip():
        return cell_types.read_int(re.split("[.,]", cell)[0])
    return cell_types.read_text(cell)


def _refuse_totals(line: int, cells: Cells, value: float, total: float) -> None:
    """Of the last row. `total` sums the first component of every row, this one's `value` too."""
    above = total - value
    if above and np.isclose(value, above, rtol=1e-3) and any(map(_TOTAL.fullmatch, cells)):
        raise InvalidInputError(f"line {line}: this row holds totals; remove it")
