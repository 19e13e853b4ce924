"""Writes CSV and TSV that read back the same, and that hold no spreadsheet formula."""

import csv
from pathlib import Path

from vstore.formats.batches import Contents
from vstore.formats.cells import Kind, classify, write_cell, write_text
from vstore.formats.fields import Shape, plan_fields
from vstore.formats.roles import ID, VECTOR
from vstore.formats.vector_text import format_vectors, looks_like_vector


def write_csv(path: Path, contents: Contents) -> None:
    fields = plan_fields(contents.metadata(), exact=True, fits=_fits)
    typed = len(fields.shapes)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerow([ID, VECTOR, *fields.names])
        for batch in contents.batches():
            columns = fields.columns(batch.metadata or ())
            cells = [map(write_cell, column) for column in columns[:typed]]
            vectors = format_vectors(batch.vectors)
            ids = map(write_cell, batch.ids)
            writer.writerows(zip(ids, vectors, *cells, *columns[typed:], strict=True))


def _fits(key: str, shape: Shape) -> bool:
    """A header's names are read as they stand, so only the plainest keys can be one."""
    is_plain = key == write_text(key) == key.strip() and not key.startswith("Unnamed")
    is_name = is_plain and classify(key) is Kind.TEXT and not looks_like_vector(key)
    return is_name and set(key).isdisjoint("\t;|,") and shape not in (None, bytes)
