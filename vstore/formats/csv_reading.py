"""Reads CSV and TSV in two passes: one for each column's type, and one for the rows."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Final, TextIO

import numpy as np

from vstore.errors import InvalidInputError
from vstore.formats import cells as cell_types
from vstore.formats.batches import Choices, Source
from vstore.formats.cells import NUMBERS, Kind, classify
from vstore.formats.csv_header import Cells, find_header, read_cells
from vstore.formats.lines import Row, open_text, text_batches
from vstore.formats.roles import find_roles, spread_nested
from vstore.formats.vector_text import looks_like_vector, parse_vector
from vstore.vectors import Array

_logger = logging.getLogger(__name__)

# After this many cells of text, the rest of a column goes unexamined.
_SURELY_TEXT: Final = 100
_MARKS: Final = {Kind.POINT: ".", Kind.COMMA: ","}
# pandas saves the ints of a column as 1.0 once it has had a gap.
_INT_AS_FLOAT: Final = re.compile(r"(0|-?[1-9]\d{0,14})[.,]0")
_TOTAL: Final = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


def read_csv(path: Path, choices: Choices) -> Source:
    table = _Table(path, choices)
    return Source(text_batches(path, table.id_place is not None, table.rows))


class _Survey:
    """The kinds of cell in one column, or in all the vector's columns."""

    def __init__(self) -> None:
        # The line and text of each kind's first cell.
        self.seen: dict[Kind, tuple[int, str]] = {}
        self._numbers = self._texts = 0

    def add(self, line: int, cell: str) -> None:
        if self._texts < _SURELY_TEXT and (cell := cell.strip()):
            kind = classify(cell)
            self.seen.setdefault(kind, (line, cell))
            self._numbers += kind in NUMBERS
            self._texts += kind is Kind.TEXT and not cell.startswith("'")

    @property
    def has_stray_text(self) -> bool:
        return 0 < self._texts < self._numbers

    @property
    def is_numeric(self) -> bool:
        return self.seen.keys() <= NUMBERS | {Kind.MISSING}

    @property
    def marks(self) -> list[str]:
        """The decimal marks that it shows beyond doubt, the earliest first."""
        return [_MARKS[kind] for kind in self.seen if kind in _MARKS]


class _Table:
    def __init__(self, path: Path, choices: Choices) -> None:
        self._choices = choices
        self._header = header = find_header(path, choices)
        first = dict(zip(header.names, header.first_row, strict=False))
        vectors = {name for name, cell in first.items() if looks_like_vector(cell)}
        numbers = {name for name, cell in first.items() if classify(cell.strip() or "-") in NUMBERS}
        roles = find_roles(header.names, vectors, numbers if first else header.names, choices)
        places = {name: place for place, name in enumerate(header.names)}
        self.id_place = None if roles.id is None else places[roles.id]
        self._vector_place = places[roles.vector] if isinstance(roles.vector, str) else None
        self._parts = [] if isinstance(roles.vector, str) else [places[n] for n in roles.vector]
        self._columns = {places[name]: _Survey() for name in roles.metadata}
        self._components = _Survey()
        self._int_ids = not choices.text_ids
        with open_text(path) as file:
            for line, cells in self._cells(file):
                self._survey(line, cells)
        for place, column in self._columns.items():
            if column.has_stray_text:
                message = "%s: the numbers in %r are read as text, because line %d has %.60r"
                _logger.warning(message, path, header.names[place], *column.seen[Kind.TEXT])

    def rows(self, file: TextIO) -> Iterator[Row]:
        mark = self._mark(self._components)
        readers: list[tuple[int, str, Callable[[str], Any]]] = [
            (place, self._header.names[place], cell_types.reader_for(set(c.seen), self._mark(c)))
            for place, c in self._columns.items()
        ]
        row, cells, total = None, [""], 0.0
        for line, cells in self._cells(file):
            total += row.vector[0] if row else 0
            try:
                vector = self._vector(cells, mark)
            except InvalidInputError as error:
                raise InvalidInputError(f"line {line}: {error}") from None
            values = (
                (key, read(cells[place])) for place, key, read in readers if cells[place].strip()
            )
            metadata = {key: value for key, value in values if value is not None}
            yield (row := Row(line, self._id(cells), vector, spread_nested(metadata)))
        is_sum = row and self._parts and total and np.isclose(row.vector[0], total, rtol=1e-3)
        if row and is_sum and any(map(_TOTAL.fullmatch, cells)):
            raise InvalidInputError(f"line {row.line}: this row holds totals; remove it")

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

    def _survey(self, line: int, cells: Cells) -> None:
        for place, column in self._columns.items():
            column.add(line, cells[place])
        if self._int_ids and self.id_place is not None:
            id = cells[self.id_place].strip() or "0"  # An empty id is refused later.
            self._int_ids = classify(id) is Kind.INT or bool(_INT_AS_FLOAT.fullmatch(id))
        if not self._components.marks:
            for place in self._parts:
                if "." in cells[place] or "," in cells[place]:
                    self._components.add(line, cells[place])

    def _mark(self, column: _Survey) -> str:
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
            raise InvalidInputError(
                f"line {line}: {cell} may have a decimal mark or a thousands separator; "
                "give the decimal mark with decimal (--decimal)"
            )
        return marks.pop()

    def _id(self, cells: Cells) -> int | str | None:
        if self.id_place is None:
            return None
        cell = cells[self.id_place]
        if self._int_ids and cell.strip():
            return cell_types.read_int(re.split("[.,]", cell)[0])
        return cell_types.read_text(cell)

    def _vector(self, cells: Cells, mark: str) -> Array:
        if self._vector_place is not None:
            return parse_vector(cells[self._vector_place])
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
            if kind not in NUMBERS or _MARKS.get(kind, mark) != mark:
                raise InvalidInputError(
                    f"expected a number like 1{mark}5 in the column "
                    f"{self._header.names[place]!r}; got {part!r:.60}"
                )
        return np.array([cell_types.read_number(part, mark) for part in parts])
