"""Asks the disk for all that the next stage of a search of coded lists will read."""

import numpy as np

from vstore.codes.lists import BLOCK
from vstore.codes.residuals import FACTORS_PER_BLOCK, Residuals
from vstore.codes.rounds import Scan, slot_at
from vstore.kernels.compiler import routine, step
from vstore.kernels.fetching import add_to_span, fetch, no_span
from vstore.kernels.pointers import Bytes, Longs, cast
from vstore.kernels.topk import row_of


@step
def _fetch_list(data: Bytes, starts: Longs, block_bytes: int) -> None:
    fetch(data, starts[0] * block_bytes, starts[1] * block_bytes)


@routine
def fetch_lists(coded: Residuals, keys: Longs, count: int) -> None:
    for i in range(count):
        starts = coded.starts + row_of(keys[i])
        _fetch_list(coded.codes, starts, coded.product.depth * BLOCK)
        _fetch_list(cast(coded.factors, np.uint8), starts, 4 * FACTORS_PER_BLOCK)
        _fetch_list(cast(coded.labels, np.uint8), starts, 4 * BLOCK)


@routine
def fetch_finer(coded: Residuals, scan: Scan, count: int) -> None:
    """Of the present round's places."""
    finer, span = coded.finer, no_span()
    for i in range(count):
        slot = slot_at(scan, scan.places[i])
        span = add_to_span(finer.codes, span, slot * finer.size, finer.size)
    fetch(finer.codes, span.start, span.stop)
