"""Notes the kinds of cell that a column of a CSV file holds."""

from collections.abc import Sequence
from typing import Final

from vstore.formats.cells import NUMBERS, Kind, are_usual_numbers, classify

MARKS: Final = {Kind.POINT: ".", Kind.COMMA: ","}
# After this many cells of text, the rest of a column goes unexamined.
_SURELY_TEXT: Final = 100


class Survey:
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

    def extend(self, lines: Sequence[int], cells: Sequence[str]) -> None:
        if self._texts >= _SURELY_TEXT:
            return
        if are_usual_numbers(filter(None, cells), self.seen):
            self._numbers += len(cells) - cells.count("")
            return
        for line, cell in zip(lines, cells, strict=True):
            self.add(line, cell)

    @property
    def has_stray_text(self) -> bool:
        return 0 < self._texts < self._numbers

    @property
    def is_numeric(self) -> bool:
        return self.seen.keys() <= NUMBERS | {Kind.MISSING}

    @property
    def marks(self) -> list[str]:
        """The decimal marks that it shows beyond doubt, the earliest first."""
        return [MARKS[kind] for kind in self.seen if kind in MARKS]
