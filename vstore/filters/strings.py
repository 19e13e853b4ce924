"""Many byte strings in one array, sorted and told apart without a Python object for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vstore.vectors import Array

_WORD_BYTES = 8
# The low bits of a sort key say how many bytes of the string were left.
_LEFT_BITS = 4


class Strings(NamedTuple):
    data: Array
    starts: Array
    lengths: Array

    @classmethod
    def of_bytes(cls, strings: Sequence[bytes]) -> "Strings":
        return cls.end_to_end(b"".join(strings), strings)

    @classmethod
    def of_texts(cls, texts: Sequence[str]) -> "Strings":
        joined = "".join(texts)
        if joined.isascii():
            return cls.end_to_end(joined.encode(), texts)
        return cls.of_bytes(list(map(str.encode, texts)))

    @classmethod
    def end_to_end(cls, data: bytes, strings: Sequence[bytes | str]) -> "Strings":
        lengths = np.fromiter(map(len, strings), np.int64, len(strings))
        return cls(np.frombuffer(data, np.uint8), lengths.cumsum() - lengths, lengths)

    @classmethod
    def between(cls, data: Array, bounds: Array) -> "Strings":
        bounds = bounds.astype(np.int64)
        return cls(data, bounds[:-1], bounds[1:] - bounds[:-1])

    @classmethod
    def joined(cls, runs: Sequence["Strings"]) -> "Strings":
        if len(runs) <= 1:
            return runs[0] if runs else cls.of_bytes(())
        shifts = offsets_of([len(run.data) for run in runs])
        return cls(
            np.concatenate([run.data for run in runs]),
            np.concatenate([run.starts + shift for run, shift in zip(runs, shifts, strict=False)]),
            np.concatenate([run.lengths for run in runs]),
        )

    def cut(self, most: int) -> "Strings":
        return self._replace(lengths=np.minimum(self.lengths, most))


def offsets_of(sizes: Array | Sequence[int]) -> Array:
    """Where each run starts when they lie end to end, and then their total."""
    offsets = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def positions_in(starts: Array, sizes: Array) -> Array:
    """Every position of each run in turn."""
    offsets = offsets_of(sizes)
    positions = np.repeat((starts - offsets[:-1]).astype(np.int32), sizes)
    positions += np.arange(len(positions), dtype=np.int32)
    return positions


def run_firsts(ordered: Array) -> Array:
    """For each value, whether it differs from the one before."""
    firsts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=firsts[1:])
    return firsts


def distinct(strings: Strings) -> tuple[Array, Array, Array]:
    """The distinct strings in order, as bytes and bounds; and each string's rank among them."""
    order, firsts = _sort(strings)
    ranks = np.empty(len(order), np.int64)
    ranks[order] = firsts.cumsum() - 1
    kept = order[firsts]
    lengths = strings.lengths[kept]
    return (
        strings.data.take(positions_in(strings.starts[kept], lengths)),
        offsets_of(lengths),
        ranks,
    )


def _sort(strings: Strings) -> tuple[Array, Array]:
    """Sorts by a few bytes at a time, going on only with the strings that still tie."""
    padded = np.concatenate([strings.data, np.zeros(_WORD_BYTES, np.uint8)])
    words = np.ndarray((len(strings.data) + 1,), ">i8", padded, strides=(1,))
    count = len(strings.starts)
    order, firsts = np.arange(count), np.zeros(count, bool)
    places, ties, done = np.arange(count), np.zeros(count, np.int64), 0
    while len(places):
        tied = order[places]
        width = (63 - _LEFT_BITS - int(ties[-1]).bit_length()) // 8
        left = np.minimum(strings.lengths[tied] - done, width + 1)
        whole = (1 << 8 * width) - 1
        masks = np.array([whole ^ whole >> 8 * n for n in range(width + 2)])
        keys = words[strings.starts[tied] + done] >> 8 * (_WORD_BYTES - width) & masks[left]
        keys = (ties << 8 * width | keys) << _LEFT_BITS | left
        by_key = keys.argsort()
        keys, order[places] = keys[by_key], tied[by_key]
        firsts[places] = differs = run_firsts(keys)
        undecided = keys & (1 << _LEFT_BITS) - 1 > width
        undecided[:-1] &= ~(differs[:-1] & differs[1:])
        undecided[-1] &= ~differs[-1]
        places, ties, done = places[undecided], differs[undecided].cumsum(), done + width
    return order, firsts
