"""Exact search with no index: every allowed row's distance, straight from the stored vectors."""

from typing import NamedTuple

import numpy as np

from vstore.codes.nearest import nearest_rows
from vstore.indexes.method import Method
from vstore.kernels.compiler import kernel
from vstore.kernels.distances import new_queries, read_query
from vstore.kernels.finish import REFUSED, finish
from vstore.kernels.found import distances_of
from vstore.kernels.pointers import Floats, Longs
from vstore.kernels.rows import Rows
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.structs import pin
from vstore.kernels.topk import clear_heap
from vstore.kernels.workers import Workers
from vstore.vectors import Array

_CHUNK_VALUES = 2**26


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


def search_in_chunks(rows: Rows, allowed: Array, queries: Array, k: int, workers: Workers) -> Array:
    """The same hits, for a batch large enough to repay coding each chunk of rows on the way."""
    size = max(k, _CHUNK_VALUES // rows.padded_dim)
    best = np.empty((len(queries), 2, 0), np.int64)
    for start in range(0, len(allowed), size):
        chunk = allowed[start : start + size]
        found = nearest_rows(rows, chunk, queries, min(k, len(chunk)), workers)
        best = np.concatenate([best, found], axis=2)
        # Chunks come in write order, which a stable sort keeps among ties.
        order = np.argsort(distances_of(best), axis=1, kind="stable")[:, None, :k]
        best = np.take_along_axis(best, order, axis=2)
    return best
