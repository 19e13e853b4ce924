"""A word's weight in a text: how often it stands there, under the text's number of words."""

from typing import Final

import numpy as np

from vstore.vectors import Array

REPEAT_BITS: Final = 12
MOST_REPEATS: Final = (1 << REPEAT_BITS) - 1
_MOST_WORDS: Final = (1 << 31 - REPEAT_BITS) - 1


def pack_weights(repeats: Array, word_counts: Array) -> Array:
    lengths: Array = np.minimum(word_counts, _MOST_WORDS).astype(np.int32)
    lengths <<= REPEAT_BITS
    lengths |= np.minimum(repeats, MOST_REPEATS)
    return lengths


def merge_postings(docs: list[Array], weights: list[Array]) -> tuple[Array, Array]:
    """Several words' postings as those of one."""
    joined = np.concatenate(weights)
    merged, firsts, places = np.unique(np.concatenate(docs), return_index=True, return_inverse=True)
    repeats = np.bincount(places, joined & MOST_REPEATS).astype(np.int32)
    return merged, pack_weights(repeats, joined[firsts] >> REPEAT_BITS)
