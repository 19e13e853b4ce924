"""Asks the disk for all that the next stage of a search of coded lists will read."""

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.codes.residuals import FACTORS_PER_BLOCK, Residuals
from vstore.codes.rounds import Scan, slot_at
from vstore.kernels.compiler import routine
from vstore.kernels.fetching import add_of_index, fetch, no_span
from vstore.kernels.pointers import Bytes, Longs, cast
from vstore.kernels.rows import Rows
from vstore.kernels.topk import clear_heap, offer, row_of, sort_heap


@routine
def _fetch_of_lists(
    rows: Rows, data: Bytes, block_bytes: int, starts: Longs, lists: Longs, count: int
) -> None:
    span = no_span()
    for i in range(count):
        first, stop = starts[lists[i]], starts[lists[i] + 1]
        span = add_of_index(rows, data, span, first * block_bytes, stop * block_bytes)
    fetch(data, span.start, span.stop)


@routine
def fetch_lists(rows: Rows, coded: Residuals, keys: Longs, count: int, scan: Scan) -> None:
    """In the order of the file, where near lists often lie close together. Before any round."""
    lists = cast(scan.places, np.int64)
    clear_heap(lists, count)
    for i in range(count):
        offer(lists, count, row_of(keys[i]))
    sort_heap(lists, count)
    factors, labels = cast(coded.factors, np.uint8), cast(coded.labels, np.uint8)
    _fetch_of_lists(rows, coded.codes, coded.product.depth * BLOCK, coded.starts, lists, count)
    _fetch_of_lists(rows, factors, 4 * FACTORS_PER_BLOCK, coded.starts, lists, count)
    _fetch_of_lists(rows, labels, 4 * BLOCK, coded.starts, lists, count)


@routine
def fetch_finer(rows: Rows, coded: Residuals, scan: Scan, count: int) -> None:
    """Of the present round's places."""
    finer, span = coded.finer, no_span()
    for i in range(count):
        slot = slot_at(scan, scan.places[i])
        span = add_of_index(rows, finer.codes, span, slot * finer.size, (slot + 1) * finer.size)
    fetch(finer.codes, span.start, span.stop)
