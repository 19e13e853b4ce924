"""Codes lists whose rows do not fit in memory, reading the vectors in order.

A sample trains the lists and the codes. Then each *part* of the rows is assigned, coded, and set
aside as a run of records, sorted by list. Merging the runs gives the arrays that coding all the
rows at once would give.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, Final

import numpy as np

from vstore.clustering.lloyd import Clustering, label
from vstore.clustering.points import Points
from vstore.clustering.training import exact_assigner
from vstore.codes.lists import BLOCK, PADDING, Lists, grouping_order, layout_of
from vstore.codes.product import Coding, product_of
from vstore.codes.rabitq import finer_size
from vstore.codes.residuals import encode_residuals
from vstore.indexes.shares import for_share
from vstore.kernels.rows import round_up
from vstore.kernels.workers import Workers
from vstore.storage.merging import Run, merged
from vstore.storage.spool import Room
from vstore.vectors import Array

# Records are handled this many bytes at a time, or fewer where a few copies would not fit.
_SLICE_BYTES: Final = 1 << 23
_SLICE_COPIES: Final = 16


def _record_of(coding: Coding) -> np.dtype[Any]:
    """All that the arrays hold of one slot."""
    depth = product_of(coding.codebook, coding.parts).depth
    finer = finer_size(coding.signs.shape[1], coding.bits)
    fields = [("factors", "f4", (2,)), ("codes", "u1", (depth,)), ("finer", "u1", (finer,))]
    return np.dtype([("labels", "i4"), *fields])


def _to_records(arrays: Mapping[str, Array], record: np.dtype[Any]) -> Array:
    """As opaque items, which NumPy moves several times as fast as it does their fields."""
    records = np.empty(len(arrays["labels"]), record)
    records["labels"], records["finer"] = arrays["labels"], arrays["finer"]
    for name in ("factors", "codes"):
        records.reshape(-1, BLOCK)[name] = arrays[name].swapaxes(1, 2)
    opaque: Array = records.view(f"V{record.itemsize}")[arrays["labels"] != PADDING]
    return opaque


def _to_arrays(records: Array) -> dict[str, Array]:
    arrays = {name: records[name] for name in ("labels", "finer")}
    for name in ("factors", "codes"):
        arrays[name] = records.reshape(-1, BLOCK)[name].swapaxes(1, 2)
    return {name: array.copy() for name, array in arrays.items()}


def _in_blocks(pieces: Iterable[Run], shifts: Array, record: np.dtype[Any]) -> Iterator[Array]:
    """Pads each list of the merged records to whole blocks."""
    padding = np.zeros(1, record)
    padding["labels"], padding["factors"] = PADDING, (np.inf, 0)
    # The last block stays behind, as the next piece may go on filling it.
    last, first_slot, done = padding[:0].view(f"V{record.itemsize}"), 0, 0
    for numbers, records in pieces:
        slots = shifts[numbers] + np.arange(done, done + len(numbers)) - first_slot
        padded = padding.view(records.dtype).repeat(round_up(slots[-1] + 1, BLOCK))
        padded[: len(last)], padded[slots] = last, records
        yield padded[:-BLOCK].view(record)
        last, first_slot, done = (
            padded[-BLOCK:],
            first_slot + len(padded) - BLOCK,
            done + len(slots),
        )
    yield last.view(record)


def encode_in_parts(
    points: Points,
    part_rows: int,
    space: Mapping[str, Array],
    coding: Coding,
    workers: Workers,
    room: Room,
) -> tuple[dict[str, Array], Array]:
    """What `encode_residuals` gives, with each point in the list of its nearest centre."""
    centres, record, count = space["centres"], _record_of(coding), len(points)
    slots = max(min(_SLICE_BYTES, room.memory // _SLICE_COPIES) // record.itemsize, BLOCK)
    parts = list(pairwise([*range(0, count, part_rows), count]))
    sizes, errors = np.zeros(len(centres), np.int64), np.zeros(2)

    def runs_of(start: int, stop: int) -> Iterator[dict[str, Array]]:
        # Each row counts twice: as it is assigned, and as it is coded.
        def share(first: int, last: int) -> Workers:
            return for_share(workers, "encoding", start + first, start + last, 2 * count)

        state = Clustering.at(Points(points.rows, points.numbers[start:stop]), centres)
        label(state, exact_assigner(workers), share(start, stop), "assigning")
        sizes[...] += state.sizes()
        order = grouping_order(state.labels, len(centres))
        numbers, rows = state.labels[order], state.points.numbers[order]
        # With the padding that its lists may need, a slice has `slots` slots at most.
        slices = (np.arange(len(rows)) + BLOCK * numbers.astype(np.int64)) // slots
        cuts = np.flatnonzero(np.diff(slices)) + 1
        for first, last in pairwise([0, *cuts.tolist(), len(rows)]):
            lists = Lists.of(rows[first:last], numbers[first:last], len(centres))
            inner = share(stop + first, stop + last)
            arrays, more = encode_residuals(points.rows, lists, space, coding, inner)
            errors[...] += more
            yield {"keys": numbers[first:last], "values": _to_records(arrays, record)}

    whole = Run(**room.gather(piece for part in parts for piece in runs_of(*part)))
    starts, shifts = layout_of(sizes)

    def pieces() -> Iterator[dict[str, Array]]:
        done = 0
        for records in _in_blocks(merged([whole.part(*p) for p in parts], slots), shifts, record):
            done += len(records)
            workers.report("merging", done, int(starts[-1]) * BLOCK)
            yield _to_arrays(records)

    shared = {**space, "codebook": coding.codebook, "signs": coding.signs, "starts": starts}
    return shared | room.gather(pieces()), errors
