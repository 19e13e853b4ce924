"""Scores postings by BM25, a window of documents at a time, so that no cost grows with the store.

A word adds  idf * n / (n + K1 * (1 - B + B * length / mean length)),  where it stands n times in
the text, and  idf = ln(1 + (texts - holders + 0.5) / (holders + 0.5)).
"""

import math
from typing import Final

import numpy as np

from vstore.kernels.across import bits, lowest_bit
from vstore.kernels.compiler import kernel, step
from vstore.kernels.lanes import load, splat, store
from vstore.kernels.pointers import Bytes, Floats, Longs
from vstore.kernels.predicate import ints_at, passes
from vstore.kernels.rows import Rows, has_bit, id_at
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.topk import (
    NO_KEY,
    NO_ROW,
    clear_heap,
    make_key,
    offer,
    row_of,
    score_of,
    sort_heap,
)
from vstore.text.weights import MOST_REPEATS, REPEAT_BITS

K1: Final = 1.5
B: Final = 0.75
# A list of postings is these int64 words. The lists of one segment follow each other. A document's
# row is read at ROWS, where a negative one is no row; or, if that is 0, counts from FIRST_ROW.
DOCS, WEIGHTS, COUNT, WORD, SEGMENT, DOC_COUNT, FIRST_ROW, ROWS, LIST_WORDS = range(9)
_WINDOW: Final = 2048
_LANES: Final = 64


@step
def _live_row(rows: Rows, postings: Longs, doc: int) -> int:
    """Negative for a document that no longer counts."""
    if postings[ROWS]:
        return int(ints_at(postings[ROWS], postings[DOC_COUNT])[doc])
    row = postings[FIRST_ROW] + doc
    return -1 if has_bit(rows.excluded, rows.excluded_bytes, row) else int(row)


@step
def _holders(rows: Rows, postings: Longs) -> int:
    if postings[ROWS] == 0 and postings[FIRST_ROW] >> 3 >= rows.excluded_bytes:
        return int(postings[COUNT])
    docs, live = ints_at(postings[DOCS], postings[COUNT]), 0
    for i in range(postings[COUNT]):
        live += _live_row(rows, postings, docs[i]) >= 0
    return live


@step
def _add_list(postings: Longs, at: int, first: int, idf: float, mean: float, sums: Floats) -> int:
    """Adds the postings from `at` on that lie in the window, and returns where it stopped."""
    count = postings[COUNT]
    docs, weights = ints_at(postings[DOCS], count), ints_at(postings[WEIGHTS], count)
    fixed, per_word = np.float32(K1 * (1 - B)), np.float32(K1 * B / mean)
    while at < count and docs[at] < first + _WINDOW:
        repeats, length = np.float32(weights[at] & MOST_REPEATS), weights[at] >> REPEAT_BITS
        sums[docs[at] - first] += idf * repeats / (repeats + fixed + per_word * np.float32(length))
        at += 1
    return at


@step
def _offer_window(
    rows: Rows,
    skipped: Bytes,
    skipped_bytes: int,
    postings: Longs,
    first: int,
    sums: Floats,
    best: Longs,
    k: int,
) -> None:
    """Leaves the sums at zero."""
    for at in range(0, _WINDOW, _LANES):
        scores = load(sums + at, _LANES)
        better = ~bits(scores <= 0) & ~bits(scores < -score_of(best[0]))
        while better:
            place = at + lowest_bit(better)
            better &= better - 1
            row = _live_row(rows, postings, first + place)
            if row >= 0 and (
                not rows.has_program
                or passes(rows.program, row, has_bit(skipped, skipped_bytes, row))
            ):
                offer(best, k, make_key(-sums[place], row))
        store(sums + at, splat(0, np.float32, _LANES))


@kernel
def search(
    rows: Rows,
    skipped: Bytes,
    skipped_bytes: int,
    lists: Longs,
    count: int,
    repeats: Longs,
    words: int,
    texts: int,
    mean: float,
    k: int,
    found: Longs,
    scores: Floats,
) -> int:
    """Fills in the ids and rows of the best `k` texts, and returns how many there are.

    `repeats` says how often each word stands in the query. `rows.excluded` has the rows whose first
    text no longer counts, and `skipped` those that a filter must not test by their first document.
    """
    scratch = open_scratch()
    holders, idfs = reserve(scratch, np.int64, words), reserve(scratch, np.float32, words)
    cursors, best = reserve(scratch, np.int64, count), reserve(scratch, np.int64, k)
    sums = reserve(scratch, np.float32, _WINDOW)
    for word in range(words):
        holders[word] = 0
    for i in range(count):
        holders[lists[i * LIST_WORDS + WORD]] += _holders(rows, lists + i * LIST_WORDS)
        cursors[i] = 0
    for word in range(words):
        idfs[word] = repeats[word] * math.log((texts + 1) / (holders[word] + 0.5))
    for at in range(0, _WINDOW, _LANES):
        store(sums + at, splat(0, np.float32, _LANES))
    clear_heap(best, k)

    start = 0
    while start < count:
        first, stop, segment = NO_ROW, start, lists + start * LIST_WORDS
        while stop < count and lists[stop * LIST_WORDS + SEGMENT] == segment[SEGMENT]:
            postings = lists + stop * LIST_WORDS
            if cursors[stop] < postings[COUNT]:
                first = min(first, ints_at(postings[DOCS], postings[COUNT])[cursors[stop]])
            stop += 1
        if first == NO_ROW:
            start = stop
            continue
        for i in range(start, stop):
            postings = lists + i * LIST_WORDS
            cursors[i] = _add_list(postings, cursors[i], first, idfs[postings[WORD]], mean, sums)
        _offer_window(rows, skipped, skipped_bytes, segment, first, sums, best, k)

    sort_heap(best, k)
    hits = 0
    while hits < k and best[hits] != NO_KEY:
        row = row_of(best[hits])
        found[hits], found[k + hits], scores[hits] = id_at(rows, row)[0], row, -score_of(best[hits])
        hits += 1
    close_scratch(scratch)
    return hits
