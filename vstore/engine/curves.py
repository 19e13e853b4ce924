"""An index's measured curves of effort against recall, and reading an effort off them.

A curve is a list of rungs, by rising k and then by rising effort.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, Final, NamedTuple

USUAL_K: Final = 10
# Every curve is measured up to here. Further on it may stop short, or be missing.
LARGE_K: Final = 100
# Keeps the logarithm of a miss rate finite.
_LEAST_MISSED: Final = 1e-4


class Rung(NamedTuple):
    k: int
    effort: int
    # What unseen queries can be counted on to reach.
    promised: float
    # What the confirming sample reached.
    measured: float


def _missed(recall: float) -> float:
    return math.log(max(1 - recall, _LEAST_MISSED))


def _between(low: float, high: float, share: float) -> float:
    return float(low * (high / low) ** share)


def _reaching(rungs: Iterable[Rung], recall: float) -> Rung | None:
    """The least effort that promises `recall`. Misses fall about as a power of the effort."""
    below = None
    for rung in rungs:
        if rung.promised >= recall:
            if below is None or _missed(rung.promised) == _missed(below.promised):
                return rung
            share = _missed(recall) - _missed(below.promised)
            share /= _missed(rung.promised) - _missed(below.promised)
            effort = min(math.ceil(_between(below.effort, rung.effort, share)), rung.effort)
            share = math.log(effort / below.effort) / math.log(rung.effort / below.effort)
            measured = below.measured + share * (rung.measured - below.measured)
            return Rung(rung.k, effort, recall, measured)
        below = rung
    return None


def rung_for(curve: Sequence[Any], recall: float, k: int, power: float = 1) -> Rung | None:
    """None where the index was not measured to reach `recall` for `k` hits.

    Effort grows no faster than k to this `power`, but for a leap where k outgrows the query's
    cluster. A rung for fewer hits than `k` is only a guess, which `engine.long_answers` checks.
    """
    if recall >= 1:
        return None
    lower = None
    for measured_k, rungs in itertools.groupby(map(Rung._make, curve), lambda rung: rung.k):
        rung = _reaching(rungs, recall)
        if rung is None and measured_k > LARGE_K:
            break
        if measured_k == k:
            return rung
        if measured_k > k:
            if not (lower and rung):
                return rung
            share = math.log(k / lower.k) / math.log(measured_k / lower.k)
            steady = _between(lower.effort, rung.effort, share)
            after_leap = rung.effort * (k / measured_k) ** power
            return rung._replace(k=k, effort=math.ceil(max(steady, after_leap)))
        lower = rung
    return lower and lower._replace(effort=math.ceil(lower.effort * (k / lower.k) ** power))
