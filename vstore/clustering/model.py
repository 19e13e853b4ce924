"""What every k-means class shares: its settings, `train`, `assign` and the results."""

import enum
import sys
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral, Real
from typing import Any, Final

import numpy as np

from vstore.clustering.exact import assign_exactly
from vstore.clustering.intake import take_points
from vstore.clustering.lloyd import Clustering, IterationStats, Rules, label, run
from vstore.clustering.points import Assigner, Points
from vstore.errors import InvalidInputError
from vstore.kernels.scratch import aligned_zeros
from vstore.kernels.workers import Progress, Workers, available_cores
from vstore.metrics import MAX_DIM
from vstore.progress import ProgressOption, check_progress
from vstore.vectors import Array

MAX_COUNT: Final = 2**31 - 1


class FinalAssignmentMode(enum.StrEnum):
    """How the returned labels are found: by the class's own method, or exactly."""

    Approximate = "approximate"
    Exact = "exact"
    SymphonyQG = "approximate"


def check_int(name: str, value: Any, low: int, high: int = MAX_COUNT) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or not low <= int(value) <= high:
        raise InvalidInputError(f"{name} must be an int from {low} to {high}; got {value!r}")
    return int(value)


def check_share(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InvalidInputError(f"{name} must be a number from 0 to 1; got {value!r}")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, Integral | np.bool_) or value not in (0, 1):
        raise InvalidInputError(f"{name} must be True or False; got {value!r}")


@dataclass(frozen=True, eq=False)
class _Results:
    centroids: Array | None = None
    assignments: Array | None = None
    distances: Array | None = None
    final_obj: float | None = None
    obj: Array | None = None
    iteration_stats: list[IterationStats] | None = None


def _result(name: str, meaning: str) -> Any:
    return property(lambda model: getattr(model._results, name), doc=meaning)


@dataclass(eq=False)
class KMeans:
    """Lloyd's k-means on `d` dimensions with `k` centroids. Every assignment is exact.

    The results are None until a fit succeeds, and a failed fit leaves them as they were.
    """

    d: int
    k: int
    _: KW_ONLY
    niter: int = 25
    early_stop_threshold: float = 0.0
    num_threads: int = 0
    spherical: bool = False
    seed: int = 42
    min_points_per_centroid: int = 39
    verbose: bool = False
    final_assignment: FinalAssignmentMode | str = FinalAssignmentMode.Approximate
    _results: _Results = field(default=_Results(), init=False, repr=False)

    centroids = _result("centroids", "float32, shaped (k, d).")
    assignments = _result("assignments", "Each training row's centroid, as int32.")
    distances = _result("distances", "To that centroid: squared, or 1 - <x, c> if spherical.")
    final_obj = _result("final_obj", "The sum of the distances.")
    obj = _result("obj", "The objective before each update of the centroids.")
    iteration_stats = _result("iteration_stats", "An `IterationStats` for each iteration.")

    def __post_init__(self) -> None:
        self._check()

    def train(self, x: Any, progress: ProgressOption = None) -> float:
        """Fits rows shaped (n, d), which may be a memory map. Returns the last of `obj`."""
        self._check()
        points, shortfalls = take_points(x, self.d, self.spherical, self.k)
        if len(points) < self.k * self.min_points_per_centroid:
            self._say(
                f"warning: {len(points)} rows are fewer than "
                f"{self.min_points_per_centroid} for each of {self.k} centroids"
            )
        workers = self._workers(check_progress(progress))
        rng = np.random.default_rng(self.seed)
        state, assigner = self._fit(points, rng, workers)
        history, trained = state.history, state.points.numbers
        if len(trained) < len(points):
            state = state.widened(points, trained)
        if self.final_assignment == FinalAssignmentMode.Exact:
            label(state, assign_exactly, workers, "assigning")
        else:
            self._label(state, assigner, rng, workers)

        distances = state.distances
        if self.spherical:
            distances = distances / 2 + shortfalls
            shortfall = float(shortfalls[trained].sum(dtype=np.float64))
            history = [replace(stats, obj=stats.obj / 2 + shortfall) for stats in history]
        self._results = _Results(
            state.centroids[:, : self.d].copy(),
            state.labels,
            distances,
            float(distances.sum(dtype=np.float64)),
            np.array([stats.obj for stats in history]),
            history,
        )
        self._say(f"final objective {self.final_obj:.6g}")
        return history[-1].obj

    def assign(self, x: Any) -> Array:
        """The exact nearest centroid of each row, as int32. A tie goes to the lowest."""
        if self.centroids is None:
            raise InvalidInputError("assign needs centroids; call train first")
        k, dim = self.centroids.shape
        points, _ = take_points(x, dim, self.spherical, 0)
        centroids = aligned_zeros((k, points.rows.padded_dim), np.float32)
        centroids[:, :dim] = self.centroids
        state = Clustering.at(points, centroids)
        label(state, assign_exactly, self._workers(None))
        return state.labels

    def _check(self) -> None:
        self.d, self.k = check_int("d", self.d, 1, MAX_DIM), check_int("k", self.k, 1)
        check_int("niter", self.niter, 1)
        check_int("num_threads", self.num_threads, 0)
        check_int("seed", self.seed, 0, 2**64 - 1)
        check_int("min_points_per_centroid", self.min_points_per_centroid, 0)
        check_share("early_stop_threshold", self.early_stop_threshold)
        check_flag("spherical", self.spherical)
        check_flag("verbose", self.verbose)
        modes = {name.lower(): mode for name, mode in FinalAssignmentMode.__members__.items()}
        if (mode := modes.get(str(self.final_assignment).lower())) is None:
            raise InvalidInputError(
                f"final_assignment must be approximate or exact; got {self.final_assignment!r}"
            )
        self.final_assignment = mode

    def _assigner(self, points: Points, rng: np.random.Generator, workers: Workers) -> Assigner:
        return assign_exactly

    def _fit(
        self, points: Points, rng: np.random.Generator, workers: Workers
    ) -> tuple[Clustering, Assigner]:
        """The trained state, over all the points or a sample, and the assigner of final labels."""
        state = Clustering.at_random(points, self.k, rng)
        assigner = self._assigner(points, rng, workers)
        return run(state, self._rules(assigner), self.niter, rng, workers), assigner

    def _label(
        self, state: Clustering, assigner: Assigner, rng: np.random.Generator, workers: Workers
    ) -> None:
        label(state, assigner, workers, "assigning")

    def _rules(self, assigner: Assigner) -> Rules:
        return Rules(assigner, self.spherical, False, self.early_stop_threshold, self._describe)

    def _workers(self, progress: Progress | None) -> Workers:
        cores = available_cores()
        return Workers(min(int(self.num_threads) or cores, cores), progress)

    def _describe(self, stats: IterationStats) -> None:
        objective = stats.obj / 2 if self.spherical else stats.obj
        self._say(
            f"iteration {stats.iteration}: objective {objective:.6g}, "
            f"shift {stats.shift:.3g}, {stats.nsplit} reseeded"
        )

    def _say(self, message: str) -> None:
        if self.verbose:
            print(f"{type(self).__name__}: {message}", file=sys.stderr)
