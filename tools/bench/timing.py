"""Times chosen settings: contenders alternate, and each keeps its best of several repeats."""

import itertools
import statistics
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bench.contender import timed
from bench.frontier import Point

# A slow setting is timed on fewer queries, to last about this long.
_SAMPLE_SECONDS = 0.2
# Starting and waking threads takes milliseconds, so their samples repeat the queries for this long.
_SCALING_SECONDS = 0.5
_SCALING_ROUNDS = 7
# Each way of using two threads, and the way with one thread that it is held against.
SCALING_MODES = {"two callers": "single", "two-thread batch": "batch"}


def _call_each(search: Callable[[np.ndarray], object], queries: Iterable[np.ndarray]) -> None:
    for query in queries:
        search(query)


def _single(point: Point, queries: np.ndarray) -> float:
    search = point.contender.tune(point.setting, 1).single
    return timed(_call_each, search, point.contender.split(queries))[1]


def _batch(point: Point, queries: np.ndarray, threads: int = 1) -> float:
    return timed(point.contender.tune(point.setting, threads).batch, queries)[1]


def _two_callers(point: Point, queries: np.ndarray) -> float:
    search = point.contender.tune(point.setting, 1).single
    split = point.contender.split(queries)
    with ThreadPoolExecutor(2) as callers:
        halves = (split[0::2], split[1::2])
        return timed(lambda: list(callers.map(_call_each, (search, search), halves)))[1]


# For each way of calling, the seconds that some queries take.
_MODES: dict[str, Callable[[Point, np.ndarray], float]] = {
    "single": _single,
    "batch": _batch,
    "two callers": _two_callers,
    "two-thread batch": lambda point, queries: _batch(point, queries, threads=2),
}


def time_points(
    points: Sequence[Point], queries: np.ndarray, modes: Sequence[str], repeats: int, fewest: int
) -> None:
    """Fills in each point's `qps`, from at least `fewest` queries a sample."""
    for _, mode, point in itertools.product(range(repeats), modes, _alternating(points)):
        sample = queries[: max(fewest, round(_SAMPLE_SECONDS * point.qps["rough"]))]
        qps = len(sample) / _MODES[mode](point, sample)
        point.qps[mode] = max(qps, point.qps.get(mode, 0.0))


def time_scaling(points: Sequence[Point], queries: np.ndarray) -> None:
    """Fills in each point's `scaling`: the median speed-up over one thread, timed just before."""
    speedups: dict[tuple[Point, str], list[float]] = {}
    for _, mode, point in itertools.product(range(_SCALING_ROUNDS), SCALING_MODES, points):
        count = round(_SCALING_SECONDS * point.qps["batch"])
        sample = np.resize(queries, (count, queries.shape[1]))
        alone, together = (_MODES[way](point, sample) for way in (SCALING_MODES[mode], mode))
        speedups.setdefault((point, mode), []).append(alone / together)
    for (point, mode), measured in speedups.items():
        point.scaling[mode] = statistics.median(measured)


def _alternating(points: Sequence[Point]) -> list[Point]:
    """Turn by turn, so that drift hits all alike and none finds the caches full of its own data."""
    queues: dict[str, list[Point]] = {}
    for point in points:
        queues.setdefault(point.contender.name, []).append(point)
    return [point for turn in itertools.zip_longest(*queues.values()) for point in turn if point]
