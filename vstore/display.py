"""How results read in a terminal and in a notebook."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from html import escape
from typing import Any, Final

_CELL_CHARACTERS: Final = 200
_LONGEST_INT_BITS: Final = 128


def printable(text: str) -> str:
    """Spells out line breaks and terminal escapes, so that stored text stays text."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(value: object) -> str:
    """A refused argument, short enough for a message. Python will not print a very long int."""
    if isinstance(value, int) and value.bit_length() > _LONGEST_INT_BITS:
        return f"an int of {value.bit_length():,} bits"
    return _brief(repr(value))


def html_table(caption: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(_brief(cell))}</{tag}>' for cell in cells)}</tr>"

    body = (line("th", headings) if headings else "") + "".join(line("td", row) for row in rows)
    # Without these classes, a notebook reads the text between two dollar signs as a formula.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{escape(caption)}</caption>'
        f"{body}</table>"
    )


class Facts:
    """Shows a dataclass with one field a line."""

    __slots__ = ()

    def __str__(self) -> str:
        lines = list(_lines(self))
        width = max(len(label) for label, _ in lines)
        return "\n".join(printable(f"{label:{width}}  {value}") for label, value in lines)

    def _repr_html_(self) -> str:
        return html_table(type(self).__name__, (), _lines(self))


def _lines(value: Any, label: str = "") -> Iterator[tuple[str, str]]:
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if not isinstance(value, Mapping):
        yield label, f"{value:,}" if type(value) is int else _brief(value)
        return
    for name, item in value.items():
        yield from _lines(item, f"{label}.{name}" if label else str(name))


def _brief(value: object) -> str:
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _CELL_CHARACTERS else text[:_CELL_CHARACTERS] + "..."
