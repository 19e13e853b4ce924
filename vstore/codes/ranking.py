"""Re-scores a ranking made from codes, only as far down as the codes' errors call for."""

import math
from typing import Final

from vstore.kernels.compiler import routine
from vstore.kernels.distances import Query, as_score, rescore
from vstore.kernels.pointers import Longs, prefetch
from vstore.kernels.rows import Rows, id_at, vector_at
from vstore.kernels.topk import row_of, score_of

_FEWEST_SAMPLES: Final = 6
# A second round is usual, so the pages of its first rows are looked up along with the first.
_LIKELY_MORE: Final = 4
# Doubt, in standard deviations. It grows with the ranking's length, so more effort always helps.
_DOUBT: Final = 1.0
_DOUBT_PER_DOUBLING: Final = 0.5


@routine
def rescore_ranked(
    rows: Rows, query: Query, ranked: Longs, count: int, spare: Longs, best: Longs, k: int
) -> None:
    """`ranked` holds ascending keys of estimated scores, and `spare` as many places.

    The first rows show how wrong this query's estimates are, whatever the code or the metric.
    """
    doubt = _DOUBT + _DOUBT_PER_DOUBLING * math.log2(max(count / k, 1))
    done, stop = 0, min(max(k, _FEWEST_SAMPLES), count)
    for i in range(stop, min(stop + _LIKELY_MORE, count)):
        prefetch(vector_at(rows, row_of(ranked[i])))
    errors = squares = origin = 0.0
    while done < stop:
        for i in range(done, stop):
            spare[i] = ranked[i]
            prefetch(id_at(rows, row_of(ranked[i])))
        rescore(rows, query, spare + done, stop - done, best, k)
        for i in range(done, stop):
            error = as_score(rows.metric, score_of(spare[i])) - score_of(ranked[i])
            origin = error if i == 0 else origin
            errors += error - origin
            squares += (error - origin) ** 2
        done, mean = stop, errors / stop
        spread = math.sqrt(max(squares / done - mean * mean, 0))
        limit = as_score(rows.metric, score_of(best[0])) - origin - mean + doubt * spread
        while stop < min(count, 2 * done) and score_of(ranked[stop]) <= limit:
            stop += 1
