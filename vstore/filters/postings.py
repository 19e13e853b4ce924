"""A table of postings: for each term, the documents that hold it.

A term is a field, a kind of value and an int64 key, and terms are sorted in that order. So
equality, a range, a prefix and existence are each one run of terms, and one run of `docs`.
Field names and string values are ranks in two sorted lists of strings.
"""

from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from typing import Final, NamedTuple

import numpy as np

from vstore.filters.strings import Strings, distinct, offsets_of, positions_in, run_firsts
from vstore.vectors import Array

KIND_BITS: Final = 4
_KIND_MASK: Final = (1 << KIND_BITS) - 1
# A field gets a column if at least one document in this many has it.
_SPARSEST_COLUMN: Final = 8
_MOVED_POSTINGS: Final = 1 << 17
_NO_INTS: Final = np.empty(0, np.int32)


class Kind(IntEnum):
    MARK = 0
    BOOL = 1
    INT = 2
    HUGE_INT = 3
    FLOAT = 4
    TIME = 5
    WORD_COUNT = 6
    # From here on, a key is the rank of a string.
    TEXT = 7
    BYTES = 8
    WORD = 9


class Table(NamedTuple):
    names: Array
    name_bounds: Array
    strings: Array
    string_bounds: Array
    # A group is a name's rank above a kind. Its terms lie between two of the bounds.
    groups: Array
    group_bounds: Array
    keys: Array
    # A term's documents, ascending, lie between two of these.
    term_bounds: Array
    docs: Array
    # In a table of words, one for each of `docs`.
    weights: Array = _NO_INTS
    # Each is a name's rank, then where its column starts and ends in `columns`.
    column_places: Array = np.empty((0, 3), np.int64)
    columns: Array = np.empty(0, np.uint8)


def sort_postings(terms: Array, docs: Array, doc_count: int) -> tuple[Array, Array, Array, Array]:
    """The distinct terms, their bounds, their documents, and how often each pair was given."""
    shift = doc_count.bit_length()
    pairs = terms << shift | docs
    pairs.sort()
    firsts = _bounds_of_runs(pairs)
    pairs = pairs.take(firsts[:-1])
    docs = pairs.astype(np.int32)
    docs &= (1 << shift) - 1
    pairs >>= shift
    bounds = _bounds_of_runs(pairs)
    return pairs.take(bounds[:-1]), bounds, docs, np.diff(firsts)


def grouped(term_groups: Array) -> tuple[Array, Array]:
    """A table's `groups` and `group_bounds`, given each term's group."""
    bounds = _bounds_of_runs(term_groups)
    return term_groups[bounds[:-1]], bounds


def _bounds_of_runs(ordered: Array) -> Array:
    return np.flatnonzero(np.append(run_firsts(ordered), True)).astype(np.int32)


def merge(tables: Sequence[Table], doc_counts: Sequence[int]) -> Table:
    """One table, without columns, over the tables' documents in turn."""
    if len(tables) == 1:
        return tables[0]
    names, name_bounds, name_ranks = _merge_strings([(t.names, t.name_bounds) for t in tables])
    strings, string_bounds, string_ranks = _merge_strings(
        [(t.strings, t.string_bounds) for t in tables]
    )
    order, firsts, groups, keys = _merge_terms(tables, name_ranks, string_ranks)
    sizes = np.concatenate([np.diff(table.term_bounds) for table in tables])
    bounds, targets = offsets_of(sizes[order]), np.empty(len(order), np.int32)
    targets[order] = bounds[:-1]
    return Table(
        names,
        name_bounds,
        strings,
        string_bounds,
        *groups,
        keys,
        bounds[np.append(firsts, len(order))],
        *_moved(tables, offsets_of(doc_counts), targets),
    )


