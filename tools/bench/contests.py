"""Which peers each index kind meets, and what is measured. Results are plain data, for JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bench.contender import Contender, Setting
from bench.corpus import Corpus
from bench.frontier import TARGETS, Bracket, Point, find_brackets, measure_recall
from bench.timing import time_points, time_scaling

MODES = ("single", "batch")
SCALING_TARGET = 0.95

_FEWEST_QUERIES = 200
# An exact scan costs the same for every query, so a few do; but a batch must be wide enough
# for a matrix product to reach its speed. Faiss uses none below 128,000 query values.
_EXACT_QUERIES = {"single": 16, "batch": 1000}


@dataclass(frozen=True)
class Contest:
    peers: tuple[str, ...]
    # Also measures k = 100, index bytes and two threads.
    thorough: bool = False


CONTESTS = {
    "flat": Contest(("faiss-flat",)),
    "ivf_flat": Contest(("faiss-ivfflat",)),
    "ivf_pq": Contest(("faiss-ivfpq-fastscan",)),
    "ivf_rabitq": Contest(("rabitq-ivf",)),
    "hnsw": Contest(("hnswlib", "faiss-hnsw")),
    "qgraph": Contest(("symphonyqg", "rabitq-ivf"), thorough=True),
}


def run_contest(
    kind: str, contenders: Sequence[Contender], corpus: Corpus, repeats: int
) -> list[dict[str, Any]]:
    """One result for each k."""
    if kind == "flat":
        return [_result(kind, 10, contenders, _race_exact(contenders, corpus, repeats))]
    thorough = CONTESTS[kind].thorough
    results = []
    for k in (10, 100) if thorough else (10,):
        brackets = [
            bracket
            for contender in contenders
            for bracket in find_brackets(contender, corpus, k, _lowest_effort(kind, contender, k))
        ]
        time_points(_points(brackets), corpus.queries, MODES, repeats, _FEWEST_QUERIES)
        if thorough and k == 10:
            scaled = [bracket.above for bracket in brackets if bracket.target == SCALING_TARGET]
            time_scaling(scaled, corpus.queries)
        results.append(_result(kind, k, contenders, brackets))
    return results


def _lowest_effort(kind: str, contender: Contender, k: int) -> int:
    """One list, or a beam as wide as the answer."""
    return 1 if "ivf" in kind or "ivf" in contender.name else k


def _race_exact(contenders: Sequence[Contender], corpus: Corpus, repeats: int) -> list[Bracket]:
    setting = Setting(k=10, effort=0, refinement=None)
    batch, few = (corpus.queries[: _EXACT_QUERIES[mode]] for mode in ("batch", "single"))
    points = [measure_recall(contender, setting, corpus, batch) for contender in contenders]
    for point in points:
        # Single calls take another path than batches, and have to be exact too.
        search = point.contender.tune(setting, 1).single
        found = [search(query).ravel() for query in point.contender.split(few)]
        point.recall = min(point.recall, corpus.recall(found, setting.k))
    for mode in MODES:
        time_points(points, corpus.queries, [mode], repeats, _EXACT_QUERIES[mode])
    return [Bracket(1.0, point, point) for point in points]


def _points(brackets: Sequence[Bracket]) -> list[Point]:
    return list(dict.fromkeys(end for each in brackets for end in (each.below, each.above)))


def _result(
    kind: str, k: int, contenders: Sequence[Contender], brackets: Sequence[Bracket]
) -> dict[str, Any]:
    targets = (1.0,) if kind == "flat" else TARGETS
    entries = [
        _entry(contender, [each for each in brackets if each.above.contender is contender], targets)
        for contender in contenders
    ]
    return {"index": kind, "k": k, "targets": targets, "contenders": entries}


def _entry(
    contender: Contender, brackets: Sequence[Bracket], targets: Sequence[float]
) -> dict[str, Any]:
    def best_qps(mode: str, target: float) -> float | None:
        return max((each.qps(mode) for each in brackets if each.target == target), default=None)

    points = _points(brackets)
    return {
        "name": contender.name,
        "build_seconds": contender.build_seconds,
        "index_bytes": contender.index_bytes,
        "qps": {mode: [best_qps(mode, target) for target in targets] for mode in MODES},
        "scaling": {mode: gain for point in points for mode, gain in point.scaling.items()},
        "points": [
            {**point.setting._asdict(), "recall": point.recall, "qps": point.qps}
            for point in points
        ],
    }
