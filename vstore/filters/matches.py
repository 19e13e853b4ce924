"""The documents of one table that a filter matches, kept in the form that is cheapest to make.

A match can count, list or test its documents, or become part of a kernel's program.
"""

import math
from collections.abc import Sequence
from typing import Final

import numpy as np

from vstore.filters.fields import Field, Span
from vstore.filters.strings import run_firsts
from vstore.kernels.program import Program
from vstore.vectors import Array

NO_DOCS: Final = np.empty(0, np.int32)
# A step through a list of documents takes about as long as this many through a column.
_LIST_COST: Final = 16
_SORT_COST: Final = 4
_FEW_SPANS: Final = 4
_REMEMBERED_LISTS: Final = 32


def _mask_of(docs: Array, doc_count: int) -> Array:
    mask = np.zeros(doc_count, bool)
    mask[docs] = True
    return mask


class Match:
    doc_count: int
    # How many documents match: exactly, or else as if the conditions were independent.
    size: float
    exact = True
    # How many documents it takes to look at, to list the matches.
    work: float
    _docs: Array | None = None
    _count: int | None = None

    def test(self, docs: Array | None) -> Array:
        """Whether each of `docs` matches, or each document of the table. A new array."""
        raise NotImplementedError

    def emit(self, program: Program, if_true: int, if_false: int) -> int:
        """Adds its tests, and returns the place of the first."""
        raise NotImplementedError

    def _list(self) -> Array:
        return np.flatnonzero(self.test(None)).astype(np.int32)

    def docs(self) -> Array:
        """Distinct int32, in any order."""
        docs = self._docs
        if docs is None:
            docs = self._list()
            # Matches outlive snapshots, so they keep only what is small.
            self._docs = docs if len(docs) * _LIST_COST < self.doc_count else None
        return docs

    def is_sparse(self) -> bool:
        return self.work * _LIST_COST < self.doc_count

    def count(self) -> int:
        if self.exact:
            return int(self.size)
        if self._count is None:
            found = len(self.docs()) if self.is_sparse() else np.count_nonzero(self.test(None))
            self._count = int(found)
        return self._count


class Listed(Match):
    def __init__(self, ascending: Array, doc_count: int) -> None:
        self._docs = self._ascending = ascending
        self.doc_count = doc_count
        self.size = self.work = len(ascending)
        self._bitmap: Array | None = None

    @classmethod
    def union(cls, lists: Sequence[Array], doc_count: int) -> "Listed":
        docs = np.concatenate([NO_DOCS, *lists])
        if len(docs) * _SORT_COST > doc_count:
            return cls(np.flatnonzero(_mask_of(docs, doc_count)).astype(np.int32), doc_count)
        docs.sort()
        return cls(docs[run_firsts(docs)], doc_count)

    def test(self, docs: Array | None) -> Array:
        ascending = self._ascending
        if docs is not None and len(ascending) and len(docs) * _LIST_COST**2 < self.doc_count:
            found: Array = ascending.take(ascending.searchsorted(docs), mode="clip") == docs
            return found
        if self._bitmap is not None:
            mask = np.unpackbits(self._bitmap, count=self.doc_count).view(bool)
        else:
            mask = _mask_of(ascending, self.doc_count)
            self._bitmap = None if self.is_sparse() else np.packbits(mask)
        return mask if docs is None else mask.take(docs)

    def emit(self, program: Program, if_true: int, if_false: int) -> int:
        return program.add_list(self._ascending, if_true, if_false) if self.size else if_false


class Terms(Match):
    """Spans, ascending and apart, of a field that has a column."""

    def __init__(self, field: Field, spans: list[Span]) -> None:
        self.field, self.spans, self.doc_count = field, spans, field.doc_count
        bounds, size = field.term_bounds, 0
        for start, stop in spans:
            size += bounds[stop] - bounds[start]
        self.size = self.work = size

    def _list(self) -> Array:
        if len(self.spans) == 1:
            return self.field.docs_of(self.spans[0])
        return np.concatenate([NO_DOCS, *map(self.field.docs_of, self.spans)])

    def test(self, docs: Array | None) -> Array:
        column, base = self.field.column, self.field.whole[0] - 1
        assert column is not None
        entries = column if docs is None else column.take(docs)
        if not 0 < len(self.spans) <= _FEW_SPANS:
            wanted = np.zeros(self.field.whole[1] - base, bool)
            for start, stop in self.spans:
                wanted[start - base : stop - base] = True
            return wanted.take(entries)
        masks = (self._within(entries, start - base, stop - base) for start, stop in self.spans)
        mask = next(masks)
        for other in masks:
            mask |= other
        return mask

    def _within(self, entries: Array, low: int, end: int) -> Array:
        mask: Array = entries == low if end == low + 1 else entries >= low
        if low + 1 < end <= self.field.whole[1] - self.field.whole[0]:
            mask &= entries < end
        return mask

    def emit(self, program: Program, if_true: int, if_false: int) -> int:
        field = self.field
        if len(self.spans) > _FEW_SPANS**2:
            return program.add_list(np.sort(self.docs()), if_true, if_false)
        assert field.column is not None
        address, itemsize, base = field.column_address, field.column.itemsize, field.whole[0] - 1
        for start, stop in self.spans:
            low, count = start - base, stop - start
            if_false = program.add_range(address, itemsize, low, count, if_true, if_false)
        return if_false


