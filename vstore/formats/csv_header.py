"""Finds a CSV file's separator and its header, which may stand below a title."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple

from vstore.errors import InvalidInputError
from vstore.formats.batches import Choices
from vstore.formats.cells import NUMBERS, Kind, classify
from vstore.formats.csv_lines import Cells, read_cells
from vstore.formats.lines import open_text
from vstore.formats.roles import chosen_vector, is_vector_name, numbered_groups
from vstore.formats.vector_text import looks_like_vector, parse_vector

# The comma comes late, because it also stands in vectors and in numbers.
_SEPARATORS: Final = "\t;|,"
_SAMPLE_ROWS: Final = 30

Sample = list[tuple[int, Cells]]


class Header(NamedTuple):
    separator: str
    names: list[str]
    # Rows that start after this line are data.
    line: int
    first_row: Cells


def find_header(path: Path, choices: Choices) -> Header:
    samples = {separator: _sample(path, separator) for separator in _SEPARATORS}

    def names_a_vector(cells: Cells, below: Cells) -> bool:
        places = _vector_places(cells, choices)
        return any(place < len(below) and _is_vector_part(below[place]) for place in places)

    def heads_a_table(cells: Cells, below: Cells) -> bool:
        is_alone = not below or sum(map(bool, cells)) > 1
        return is_alone and bool(_vector_places(cells, choices))

    def is_above_a_vector(cells: Cells, below: Cells) -> bool:
        return len(cells) == len(below) and any(map(_is_whole_vector, below))

    # From the surest sign to the weakest.
    for is_header in (names_a_vector, heads_a_table, is_above_a_vector):
        for separator, sample in samples.items():
            if header := _first_header(separator, sample, is_header):
                return header
    for separator, sample in (samples | {" ": _sample(path, " ")}).items():
        if header := _made_up_header(separator, sample):
            return header
    separator = max(samples, key=lambda s: len(samples[s][0][1]) if samples[s] else 0)
    if not samples[separator]:
        raise InvalidInputError("the file is empty, or its first line is badly quoted")
    line, cells = samples[separator][0]
    chosen_vector(_names(cells), choices.vector_column)
    raise InvalidInputError(
        f"line {line}: expected a header with a column of vectors, or with numbered columns; got "
        f"{cells!r:.120}. Add one, or name the columns with vector_column (--vector-column)"
    )


def _sample(path: Path, separator: str) -> Sample:
    rows: Sample = []
    with open_text(path) as file, suppress(InvalidInputError):  # Reported when the rows are read.
        rows.extend(itertools.islice(read_cells(file, separator), _SAMPLE_ROWS))
    return rows


def _first_header(
    separator: str, sample: Sample, is_header: Callable[[Cells, Cells], bool]
) -> Header | None:
    """Never below a row of data, which would be lost."""
    for (line, cells), (_, below) in itertools.pairwise([*sample, (0, [])]):
        if _is_data(cells, below):
            break
        if is_header(cells, below):
            return Header(separator, _names(cells), line, below)
    return None


def _made_up_header(separator: str, sample: Sample) -> Header | None:
    """For a bare matrix, or a bare column of vectors."""
    if not sample:
        return None
    line, cells = sample[0]
    if len(cells) == 1 and _is_whole_vector(cells[0]):
        return Header(separator, ["vector"], 0, cells)
    if len(cells) < 2 or not all(map(_is_number, cells)):
        return None
    kinds = [[classify(cell.strip() or "-") for cell in row] for _, row in sample]
    has_fractions = any(kind in NUMBERS - {Kind.INT} for row in kinds for kind in row)
    if has_fractions and all(row[0] is Kind.INT for row in kinds):
        raise InvalidInputError(
            f"line {line}: the first column may be an id or part of the vector; "
            "add a header such as id,v0,v1"
        )
    return Header(separator, [str(place) for place in range(len(cells))], 0, cells)


def _names(cells: Cells) -> list[str]:
    """As pandas gives them. A frame that it has saved twice has two unnamed indexes."""
    given = list(map(str.strip, cells))

    def made_up(place: int) -> str:
        copies = (f"Unnamed: {place}.{copy}".removesuffix(".0") for copy in itertools.count())
        return next(name for name in copies if name not in given)

    return [name or made_up(place) for place, name in enumerate(given)]


def _vector_places(cells: Cells, choices: Choices) -> list[int]:
    names = _names(cells)
    if choices.vector_column is None:
        numbered = {name for group in numbered_groups(names).values() for name in group.values()}
        return [place for place, n in enumerate(names) if n in numbered or is_vector_name(n)]
    try:
        chosen = chosen_vector(names, choices.vector_column) or ()
    except InvalidInputError:
        return []
    return [names.index(chosen if isinstance(chosen, str) else chosen[0])]


def _is_data(cells: Cells, below: Cells) -> bool:
    numbers = [cell.strip() for cell in cells if _is_number(cell)]
    if len(numbers) < 2:
        return any(map(looks_like_vector, cells))
    # pandas names columns 0, 1, 2. Among rows of small ints, that may as well be data.
    first = 0 if numbers[0] == "0" or len(numbers) == len(cells) else 1
    if numbers != [str(first + place) for place in range(len(numbers))]:
        return True
    return len(numbers) == len(cells) and all(cell.strip().isdigit() for cell in below)


def _is_number(cell: str) -> bool:
    return bool(cell.strip()) and classify(cell.strip()) in NUMBERS


def _is_whole_vector(cell: str) -> bool:
    try:
        return looks_like_vector(cell) and ("..." in cell or len(parse_vector(cell)) > 0)
    except InvalidInputError:
        return False


def _is_vector_part(cell: str) -> bool:
    words = cell.replace(",", " ").split()
    return _is_whole_vector(cell) or (bool(words) and all(map(_is_number, words[:2])))
