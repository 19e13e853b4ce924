"""A block's smallest keys so far, in shared memory: the top-k inside every kernel.

Keys are those of `kernels.topk`. Threads offer the keys that beat a limit, in rounds of at most
`cu.threads() * PER_THREAD`. After a round that left many, the block sorts them for a new limit.

    shared memory   | a count, in 16 bytes | keys |
"""

from typing import Final, NamedTuple

import numpy as np

from vstore.gpu.language import Bytes, Ints, Longs, cu, float32, int64, step
from vstore.kernels.topk import NO_KEY, NO_ROW, ROW_BITS
from vstore.vectors import Array

MOST_KEPT: Final = 1024
PER_THREAD: Final = 4
KEYS_OFFSET: Final = 16
# A pool is sorted once it holds twice its size, or this many more.
_MOST_SPARE: Final = 512


class Pool(NamedTuple):
    count: Ints
    keys: Longs
    size: int


class Allowed(NamedTuple):
    """The rows below `rows` whose bit is not set. Rows past the bitmap's end have none."""

    excluded: Bytes
    excluded_bytes: int
    rows: int


def pool_bytes(size: int) -> int:
    most = size + min(size, _MOST_SPARE) + PER_THREAD * cu.THREADS
    return KEYS_OFFSET + (8 << int(most - 1).bit_length())


def as_found(ids: Array, keys: Array) -> Array:
    """Each query's keys as `kernels.found` holds them, where a distance has its own bits."""
    return np.stack([ids, keys ^ (keys >> 63 & NO_ROW << ROW_BITS)], axis=1)


@step
def is_allowed(allowed: Allowed, row: int) -> bool:
    if row < 0 or row >= allowed.rows:
        return False
    if row >> 3 >= allowed.excluded_bytes:
        return True
    return int64(allowed.excluded[row >> 3]) >> (row & 7) & 1 == 0


@step
def _flip_negative(word: int) -> int:
    return word ^ (word >> 31 & NO_ROW)


@step
def make_key(score: float, row: int) -> int:
    without_negative_zero = np.float32(score + float32(0))
    return _flip_negative(int64(without_negative_zero.view(np.int32))) << ROW_BITS | row


@step
def score_of(key: int) -> float:
    return float32(np.int32(_flip_negative(key >> ROW_BITS)).view(np.float32))


@step
def row_of(key: int) -> int:
    return key & NO_ROW


@step
def open_pool(size: int) -> Pool:
    pool = Pool(cu.shared(np.int32, 0), cu.shared(np.int64, KEYS_OFFSET), size)
    if cu.thread() == 0:
        pool.count[0] = 0
    cu.barrier()
    return pool


@step
def offer(pool: Pool, key: int) -> None:
    pool.keys[cu.fetch_add(pool.count, 0, 1)] = key


@step
def sort_keys(pool: Pool, held: int) -> None:
    """A bitonic sort of the first `held`, which it pads with NO_KEY to the pool's size."""
    keys, count = pool.keys, 1
    while count < held:
        count *= 2
    for i in range(held + cu.thread(), max(count, pool.size), cu.threads()):
        keys[i] = NO_KEY
    cu.barrier()
    run = 2
    while run <= count:
        gap = run >> 1
        while gap > 0:
            for pair in range(cu.thread(), count >> 1, cu.threads()):
                low = 2 * pair - (pair & gap - 1)
                first, second = keys[low], keys[low + gap]
                if (first > second) == (low & run == 0):
                    keys[low], keys[low + gap] = second, first
            cu.barrier()
            gap >>= 1
        run *= 2


@step
def end_round(pool: Pool, limit: int, is_last: bool) -> int:
    """Returns the key to beat. After the last round, the pool's keys are in order."""
    cu.barrier()
    held = int64(pool.count[0])
    cu.barrier()
    if not is_last and held <= pool.size + min(pool.size, _MOST_SPARE):
        return limit
    if cu.thread() == 0:
        pool.count[0] = min(held, pool.size)
    sort_keys(pool, held)
    return pool.keys[pool.size - 1]


@step
def offer_keys(pool: Pool, limit: int, keys: Longs, start: int, stop: int) -> int:
    span = PER_THREAD * cu.threads()
    for first in range(start, stop, span):
        for i in range(first + cu.thread(), min(first + span, stop), cu.threads()):
            if keys[i] < limit:
                offer(pool, keys[i])
        limit = end_round(pool, limit, False)
    return limit


@step
def smallest_of(kept: Longs, offered: int, size: int) -> Pool:
    """A sorted pool of the block's `offered` keys."""
    pool, start = open_pool(size), cu.block() * offered
    end_round(pool, offer_keys(pool, int64(NO_KEY), kept, start, start + offered), True)
    return pool


@step
def own_start(size: int) -> int:
    """Where this block's keys lie in an array shaped (queries, splits, size)."""
    return (cu.block() * cu.splits() + cu.split()) * size


@step
def write_keys(pool: Pool, kept: Longs) -> None:
    for i in range(cu.thread(), pool.size, cu.threads()):
        kept[own_start(pool.size) + i] = pool.keys[i]
