"""Many byte strings in one array, sorted and told apart without a Python object for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vstore.vectors import Array

_WORD_BYTES = 8
# The low bits of a sort key say how many bytes of the string were left.
_LEFT_BITS = 4
# At n, eight bools of which the first n are true.
_FIRST_BYTES = np.tri(_WORD_BYTES + 1, _WORD_BYTES, -1, bool).view(np.int64).ravel()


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
    positions = np.repeat((starts - offsets[:-1]).astype(np.int64), sizes)
    positions += np.arange(len(positions))
    return positions


def run_firsts(ordered: Array) -> Array:
    """For each value, whether it differs from the one before."""
    firsts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=firsts[1:])
    return firsts


def distinct(strings: Strings) -> tuple[Array, Array, Array]:
    """The distinct strings in order, as bytes and bounds; and each string's rank among them."""
    padded = np.concatenate([strings.data, np.zeros(_WORD_BYTES, np.uint8)])
    # The eight bytes from each position on.
    words = np.ndarray((len(strings.data) + 1,), "<i8", padded, strides=(1,))
    order, firsts = _sort(words, strings.starts, strings.lengths)
    ranks = np.empty(len(order), np.int64)
    ranks[order] = firsts.cumsum() - 1
    kept = order.compress(firsts)
    lengths = strings.lengths.take(kept)
    return _gather(words, strings.starts.take(kept), lengths), offsets_of(lengths), ranks


def _gather(words: Array, starts: Array, lengths: Array) -> Array:
    """The strings end to end. It copies whole words, and then drops the bytes past each end."""
    sizes = lengths // _WORD_BYTES + 1
    bounds = offsets_of(sizes).astype(np.int64)
    positions = np.repeat(starts - _WORD_BYTES * bounds[:-1], sizes)
    positions += np.arange(0, _WORD_BYTES * len(positions), _WORD_BYTES)
    wanted = np.full(len(positions), _FIRST_BYTES[_WORD_BYTES])
    wanted[bounds[1:] - 1] = _FIRST_BYTES.take(lengths % _WORD_BYTES)
    data: Array = words[positions].view(np.uint8)[wanted.view(bool)]
    return data


def _sort(words: Array, starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Sorts by a few bytes at a time, going on only with the strings that still tie."""
    if not len(starts):
        return np.empty(0, np.int64), np.empty(0, bool)
    order, firsts, places, done = _sort_by_head(words, starts, lengths, np.zeros(1, np.int64))
    while len(places):
        tied, ties = order.take(places), firsts.take(places).cumsum()
        rest = starts.take(tied) + done, lengths.take(tied) - done
        by_head, firsts[places], undecided, width = _sort_by_head(words, *rest, ties)
        order[places] = tied.take(by_head)
        places, done = places.take(undecided), done + width
    return order, firsts


def _sort_by_head(
    words: Array, starts: Array, lengths: Array, ties: Array
) -> tuple[Array, Array, Array, int]:
    """Sorts by `ties`, which ascend, and then by as many bytes as fit beside them in an int64.

    Returns the order, where its runs begin, the places still undecided, and that many bytes.
    """
    width = (63 - _LEFT_BITS - int(ties[-1]).bit_length()) // 8
    left = np.minimum(lengths, width + 1)
    whole = (1 << 8 * width) - 1
    keys = words[starts].byteswap(inplace=True)
    keys >>= 8 * (_WORD_BYTES - width) - _LEFT_BITS
    keys &= np.array([(whole ^ whole >> 8 * n) << _LEFT_BITS for n in range(width + 2)]).take(left)
    keys |= left
    keys |= ties << 8 * width + _LEFT_BITS
    order = keys.argsort()
    keys = keys.take(order)
    firsts = run_firsts(keys)
    alone = firsts & np.append(firsts[1:], True)
    goes_on = keys.astype(np.uint8) & (1 << _LEFT_BITS) - 1 > width
    return order, firsts, np.flatnonzero(goes_on & ~alone), width