def _merge_terms(
    tables: Sequence[Table], name_ranks: list[Array], string_ranks: list[Array]
) -> tuple[Array, Array, tuple[Array, Array], Array]:
    """The order of all the terms, the first place of each distinct one, and its group and key."""
    renamed = map(_renamed, tables, name_ranks, string_ranks)
    groups, keys = map(np.concatenate, zip(*renamed, strict=True))
    # The sort is stable, so the documents of a term that several tables hold stay ascending.
    order = np.lexsort((keys, groups))
    groups = groups[order]
    keys = keys[order]
    firsts = np.flatnonzero(run_firsts(groups) | run_firsts(keys))
    return order, firsts, grouped(groups[firsts]), keys[firsts]


def _moved(tables: Sequence[Table], shifts: Array, targets: Array) -> tuple[Array, Array]:
    """The documents and weights, with each term's starting at its target."""
    docs = np.empty(sum(len(table.docs) for table in tables), np.int32)
    weights = np.empty(sum(len(table.weights) for table in tables), np.int32)
    for table, shift in zip(tables, shifts, strict=False):
        bounds = table.term_bounds
        # A piece at a time, as a position takes twice the room of a document.
        marks = np.arange(0, len(table.docs), _MOVED_POSTINGS, dtype=np.int32)
        cuts = bounds.searchsorted(marks).tolist()
        for first, stop in pairwise([*cuts, len(bounds) - 1]):
            piece = slice(bounds[first], bounds[stop])
            positions = positions_in(targets[first:stop], np.diff(bounds[first : stop + 1]))
            docs[positions] = table.docs[piece] + shift
            if len(weights):
                weights[positions] = table.weights[piece]
        targets = targets[len(bounds) - 1 :]
    return docs, weights


def _merge_strings(lists: Sequence[tuple[Array, Array]]) -> tuple[Array, Array, list[Array]]:
    data, bounds, ranks = distinct(*(Strings.between(*each) for each in lists))
    return data, bounds, np.split(ranks, offsets_of([len(b) - 1 for _, b in lists])[1:-1])


def _renamed(table: Table, name_ranks: Array, string_ranks: Array) -> tuple[Array, Array]:
    """Each term's group and key, under the new ranks."""
    kinds, sizes = table.groups & _KIND_MASK, np.diff(table.group_bounds)
    groups = name_ranks[table.groups >> KIND_BITS] << KIND_BITS | kinds
    keys, ranked = table.keys.copy(), np.repeat(kinds >= Kind.TEXT, sizes)
    keys[ranked] = string_ranks[keys[ranked]]
    return np.repeat(groups, sizes), keys


def with_columns(table: Table, doc_count: int) -> Table:
    """Adds a column for each common field that no document holds twice.

    It has each document's term, counted from 1 within the field, or 0 where the field is missing.
    """
    name_count = len(table.name_bounds) - 1
    terms = table.group_bounds[table.groups.searchsorted(np.arange(name_count + 1) << KIND_BITS)]
    sizes = np.diff(table.term_bounds[terms]).astype(np.int64)
    places, columns, start = [], [], 0
    for name in np.flatnonzero((sizes <= doc_count) & (sizes * _SPARSEST_COLUMN >= doc_count)):
        bounds = table.term_bounds[terms[name] : terms[name + 1] + 1]
        column = np.zeros(doc_count, np.min_scalar_type(len(bounds)))
        numbers = np.arange(1, len(bounds), dtype=column.dtype)
        column[table.docs[bounds[0] : bounds[-1]]] = np.repeat(numbers, np.diff(bounds))
        if np.count_nonzero(column) == sizes[name]:
            # The padding aligns the next column, and lets a kernel read four bytes anywhere.
            padding = np.zeros(8 - column.nbytes % 4, np.uint8)
            columns += [column.view(np.uint8), padding]
            places.append((name, start, start + column.nbytes))
            start += column.nbytes + len(padding)
    return table._replace(
        column_places=np.array(places, np.int64).reshape(-1, 3),
        columns=np.concatenate([np.empty(0, np.uint8), *columns]),
    )
