"""Spares a revision from indexing again the words of texts that it did not change.

Where a top-level string is the one that its row was first written with, the row's first document
goes on speaking for it. The revision has an empty text in a field beside it, to say so.
"""

from collections.abc import Iterator
from itertools import compress
from typing import Final

import numpy as np

from vstore.filters.postings import Kind
from vstore.filters.terms import Batch, batches_of, name_of
from vstore.filters.tree import Path
from vstore.metadata import KeyColumn, Packed
from vstore.vectors import Array

_HOLDERS_OF_TEXT: Final = frozenset({str, list, dict})


def unchanged_name(path: Path) -> bytes:
    return b"=" + name_of(path)


def changed_texts(revisions: Packed, firsts: Packed) -> Iterator[Batch]:
    """The batches for a table of words. `firsts` has each revised row's first metadata."""
    earlier = {column.key: column for column in firsts.columns if "." not in column.key}
    for column in revisions.columns:
        key, docs, values = column
        if _HOLDERS_OF_TEXT.isdisjoint(map(type, values)):
            continue
        same = _same_strings(column, earlier.get(key))
        if same.any():
            yield Batch(unchanged_name((key,)), Kind.TEXT, docs[same], [""] * int(same.sum()))
        if not same.all():
            changed = list(compress(values, (~same).tolist()))
            yield from batches_of([KeyColumn(key, docs[~same], changed)])


def _same_strings(now: KeyColumn, first: KeyColumn | None) -> Array:
    by_doc = dict(zip(first.places.tolist(), first.values, strict=True)) if first else {}
    pairs = zip(now.values, map(by_doc.get, now.places.tolist()), strict=True)
    return np.array([type(value) is str and value == before for value, before in pairs], bool)
