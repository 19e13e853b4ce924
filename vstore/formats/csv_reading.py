"""Reads CSV and TSV in two passes: one for each column's type, and one for the rows."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import Any, Final, TextIO

import numpy as np

from vstore.errors import InvalidInputError
from vstore.formats import cells as cell_types
from vstore.formats.batches import Choices, Source
from vstore.formats.cells import NUMBERS, Kind, are_usual_numbers, classify
from vstore.formats.csv_header import find_header
from vstore.formats.csv_lines import Cells, in_blocks, read_cells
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
_TOTAL: Final = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


def read_csv(path: Path, choices: Choices) -> Source:
    table = _Table(path, choices)
    return Source(text_batches(path, table.cut, table.parse))


class _Table:
    def __init__(self, path: Path, choices: Choices) -> None:
        self._choices, self._read_lists = choices, list_reader(path)
        self._header = header = find_header(path, choices)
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
        # 0 if a bad line ended the first pass. The second meets it again, or an earlier one.
        self._last_line = self._survey_file(path)
        # The cells that may have either decimal mark, where nothing tells which, by their lines.
        self._unclear: dict[int, str] = {}
        self._component_mark = self._mark(self._components)
        self._readings = {place: (set(c.seen), self._mark(c)) for place, c in self._columns.items()}
        # Of the first component, in the rows so far.
        self._total = 0.0
        for place, column in self._columns.items():
            if column.has_stray_text:
                line, cell = column.seen[Kind.TEXT]
                warnings.warn(
                    f"{path}: the numbers in {header.names[place]!r} are read as text, "
                    f"because line {line} has {cell!r:.60}",
                    RuntimeWarning,
                    stacklevel=1,
                )

    def cut(self, file: TextIO) -> Iterator[RawBlock[Cells]]:
        return in_blocks(file, self._cells(file))

    def parse(self, lines: list[int], rows: list[Cells]) -> Block:
        if self._last_line and self._unclear and (line := min(self._unclear)) <= lines[-1]:
            raise InvalidInputError(
                f"line {line}: {self._unclear[line]} may have a decimal mark or a thousands "
                "separator; give the decimal mark with decimal (--decimal)"
            )
        vectors: Array | list[Array]
        if self._vector_place is None:
            vectors = by_line(lines, map(self._components_of, rows, repeat(self._component_mark)))
            total = self._total + sum(vector.item(0) for vector in vectors)
            if lines[-1] == self._last_line:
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
        for line, cells in read_cells(file, self._header.separator, self._header.line):
            if len(cells) != len(names):
                if len(cells) < needed or any(map(str.strip, cells[len(names) :])):
                    raise InvalidInputError(
                        f"line {line}: expected {needed} fields separated by "
                        f"{self._header.separator!r}; got {len(cells)}: {cells!r:.80}"
                    )
                cells.extend([""] * (len(names) - len(cells)))
            yield line, cells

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
            self._int_ids = are_usual_numbers(ids, [Kind.INT]) or all(map(_is_int_id, ids))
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
        if self._header.separator == ",":
            return next(iter(self._components.marks), ".")
        if column.marks or Kind.EITHER not in column.seen or not column.is_numeric:
            return next(iter(column.marks), ".")
        numeric = [c for c in (self._components, *self._columns.values()) if c.is_numeric]
        marks = {mark for other in numeric for mark in other.marks}
        line, cell = column.seen[Kind.EITHER]
        if not marks and self._header.separator != ";" and "." in cell:
            return "."
        if len(marks) != 1:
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
