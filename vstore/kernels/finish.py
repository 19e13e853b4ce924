"""The end of every search kernel: scan the rows that the index lacks, and write the hits.

Every kind's kernel has the same signature, and returns one of the outcomes below:

    search(rows, index, queries, count, k, effort, found) -> outcome
"""

from typing import Final

from vstore.kernels.compiler import routine, step
from vstore.kernels.distances import LOOKAHEAD_BYTES, Query, key_fetching
from vstore.kernels.fetching import fetch_hits, fetch_stretch, is_cold, is_paged
from vstore.kernels.pointers import Longs, prefetch
from vstore.kernels.rows import Rows, id_at, is_allowed, prefetch_bytes, vector_at
from vstore.kernels.topk import NO_KEY, ROW_BITS, offer, row_of, score_bits, sort_heap

DONE: Final = 0
# Some query met fewer than k allowed rows. Its first packed hit is SHORT_MARK.
SHORT: Final = 1
REFUSED: Final = 2
SHORT_MARK: Final = -1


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
