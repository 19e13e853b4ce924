"""The calls that build a store's indexes, look after them and measure them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vstore.api import options
from vstore.api.reading import Where, check_route
from vstore.engine.engine import Engine
from vstore.engine.planner import DEFAULT_INDEX
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.kernels.workers import Workers
from vstore.matrices import as_matrix, checked_blocks
from vstore.metrics import Metric
from vstore.progress import ProgressOption, check_progress
from vstore.records import Evaluation, IndexInfo
from vstore.storage.manifest import UpkeepMode
from vstore.tuning import building, care, evaluation
from vstore.tuning.freshness import Due, due_on_demand
from vstore.tuning.request import Request, check_request
from vstore.tuning.upkeep import Upkeep
from vstore.vectors import Array


class Indexer:
    dim: int
    metric: Metric
    _current: Callable[[], Snapshot]
    _engine: Engine
    _threads: int
    _upkeep: Upkeep

    def build(
        self,
        index: str = "auto",
        *,
        name: str = DEFAULT_INDEX,
        recall: float | None = None,
        queries: ArrayLike | None = None,
        upkeep: UpkeepMode = "auto",
        memory: int | None = None,
        progress: ProgressOption = None,
        **parameters: Any,
    ) -> IndexInfo:
        """Builds an index and replaces the one of that name, while searches and writes go on.

        Its default effort is measured to reach `recall` (0.95 unless given), on `queries` if
        there are any. Passing `probes` or `ef_search` fixes the effort instead. The index then
        follows the writes in the background, or with `upkeep="manual"` at each `maintain`.
        `memory` is the budget in bytes of this build and of its upkeep: by default, half of what
        the process may still use. `progress` is called with (phase, done, total).
        """
        self._engine.require_writable()
        recall, sample = options.check_recall(recall), self._check_sample(queries)
        request = check_request(index, self.dim, parameters, recall, sample, upkeep, memory)
        return self._build(name, request, progress)

    def rebuild(self, name: str = DEFAULT_INDEX, *, progress: ProgressOption = None) -> IndexInfo:
        """Builds an index again on today's rows, with the settings that `build` was given."""
        return self._build(name, None, progress)

    def drop_index(self, name: str = DEFAULT_INDEX) -> None:
        """Removes an index and its file. The rows stay."""
        building.drop(self._engine, options.check_index_name(name))

    def maintain(self, *, progress: ProgressOption = None) -> None:
        """Brings every index up to date, and compacts if that is due. Waits for other upkeep."""
        self._care(due_on_demand, progress)

    def compact(self, *, progress: ProgressOption = None) -> None:
        """Gives back the space of deleted and replaced rows, while searches and writes go on."""
        self._care(care.any_garbage, progress)

    def evaluate(
        self,
        queries: ArrayLike | None = None,
        k: int = 10,
        *,
        where: Where = None,
        recall: float | None = None,
        effort: int | None = None,
        using: str = DEFAULT_INDEX,
    ) -> Evaluation:
        """Measures `search` against exact search, on `queries` or else on some stored rows."""
        snapshot = self._current()
        sample, k = self._check_sample(queries), options.check_count(k, "k")
        route = check_route(snapshot, using, k, None, recall, effort)
        compiled = options.check_filter(where)
        return evaluation.evaluate(snapshot, route, compiled, sample, k, Workers(self._threads))

    def _build(self, name: str, request: Request | None, progress: object) -> IndexInfo:
        name, workers = options.check_index_name(name), self._workers(progress)
        with self._upkeep.maintaining(workers):
            return building.build(self._engine, name, request, workers)

    def _care(self, find_due: Callable[[Snapshot], Due], progress: object) -> None:
        workers = self._workers(progress)
        with self._upkeep.maintaining(workers, timeout=math.inf):
            self._engine.sweep()
            care.do_round(self._engine, find_due, workers)

    def _workers(self, progress: object) -> Workers:
        residence = self._engine.residence
        return Workers(self._threads, check_progress(progress), residence and residence.build_steps)

    def _check_sample(self, queries: ArrayLike | None) -> Array | None:
        if queries is None:
            return None
        matrix = as_matrix(queries, self.dim, "queries")
        if not len(matrix):
            raise InvalidInputError("queries must hold at least one vector; got none")
        return np.concatenate(list(checked_blocks(matrix, "float32", self.metric, "queries")))