class Complement(Match):
    def __init__(self, child: Match) -> None:
        self._child = child
        self.work = self.doc_count = child.doc_count
        self.size, self.exact = self.doc_count - child.size, child.exact

    def test(self, docs: Array | None) -> Array:
        return ~self._child.test(docs)

    def emit(self, program: Program, if_true: int, if_false: int) -> int:
        return self._child.emit(program, if_false, if_true)


class Intersection(Match):
    exact = False

    def __init__(self, children: list[Match]) -> None:
        self._children = sorted(children, key=lambda child: child.work)
        self.doc_count = count = children[0].doc_count
        self.work = self._children[0].work
        self.size = count * math.prod(child.size / count for child in children)

    def _list(self) -> Array:
        if not self.is_sparse():
            return super()._list()
        docs = self._children[0].docs()
        for child in self._children[1:]:
            docs = docs[child.test(docs)]
        return docs

    def test(self, docs: Array | None) -> Array:
        mask = self._children[0].test(docs)
        for child in self._children[1:]:
            mask &= child.test(docs)
        return mask

    def emit(self, program: Program, if_true: int, if_false: int) -> int:
        for child in reversed(self._children):
            if_true = child.emit(program, if_true, if_false)
        return if_true


class Union(Match):
    exact = False

    def __init__(self, children: list[Match]) -> None:
        self._children = children
        self.doc_count = count = children[0].doc_count
        self.work = min(sum(child.work for child in children), count)
        self.size = count * (1 - math.prod(1 - child.size / count for child in children))

    def _list(self) -> Array:
        if not self.is_sparse():
            return super()._list()
        return Listed.union([child.docs() for child in self._children], self.doc_count).docs()

    def test(self, docs: Array | None) -> Array:
        mask = np.zeros(self.doc_count if docs is None else len(docs), bool)
        for child in self._children:
            # Many small children must not each take a pass over the table.
            if docs is None and child.is_sparse():
                mask[child.docs()] = True
            else:
                mask |= child.test(docs)
        return mask

    def emit(self, program: Program, if_true: int, if_false: int) -> int:
        for child in self._children:
            if_false = child.emit(program, if_true, if_false)
        return if_false


def in_spans(field: Field, spans: list[Span]) -> Match:
    """The documents with a term in any of the spans, which do not overlap."""
    if len(spans) != 1 or spans[0][0] >= spans[0][1]:
        spans = sorted(span for span in spans if span[0] < span[1])
    if field.column is not None:
        return Terms(field, spans)
    if not spans:
        return Listed(NO_DOCS, field.doc_count)
    # One term's documents are in order already, so a few common terms need no sorting.
    if len(spans) <= _FEW_SPANS**2 and all(stop - start == 1 for start, stop in spans):
        return any_of([_listed(field, (span,)) for span in spans], field.doc_count)
    return _listed(field, tuple(spans))


def _listed(field: Field, spans: tuple[Span, ...]) -> Match:
    """A long list is kept, because a common tag comes back in filters that differ otherwise."""
    match: Match | None = field.long_lists.get(spans)
    if match is None:
        lists, count = list(map(field.docs_of, spans)), field.doc_count
        is_one_term = spans[-1][1] - spans[0][0] == 1
        match = Listed(lists[0], count) if is_one_term else Listed.union(lists, count)
        if not match.is_sparse():
            if len(field.long_lists) >= _REMEMBERED_LISTS:
                field.long_lists.clear()
            field.long_lists[spans] = match
    return match


def any_of(children: list[Match], doc_count: int) -> Match:
    children = [child for child in children if child.work]
    if len(children) <= 1:
        return children[0] if children else Listed(NO_DOCS, doc_count)
    return Union(children)


def all_of(children: list[Match], doc_count: int) -> Match:
    """Conditions on one column become one, so that a range with two ends is counted exactly."""
    joined: dict[object, Match] = {}
    for child in children:
        if type(child) is not Terms:
            joined[child] = child
        elif isinstance(other := joined.get(child.field), Terms):
            joined[child.field] = Terms(child.field, _overlaps(child.spans, other.spans))
        else:
            joined[child.field] = child
    if len(joined) <= 1:
        return joined.popitem()[1] if joined else Complement(Listed(NO_DOCS, doc_count))
    return Intersection(list(joined.values()))


def _overlaps(first: list[Span], second: list[Span]) -> list[Span]:
    shared, i, j = [], 0, 0
    while i < len(first) and j < len(second):
        (a, b), (c, d) = first[i], second[j]
        if a < d and c < b:
            shared.append((a if a > c else c, b if b < d else d))
        i, j = (i + 1, j) if b < d else (i, j + 1)
    return shared
