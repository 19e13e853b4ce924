"""The cells of a CSV file, which has no types: what each may be, and how text stays text."""

import ast
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from enum import Enum, auto
from typing import Any, Final

from vstore.errors import InvalidInputError
from vstore.formats.json_values import from_json, to_json
from vstore.metadata import encode_metadata


class Kind(Enum):
    INT = auto()
    FLOAT = auto()  # The same whichever the decimal mark is, like 1e5.
    POINT = auto()  # 1.5 or 1,234.5
    COMMA = auto()  # 1,5 or 1.234,5
    EITHER = auto()  # 1.234 or 1,234
    BOOL = auto()
    TIME = auto()
    LITERAL = auto()  # A list or a dict.
    MISSING = auto()  # Like n/a: no value, unless its column is text.
    TEXT = auto()


NUMBERS: Final = frozenset({Kind.INT, Kind.FLOAT, Kind.POINT, Kind.COMMA, Kind.EITHER})

_SPACES: Final = "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_MINUS: Final = "\N{MINUS SIGN}"
_WHOLE: Final = r"(0|[1-9]\d*)"
_EXPONENT: Final = r"([eE][-+]?\d{1,3})"
_SIGN: Final = rf"[-+{_MINUS}]?"
_GROUPED: Final = r"[1-9]\d{0,2}([%s]\d{3})+"
# A leading zero or plus sign on whole digits marks a code, such as 007 or +4930123.
_PATTERNS: Final = {
    Kind.INT: rf"0|[-{_MINUS}]?[1-9]\d{{0,18}}",
    Kind.EITHER: rf"{_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}",
    Kind.POINT: rf"{_SIGN}({_WHOLE}?\.\d+{_EXPONENT}?|{_GROUPED % ','}|"
    rf"{_GROUPED % (',' + _SPACES)}\.\d+)",
    Kind.COMMA: rf"{_SIGN}({_WHOLE},\d+{_EXPONENT}?|{_GROUPED % ('.' + _SPACES)},\d+)",
    Kind.FLOAT: rf"-0|{_SIGN}({_WHOLE}\.?{_EXPONENT}|{_GROUPED % _SPACES}|(?i:nan|inf|infinity))",
    Kind.BOOL: "(?i:true|false)",
    Kind.TIME: r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d(:?\d\d)?)",
    Kind.MISSING: r"(?i:n/?a|null|none|<na>|\\N|#N/A|#[A-Z/0]+[!?])",
}
_CELL: Final = re.compile("|".join(f"(?P<{kind.name}>{p})" for kind, p in _PATTERNS.items()))
# Quicker patterns for the usual spellings of some kinds.
_THOUSANDTHS: Final = r"-?[1-9]\d{0,2}\.\d{3}"
_USUAL: Final = {
    Kind.INT: r"0|-?[1-9]\d{0,17}",
    Kind.EITHER: _THOUSANDTHS,
    Kind.POINT: rf"(?!{_THOUSANDTHS}$)-?(?:0|[1-9]\d*)\.\d+(?:e-?\d\d?)?",
}
_TO_POINT: Final = {
    ".": str.maketrans(_MINUS, "-", "," + _SPACES),
    ",": str.maketrans("," + _MINUS, ".-", "." + _SPACES),
}
# What Python prints of lists and dicts. Its parser warns about some other texts.
_PRINTED: Final = re.compile(
    r"(?:[][{}(),: ]|None|True|False|-?[\d.]++(?:e[-+]\d++)?(?!\w)"
    r"""|b?'(?:[^'\\]|\\[\\'nrtxuU])*+'|b?"(?:[^"\\]|\\[\\nrtxuU])*+")*+"""
)
_FORMULA_STARTS: Final = tuple("=+-@\t\r\n")
_INT64: Final = range(-(2**63), 2**63)


