"""A word's weight in a text: how often it stands there, under the text's number of words."""

from typing import Final

import numpy as np

from vstore.vectors import Array

REPEAT_BITS: Final = 12
MOST_REPEATS: Final = (1 << REPEAT_BITS) - 1
_MOST_WORDS: Final = (1 << 31 - REPEAT_BITS) - 1


def pack_weights(repeats: Array, word_counts: Array) -> Array:
    packed = np.minimum(word_counts, _MOST_WORDS) << REPEAT_BITS | np.minimum(repeats, MOST_REPEATS)
    return packed.astype(np.int32)
