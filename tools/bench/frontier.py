"""Finds the few settings worth timing: those on either side of each target recall."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from bench.contender import Contender, Setting, timed
from bench.corpus import Corpus
from vstore.kernels.workers import available_cores

TARGETS = (0.90, 0.95, 0.99)

_EFFORT_STEP = 1.3
# A refinement caps recall, so its climb is given up when this many rungs closed less than this
# share of the gap to the next target. Any climb is given up when it has become this slow.
_STALL_RUNGS, _STALL_SHARE = 3, 0.2
_SLOWEST_QPS = 100
# Of a contender's refinements, how many of the seemingly fastest are timed at each target.
_SHORTLIST = 2


@dataclass(eq=False)
class Point:
    contender: Contender
    setting: Setting
    recall: float
    # Queries/s by way of calling. "rough" is per core, from the one pass that gave the recall.
    qps: dict[str, float] = field(default_factory=dict)
    # The speed-up over one thread, by way of using two.
    scaling: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Bracket:
    """The settings just short of a target and at it; one setting where the lowest passes."""

    target: float
    below: Point
    above: Point

    def qps(self, mode: str) -> float:
        """Queries/s at the target, interpolated on a log scale."""
        if self.below is self.above:
            return self.above.qps[mode]
        share = (self.target - self.below.recall) / (self.above.recall - self.below.recall)
        return self.below.qps[mode] ** (1 - share) * self.above.qps[mode] ** share


def measure_recall(
    contender: Contender, setting: Setting, corpus: Corpus, queries: np.ndarray
) -> Point:
    """Recall does not depend on the number of threads, so this uses them all."""
    cores = available_cores()
    found, seconds = timed(contender.tune(setting, cores).batch, queries)
    rough_qps = len(queries) / (seconds * cores)
    return Point(contender, setting, corpus.recall(found, setting.k), {"rough": rough_qps})


def find_brackets(contender: Contender, corpus: Corpus, k: int, lowest: int) -> list[Bracket]:
    """Climbs from the lowest effort. A target that is never reached has no bracket."""
    ladders = [
        _climb(contender, corpus, Setting(k, lowest, refinement))
        for refinement in contender.refinements
    ]
    chosen = []
    for target in TARGETS:
        brackets = [bracket for ladder in ladders if (bracket := _bracket(ladder, target))]
        chosen += sorted(brackets, key=lambda bracket: -bracket.qps("rough"))[:_SHORTLIST]
    return chosen


def _efforts(lowest: int, rows: int) -> Iterator[int]:
    effort = lowest
    while effort <= rows:
        yield effort
        effort = max(effort + 1, math.floor(effort * _EFFORT_STEP))


def _climb(contender: Contender, corpus: Corpus, start: Setting) -> list[Point]:
    ladder: list[Point] = []
    for effort in _efforts(start.effort, len(corpus.base)):
        point = measure_recall(contender, start._replace(effort=effort), corpus, corpus.queries)
        ladder.append(point)
        if point.recall >= TARGETS[-1] or point.qps["rough"] < _SLOWEST_QPS:
            break
        if start.refinement and _has_stalled(ladder):
            break
    return ladder


def _has_stalled(ladder: Sequence[Point]) -> bool:
    if len(ladder) <= _STALL_RUNGS:
        return False
    earlier, latest = ladder[-1 - _STALL_RUNGS], ladder[-1]
    gap = next(target for target in TARGETS if target > latest.recall) - earlier.recall
    return latest.recall - earlier.recall < _STALL_SHARE * gap


def _bracket(ladder: Sequence[Point], target: float) -> Bracket | None:
    for rung, point in enumerate(ladder):
        if point.recall >= target:
            return Bracket(target, ladder[max(rung - 1, 0)], point)
    return None
