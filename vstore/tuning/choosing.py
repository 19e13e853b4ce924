"""`auto`: picks the index whose build and searches together should take the least time.

The times below are rough, in nanoseconds on one core. Only their ratios matter.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np

from vstore.engine.curves import USUAL_K, rung_for
from vstore.engine.planner import searcher_for
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.indexes.data import IndexData
from vstore.kernels.workers import Workers
from vstore.tuning.budget import Budget
from vstore.tuning.calibration import Curves

# With no number given, an index is taken to serve this many queries for each row.
_QUERIES_PER_ROW: Final = 1000
# A graph that needs a wider beam than this may have been wrecked by hubs.
_SUSPECT_WIDTH: Final = 400
# No graph is much faster than lists that need no more probes than this.
_FEW_PROBES: Final = 4
_TIMED_QUERIES, _TIMINGS = 128, 3
# A graph follows writes and filters better, so lists must be this much faster to replace it.
_CLEAR_WIN: Final = 1.1
# Up to here a few lists hold the neighbours, and are as quick to search as a graph.
_FEW_DIMS: Final = 4
# Beside its code, a row in a list has about this many bytes of its own.
_LIST_ROW_BYTES: Final = 24
_SMALLEST_NODE_BYTES: Final = 196


@dataclass(frozen=True)
class Built:
    index: IndexData
    curves: Curves

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in self.index.arrays.values())


@dataclass(frozen=True)
class _Option:
    kind: str
    parameters: Mapping[str, int]
    build_time: float
    query_time: float
    # It takes at least this much.
    row_bytes: float


def _options(rows: int, dim: int, batch: int, room: float) -> Iterator[_Option]:
    """`room` is the bytes that each row may take."""
    values, coded = rows * dim, min(dim, 384)
    scan = values * (0.0025 + 0.025 / min(batch, 16))
    yield _Option("flat", {}, 1.5 * values, 3000 + scan, dim)
    walking = 4000 * (1 + rows**0.5 / 200)
    if dim > _FEW_DIMS:
        yield _Option("qgraph", {}, rows * (25_000 + 30 * coded), walking, _SMALLEST_NODE_BYTES)
    listing, probing = rows * (2000 + 20 * dim), 6000 + rows**0.5 * (25 + 0.03 * dim)
    if dim <= _FEW_DIMS:
        yield _Option("ivf_flat", {}, listing, walking, dim)
    yield _Option("ivf_rabitq", {"bits": 4}, listing, probing, 5 * dim / 8)
    yield _Option("ivf_rabitq", {"bits": 1}, listing, 1.5 * probing, dim / 8)
    parts = -(-dim // 2)
    while parts:
        if parts / 2 + _LIST_ROW_BYTES <= room or parts == 1:
            slowing = 0.4 + 0.4 * dim / parts
            yield _Option(
                "ivf_pq", {"subquantizers": parts}, 1.2 * listing, slowing * probing, parts / 2
            )
        parts //= 2


def _seconds_to_search(snapshot: Snapshot, built: Built, recall: float) -> float:
    rung = rung_for(built.curves.of_stored_rows, recall, USUAL_K)
    if rung is None and built.index.kind != "flat":
        return math.inf
    live = snapshot.live_rows()
    search, seconds = searcher_for(snapshot, built.index).many, []
    for rows in np.random.default_rng(0).choice(live, (_TIMINGS, _TIMED_QUERIES)):
        queries = snapshot.vectors(checked=False).take(rows).astype(np.float32)
        start = time.perf_counter()
        search(queries, USUAL_K, rung.effort if rung else 0, Workers())
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def _surveyed(snapshot: Snapshot, graph: _Option, workers: Workers) -> tuple[_Option, bool]:
    """The graph with its settings, and whether its rows form crowds or islands."""
    from vstore.graphs.survey import is_hard_to_walk, survey  # These load LLVM.
    from vstore.kernels.rows import rows_for

    rows = rows_for(snapshot.vectors(checked=True))
    degree, thinning = survey(rows, snapshot.live_rows(), workers)
    graph = replace(graph, parameters={"degree": degree, "thinning": thinning})
    return graph, is_hard_to_walk(snapshot.live, degree, thinning)


def _is_beyond_doubt(built: Built, recall: float) -> bool:
    rung = rung_for(built.curves.of_stored_rows, recall, USUAL_K)
    most = _SUSPECT_WIDTH if built.index.kind == "qgraph" else _FEW_PROBES
    return rung is not None and rung.effort <= most


def choose(
    budget: Budget,
    limits: Mapping[str, int],
    recall: float,
    is_measurable: bool,
    build: Callable[[str, Mapping[str, Any]], Built],
    workers: Workers,
) -> Built:
    """Calls `build` with a kind and its parameters, more than once where the first disappoints."""
    snapshot = budget.snapshot
    rows, most_bytes = snapshot.live, limits.get("max_bytes", math.inf)
    queries = limits.get("expected_queries", _QUERIES_PER_ROW * rows)
    room = most_bytes / max(rows, 1)
    options = sorted(
        _options(rows, snapshot.manifest.dim, limits.get("batch", 1), room),
        key=lambda option: option.build_time + queries * option.query_time,
    )
    if recall == 1:
        options = [option for option in options if option.kind == "flat"]
    if not is_measurable:
        # Any other kind would be passed over for a scan, which `flat` makes several times as fast.
        options.sort(key=lambda option: option.kind != "flat")
    suited = [option for option in options if budget.suits(option.kind, option.parameters)]
    if not suited:
        budget.require("flat", {})
    roomy = [option for option in suited if option.row_bytes <= room]
    if may_race := len(roomy) > 1 and roomy[0].kind == "qgraph":
        graph, is_hard = _surveyed(snapshot, roomy.pop(0), workers)
        # Lists may well win on such rows, and take a tenth of the time to find out.
        roomy.insert(1 if is_hard else 0, graph)
    tried = (build(option.kind, option.parameters) for option in roomy)
    fitting = (built for built in tried if built.size <= most_bytes)
    best = next(fitting, None)
    if best is None:
        memory = f" and a memory of {budget.memory:,}" if len(suited) < len(options) else ""
        raise InvalidInputError(
            f"no index of {rows:,} rows for recall {recall:g} fits max_bytes={most_bytes:,}"
            f"{memory}; allow more, or search without an index"
        )
    if not may_race or _is_beyond_doubt(best, recall) or (rival := next(fitting, None)) is None:
        return best

    def weighed_seconds(built: Built) -> float:
        handicap = 1 if built.index.kind == "qgraph" else _CLEAR_WIN
        return handicap * _seconds_to_search(snapshot, built, recall)

    return min(best, rival, key=weighed_seconds)
