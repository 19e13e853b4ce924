"""Writes CSV and TSV that read back the same, and that hold no spreadsheet formula."""

import csv
from collections.abc import Iterable
from itertools import repeat
from pathlib import Path
from types import SimpleNamespace
from typing import Final

from vstore.formats.batches import Contents
from vstore.formats.cells import Kind, classify, write_cell, write_text
from vstore.formats.fields import FieldPlanner, Shape
from vstore.formats.roles import ID, VECTOR
from vstore.formats.vector_text import format_vectors, looks_like_vector

_END: Final = csv.excel.lineterminator


def write_csv(path: Path, contents: Contents) -> None:
    fields = FieldPlanner(exact=True, fits=_fits).plan(contents.metadata())
    typed, delimiter = len(fields.shapes), "\t" if path.suffix.lower() == ".tsv" else ","
    quote = '"' if delimiter == "," else ""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(_lines([[ID, VECTOR, *fields.names]], delimiter))
        for page in contents.pages():
            # The vectors are most of the text, and need not pass through the slow csv module.
            columns, gaps = fields.columns(page.metadata), [None] * len(page.vectors)
            cells = [*(map(write_cell, column) for column in columns[:typed]), *columns[typed:]]
            heads = _lines(zip(map(write_cell, page.ids), gaps, strict=True), delimiter)
            tails = _lines(zip(gaps, *cells, strict=True), delimiter) if cells else repeat(_END)
            file.writelines(
                f"{head.removesuffix(_END)}{quote}{vector}{quote}{tail}"
                for head, vector, tail in zip(
                    heads, format_vectors(page.vectors), tails, strict=False
                )
            )


def _lines(rows: Iterable[Iterable[object]], delimiter: str) -> list[str]:
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), delimiter=delimiter).writerows(rows)
    return lines


def _fits(key: str, shape: Shape) -> bool:
    """A header's names are read as they stand, so only the plainest keys can be one."""
    is_plain = key == write_text(key) == key.strip() and not key.startswith("Unnamed")
    is_name = is_plain and classify(key) is Kind.TEXT and not looks_like_vector(key)
    return is_name and set(key).isdisjoint("\t;|,") and shape not in (None, bytes)
