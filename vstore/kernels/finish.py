"""The end of every search kernel: scan the rows that the index lacks, and write the hits.

Every kind's kernel has the same signature, and returns one of the outcomes below:

    search(rows, index, queries, count, k, effort, found) -> outcome
"""

import math
from typing import Any, Final

import numpy as np

from vstore.errors import InvalidInputError
from vstore.kernels.compiler import Kernel, routine, step
from vstore.kernels.distances import LOOKAHEAD_BYTES, Query, key_fetching
from vstore.kernels.fetching import fetch_hits, fetch_stretch, is_cold, is_paged
from vstore.kernels.pointers import Longs, prefetch
from vstore.kernels.rows import WIDTH, Rows, id_at, is_allowed, prefetch_bytes, vector_at
from vstore.kernels.structs import pin
from vstore.kernels.topk import NO_KEY, ROW_BITS, offer, row_of, score_bits, sort_heap
from vstore.kernels.workers import Workers
from vstore.metrics import MAX_MAGNITUDE
from vstore.vectors import Array

DONE: Final = 0
# Some query met fewer than k allowed rows. Its first packed hit is SHORT_MARK.
SHORT: Final = 1
REFUSED: Final = 2
SHORT_MARK: Final = -1
# A slice of a batch reads about this many values, or the like in other work: a tenth of a second.
_SLICE_VALUES: Final = 2**31
_SLICES_PER_THREAD: Final = 4
# Threads wait for the last slice, and no kernel gains from more queries at once than this.
_SHARED_QUERIES: Final = 128
# Handing less work than this to another thread takes longer than doing it.
_THREAD_VALUES: Final = 2**19


@step
def scan_rows(rows: Rows, query: Query, start: int, stop: int, best: Longs, k: int) -> None:
    lookahead = 1 + LOOKAHEAD_BYTES // rows.row_bytes if start < stop else 0
    unfetched = start if is_paged(rows) else stop
    for row in range(start, stop):
        if row == unfetched:
            unfetched = fetch_stretch(rows, row, stop)
        later = row + lookahead if is_allowed(rows, row + lookahead) else row
        if is_allowed(rows, row):
            offer(best, k, key_fetching(rows, query, row, later))
        elif later != row:
            prefetch_bytes(vector_at(rows, later), rows.row_bytes)


@routine
def finish(rows: Rows, query: Query, covered: int, best: Longs, k: int, found: Longs) -> int:
    """Turns the heap `best` into one query's part of the array that `found` describes."""
    if k == 0:
        return DONE
    # Newer rows must not hide that the index came up short.
    if covered == 0 or best[0] != NO_KEY:
        scan_rows(rows, query, max(covered, rows.first_row), rows.all_rows, best, k)
    if best[0] == NO_KEY:
        found[k] = SHORT_MARK
        return SHORT
    if is_cold(rows):
        fetch_hits(rows, best, k)
    for i in range(k):
        prefetch(id_at(rows, row_of(best[i])))
    sort_heap(best, k)
    for i in range(k):
        # Only damage to an index's unchecked labels can name a row twice.
        if i and best[i] == best[i - 1]:
            found[k] = SHORT_MARK
            return SHORT
        row = row_of(best[i])
        found[i] = id_at(rows, row)[0] if rows.has_ids else row
        found[k + i] = score_bits(best[i]) << ROW_BITS | row
    return DONE


def refusal(queries: Array) -> InvalidInputError:
    """Says why a kernel refused one of the queries."""
    matrix = np.atleast_2d(queries)
    wild = ~(np.abs(matrix) <= MAX_MAGNITUDE)
    row = int((wild.any(axis=1) if wild.any() else ~matrix.any(axis=1)).argmax())
    name = "the query" if queries.ndim == 1 else f"the query at row {row}"
    if not wild.any():
        return InvalidInputError(f"{name} is a zero vector, which has no cosine distance")
    column = int(wild[row].argmax())
    return InvalidInputError(
        f"{name} must hold finite values of magnitude at most {MAX_MAGNITUDE:g}; "
        f"got {matrix[row, column]!s} at position {column}"
    )


def run_search(
    search: Kernel,
    rows: Any,
    index: Any,
    queries: Array,
    k: int,
    effort: int,
    cost: float,
    workers: Workers,
) -> Array:
    """Runs a batch through a search kernel, where a query costs as much as `cost` stored rows."""
    found = np.empty((len(queries), 2, k), np.int64)
    pinned = pin(rows), pin(index)

    def run(start: int, stop: int) -> None:
        part = queries[start:stop]
        if search(*pinned, part, len(part), k, effort, found[start:stop]) == REFUSED:
            raise refusal(queries)

    values = max(cost, k, 1) * max(queries.shape[1], WIDTH)
    size = _SLICE_VALUES / values
    if workers.threads > 1:
        share = min(len(queries) / (_SLICES_PER_THREAD * workers.threads), _SHARED_QUERIES)
        size = min(size, max(share, _THREAD_VALUES / values))
    workers.run(run, len(queries), 4 * math.ceil(size / 4))
    return found
