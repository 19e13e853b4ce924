"""Searches lists that hold dead rows as if none had died, and then drops those from the hits.

So the search is the one that was measured. A query whose surroundings were deleted comes up short,
where skipping the dead would have answered it, badly, from the few lists nearby.
"""

import math
from collections.abc import Callable
from typing import Any, Final

import numpy as np

from vstore.kernels.compiler import kernel
from vstore.kernels.finish import DONE, REFUSED, SHORT, SHORT_MARK
from vstore.kernels.pointers import Longs
from vstore.kernels.rows import Rows, is_allowed
from vstore.kernels.structs import Pinned
from vstore.kernels.topk import row_of
from vstore.vectors import Array

# If the dead rows are spread evenly, a search has this much room for bad luck.
_SPARE_DEVIATIONS: Final = 2.2


def rows_to_meet(hits: int, dilution: float) -> float:
    """Enough to hold `hits` allowed rows, nearly always, if one in `dilution` is allowed."""
    return (hits + _SPARE_DEVIATIONS * math.sqrt(hits * (1 - 1 / dilution))) * dilution


@kernel
def _keep_live(rows: Rows, wide: Longs, count: int, met: int, k: int, found: Longs) -> int:
    outcome = DONE
    for n in range(count):
        source, target, kept = wide + 2 * met * n, found + 2 * k * n, 0
        for i in range(0 if source[met] == SHORT_MARK else met):
            if kept < k and is_allowed(rows, row_of(source[met + i])):
                target[kept], target[k + kept] = source[i], source[met + i]
                kept += 1
        if kept < k:
            target[k], outcome = SHORT_MARK, SHORT
    return outcome


def among_dead(search: Callable[..., int], everything: Pinned, met: int) -> Callable[..., int]:
    """A search kernel's stand-in, which finds `met` of `everything`, and keeps `k` live ones."""

    def search_live(
        rows: Pinned, index: Any, queries: Array, count: int, k: int, effort: int, found: Array
    ) -> int:
        wide = np.empty((count, 2, met), np.int64)
        if search(everything, index, queries, count, met, effort, wide) == REFUSED:
            return REFUSED
        outcome: int = _keep_live.unchecked(rows, wide, count, met, k, found)
        return outcome

    return search_live