def classify(cell: str) -> Kind:
    """The cell is stripped, and not empty."""
    if cell[0] in "[{":
        return Kind.TEXT if _literal(cell) is None else Kind.LITERAL
    match = _CELL.fullmatch(cell)
    if match is None:
        return Kind.TEXT
    kind = Kind[match.lastgroup or ""]
    try:
        if kind is Kind.TIME:
            datetime.fromisoformat(cell)
    except ValueError:
        return Kind.TEXT
    return Kind.TEXT if kind is Kind.INT and read_int(cell) not in _INT64 else kind


def are_usual_numbers(cells: Iterable[str], kinds: Collection[Kind]) -> bool:
    """Whether each is sure to be of one of these kinds, without being classified."""
    pattern = "|".join(usual for kind, usual in _USUAL.items() if kind in kinds)
    return bool(pattern) and all(map(re.compile(pattern, re.ASCII).fullmatch, cells))


def read_column(cells: Sequence[str], kinds: set[Kind], mark: str) -> list[Any]:
    """The values in a column that holds these kinds, with None for a missing one."""
    with suppress(ValueError):
        if kinds == {Kind.INT}:
            return list(map(int, cells))
        if mark == "." and kinds <= NUMBERS - {Kind.COMMA}:
            return list(map(float, cells))
    read = _reader_for(kinds, mark)
    return [read(cell) if cell.strip() else None for cell in cells]


def _reader_for(kinds: set[Kind], mark: str) -> Callable[[str], Any]:
    present = kinds - {Kind.MISSING}
    other_mark = Kind.COMMA if mark == "." else Kind.POINT
    read: Callable[[str], Any]
    if present == {Kind.INT}:
        read = read_int
    elif present and present <= NUMBERS - {other_mark}:
        read = lambda cell: read_number(cell, mark)  # noqa: E731
    elif present == {Kind.BOOL}:
        read = lambda cell: cell.casefold() == "true"  # noqa: E731
    elif present == {Kind.TIME}:
        read = datetime.fromisoformat
    elif present == {Kind.LITERAL}:
        read = _literal
    else:
        return read_text
    if present == kinds:
        return lambda cell: read(cell.strip())
    return lambda cell: None if classify(cell.strip()) is Kind.MISSING else read(cell.strip())


def read_int(cell: str) -> int:
    return int(cell.replace(_MINUS, "-"))


def read_number(cell: str, mark: str) -> float:
    return float(cell.translate(_TO_POINT[mark]))


def read_text(cell: str) -> str:
    """Undoes `write_text`. An apostrophe before ordinary text is part of it."""
    return cell[1:] if cell.startswith("'") and _needs_apostrophe(cell) else cell.strip(" ")


def write_text(text: str) -> str:
    """As in a spreadsheet, an apostrophe keeps text from being taken for a formula or a value."""
    return f"'{text}" if _needs_apostrophe(text) else text


def write_cell(value: object) -> str:
    if isinstance(value, str):
        return write_text(value)
    if type(value) is int:
        return str(value)
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, float):
        return "-1e999" if value == -math.inf else repr(value)  # -inf would be a formula.
    return "" if value is None else to_json(value)


def _needs_apostrophe(text: str) -> bool:
    text = text.lstrip("'")
    bare = text.strip()
    if not bare or text != text.strip(" ") or text[0] in _FORMULA_STARTS:
        return True
    return bare[0] in _FORMULA_STARTS or classify(bare) not in (Kind.TEXT, Kind.MISSING)


def _literal(cell: str) -> list[Any] | dict[Any, Any] | None:
    try:
        try:
            value = from_json(cell)
        except ValueError:
            value = ast.literal_eval(cell) if _PRINTED.fullmatch(cell) else None
            if repr(value) != cell:  # NumPy's ['a' 'b'] would become ['ab'].
                return None
            encode_metadata({"": value}, "")  # Refuses sets, and keys that are not text.
    except (InvalidInputError, ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
    return value if isinstance(value, list | dict) else None
