"""Many byte strings in one array, sorted and told apart without a Python object for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vstore.vectors import Array

_WORD_BYTES = 8
# The low bits of a sort key say how many bytes of the string were left.
_LEFT_BITS = 4
# Shorter words are matched by hashing, before any sort.
_HASHED_BYTES = 15
_WINDOW_BYTES = _HASHED_BYTES + 1
# At n, a window whose first n bytes are all ones.
_FIRST_BYTES = (np.tri(_WINDOW_BYTES, k=-1, dtype=np.uint8) * 255).view(f"V{_WINDOW_BYTES}").ravel()
_HASH_FACTORS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
_SLOT_BITS = 17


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


def distinct(*runs: Strings) -> tuple[Array, Array, Array]:
    """The distinct strings in order, as bytes and bounds; and each string's rank among them."""
    data = _padded([run.data for run in runs])
    shifts = offsets_of([len(run.data) for run in runs])
    starts = np.concatenate([run.starts + shift for run, shift in zip(runs, shifts, strict=False)])
    return _distinct(Strings(data, starts, np.concatenate([run.lengths for run in runs])))


def distinct_words(words: Strings) -> tuple[Array, Array, Array]:
    """`distinct`, quicker for short strings that mostly repeat. None holds a zero byte."""
    data = _padded([words.data])
    twins = _twins(words._replace(data=data))
    unmatched = np.flatnonzero(twins == np.arange(len(twins), dtype=twins.dtype))
    left = Strings(data, words.starts.take(unmatched), words.lengths.take(unmatched))
    ranks = np.empty(len(twins), np.int64)
    strings, bounds, ranks[unmatched] = _distinct(left)
    return strings, bounds, ranks.take(twins)


def _padded(pieces: list[Array]) -> Array:
    """So that a window may start at any string."""
    return np.concatenate([*pieces, np.zeros(_WINDOW_BYTES, np.uint8)])


def _windows(data: Array, dtype: str) -> Array:
    """An item that starts at each byte."""
    return np.ndarray((len(data) - np.dtype(dtype).itemsize + 1,), dtype, data, strides=(1,))


def _twins(words: Strings) -> Array:
    """For each word, the place of an equal one, or its own. A twin is its own twin."""
    halves = _windows(words.data, _FIRST_BYTES.dtype.str)[words.starts].view(np.uint64)
    halves &= _FIRST_BYTES.take(words.lengths, mode="clip").view(np.uint64)
    low, high = halves[::2], halves[1::2]
    slots = low * _HASH_FACTORS[0]
    slots += high * _HASH_FACTORS[1]
    slots >>= 64 - _SLOT_BITS
    slots = slots.view(np.int64)
    places, holders = np.arange(len(slots)), np.empty(1 << _SLOT_BITS, np.int64)
    holders[slots] = places
    twins = holders.take(slots)
    differences = halves.view(_FIRST_BYTES.dtype).take(twins).view(np.uint64)
    differences ^= halves
    # A word that fills the hashed bytes may be the start of a longer one.
    apart = ((differences[::2] | differences[1::2]) != 0) | (words.lengths >= _HASHED_BYTES)
    np.copyto(twins, places, where=apart)
    return twins


def _distinct(padded: Strings) -> tuple[Array, Array, Array]:
    data, starts, lengths = padded
    order, firsts = _sort(_windows(data, "<i8"), starts, lengths)
    ranks = np.empty(len(order), np.int64)
    ranks[order] = firsts.cumsum() - 1
    kept = order.compress(firsts)
    return *_gather(Strings(data, starts.take(kept), lengths.take(kept))), ranks


def _gather(strings: Strings) -> tuple[Array, Array]:
    """The strings end to end, and their bounds.

    Two windows of one width cover a string of up to twice that width: one at each end.
    """
    bounds = offsets_of(strings.lengths)
    gathered, bit_lengths = np.empty(bounds[-1], np.uint8), np.frexp(strings.lengths)[1]
    for power in np.flatnonzero(np.bincount(bit_lengths)[1:]).tolist():
        chosen, width = np.flatnonzero(bit_lengths == power + 1), 1 << power
        source, target = _windows(strings.data, f"V{width}"), _windows(gathered, f"V{width}")
        starts, places = strings.starts.take(chosen), bounds.take(chosen)
        rest = strings.lengths.take(chosen) - width
        target[places] = source[starts]
        target[places + rest] = source[starts + rest]
    return gathered, bounds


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
