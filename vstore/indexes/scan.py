"""Exact search with no index: every allowed row's distance, straight from the stored vectors."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vstore.codes.nearest import nearest_rows
from vstore.indexes.method import Method
from vstore.kernels.compiler import kernel
from vstore.kernels.distances import new_queries, read_query
from vstore.kernels.fetching import fetch_numbered
from vstore.kernels.finish import REFUSED, finish
from vstore.kernels.found import distances_of
from vstore.kernels.pointers import Floats, Longs
from vstore.kernels.rows import Rows
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.structs import pin
from vstore.kernels.topk import clear_heap
from vstore.kernels.workers import Workers
from vstore.vectors import IN_MEMORY, IS_PAGED, Array

_CHUNK_VALUES = 2**26
_MOST_CHUNK_ROWS = 2**20


class NoIndex(NamedTuple):
    covered: int = 0


@kernel
def search(
    rows: Rows, index: NoIndex, queries: Floats, count: int, k: int, effort: int, found: Longs
) -> int:
    scratch = open_scratch()
    query = new_queries(scratch, rows, 1)
    best = reserve(scratch, np.int64, k)
    outcome = 0
    for i in range(count):
        if not read_query(queries + i * rows.dim, rows.dim, rows.metric, query):
            outcome = REFUSED
            break
        clear_heap(best, k)
        outcome |= finish(rows, query, index.covered, best, k, found + 2 * k * i)
    close_scratch(scratch)
    return outcome


SCAN = Method("scan", search, pin(NoIndex()))


def allowed_rows(rows: Rows, start: int, stop: int = sys.maxsize) -> Array:
    start = max(start, rows.first_row)
    count = min(stop, rows.all_rows) - start // 8 * 8
    bits, excluded = np.zeros(count, np.uint8), rows.excluded[start // 8 :]
    if len(excluded):
        bits = np.unpackbits(excluded, count=count, bitorder="little")
    return np.flatnonzero(bits[start % 8 :] == 0) + start


def _chunks(rows: Rows, numbers: Array | None, size: int) -> Iterator[Array]:
    first, stop = (rows.first_row, rows.all_rows) if numbers is None else (0, len(numbers))
    for start in range(first, stop, size):
        if numbers is not None:
            yield numbers[start : start + size].astype(np.int64)
        elif len(allowed := allowed_rows(rows, start, start + size)):
            yield allowed


def search_in_chunks(
    rows: Rows, numbers: Array | None, queries: Array, k: int, workers: Workers
) -> Array:
    """The same hits, for a batch large enough to repay coding each chunk of rows on the way.

    They lie among the ascending `numbers`, or else among all the allowed rows.
    """
    size = max(k, min(_CHUNK_VALUES // rows.padded_dim, _MOST_CHUNK_ROWS))
    best, fetched = np.empty((len(queries), 2, 0), np.int64), rows._replace(paging=IN_MEMORY)
    for chunk in _chunks(rows, numbers, size):
        if rows.paging[IS_PAGED]:
            fetch_numbered(rows, chunk, len(chunk))
        found = nearest_rows(fetched, chunk, queries, min(k, len(chunk)), workers)
        best = np.concatenate([best, found], axis=2)
        # Chunks come in write order, which a stable sort keeps among ties.
        order = np.argsort(distances_of(best), axis=1, kind="stable")[:, None, :k]
        best = np.take_along_axis(best, order, axis=2)
    return best
