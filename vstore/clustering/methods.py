"""The k-means classes that give up exact assignment for speed."""

from dataclasses import dataclass, replace
from typing import Any, Final

import numpy as np

from vstore.clustering.exact import assign_exactly
from vstore.clustering.hierarchy import SPLIT_ITERATIONS, split_hierarchically
from vstore.clustering.lloyd import Clustering, Rules, run
from vstore.clustering.model import KMeans, check_flag, check_int, check_share
from vstore.clustering.nearby import label_nearby
from vstore.clustering.points import Assigner, Points
from vstore.clustering.pruned import PrunedAssigner
from vstore.clustering.signs import sign_assigner
from vstore.clustering.walked import centroid_codes, walking_assigner
from vstore.errors import InvalidInputError
from vstore.graphs.shapes import dense_shape
from vstore.kernels.workers import Workers

# ADSampling's tolerance. Labels from a hierarchy are rough already, and can bear a tighter one.
_TOLERANCE, _HIERARCHICAL_TOLERANCE = 1.5, 1.1
_USUAL_FRACTION: Final = 0.3
# The usual sample has at least this many points for each centroid.
_POINTS_PER_CENTROID: Final = 128
_DEGREE_STEP, _MOST_DEGREE = 32, 4096


def _check_bits(value: Any, *allowed: int) -> None:
    if check_int("quantization_bits", value, 0) not in allowed:
        raise InvalidInputError(f"quantization_bits must be one of {allowed}; got {value!r}")


@dataclass(eq=False, kw_only=True)
class SuperKMeans(KMeans):
    """Multiplies the first dimensions of a random rotation, and prunes centroids on the others."""

    niter: int = 10
    hierarchical: bool = False
    refinements: int = 1
    quantization_bits: int = 8
    sampling_fraction: float | None = None

    def _check(self) -> None:
        super()._check()
        check_flag("hierarchical", self.hierarchical)
        check_int("refinements", self.refinements, 0)
        _check_bits(self.quantization_bits, 0, 8)
        if self.sampling_fraction is not None:
            check_share("sampling_fraction", self.sampling_fraction)
            if not self.sampling_fraction:
                raise InvalidInputError("sampling_fraction must be above 0; got 0")

    def _sample_size(self, count: int) -> int:
        if self.sampling_fraction is not None:
            return max(round(self.sampling_fraction * count), self.k)
        return max(round(_USUAL_FRACTION * count), _POINTS_PER_CENTROID * self.k)

    def _assigner(self, points: Points, rng: np.random.Generator, workers: Workers) -> Assigner:
        tolerance = _HIERARCHICAL_TOLERANCE if self.hierarchical else _TOLERANCE
        return PrunedAssigner(self.d, tolerance, bool(self.quantization_bits), rng)

    def _fit(
        self, points: Points, rng: np.random.Generator, workers: Workers
    ) -> tuple[Clustering, Assigner]:
        sample = points.at(points.draw(self._sample_size(len(points)), rng))
        if not self.hierarchical:
            return super()._fit(sample, rng, workers)
        rules = Rules(assign_exactly, self.spherical, True, self.early_stop_threshold)
        iterations = min(self.niter, SPLIT_ITERATIONS)
        state = split_hierarchically(sample, self.k, rules, iterations, rng, workers)
        for stats in state.history:
            self._describe(stats)
        assigner = self._assigner(sample, rng, workers)
        return run(state, self._rules(assigner), self.refinements, rng, workers), assigner

    def _label(
        self, state: Clustering, assigner: Assigner, rng: np.random.Generator, workers: Workers
    ) -> None:
        if self.hierarchical:
            label_nearby(state, assigner, rng, workers)
        else:
            super()._label(state, assigner, rng, workers)


@dataclass(eq=False, kw_only=True)
class RaBitQKMeans(KMeans):
    """Codes the points once at one bit a dimension, and lets each centroid scan the codes."""

    def _assigner(self, points: Points, rng: np.random.Generator, workers: Workers) -> Assigner:
        return sign_assigner(points, rng, workers)


@dataclass(eq=False, kw_only=True)
class QGKMeans(KMeans):
    """Builds a `qgraph` of the centroids in each iteration, and walks it from each last label."""

    quantization_bits: int = 0
    graph_degree: int = 32
    ef_build: int = 240
    ef_search: int = 16
    graph_build_iterations: int = 1

    def _check(self) -> None:
        super()._check()
        _check_bits(self.quantization_bits, 0, 4, 8)
        if check_int("graph_degree", self.graph_degree, _DEGREE_STEP, _MOST_DEGREE) % _DEGREE_STEP:
            raise InvalidInputError(
                f"graph_degree must be a multiple of {_DEGREE_STEP}; got {self.graph_degree}"
            )
        for name in ("ef_build", "ef_search", "graph_build_iterations"):
            check_int(name, getattr(self, name), 1)

    def _assigner(self, points: Points, rng: np.random.Generator, workers: Workers) -> Assigner:
        if self.k <= self.graph_degree:
            return assign_exactly
        shape = dense_shape(int(self.graph_degree), int(self.seed))
        candidates = int(min(max(self.ef_build, self.graph_degree), self.k))
        shape = replace(
            shape, base=shape.base._replace(width=candidates), passes=self.graph_build_iterations
        )
        plan = centroid_codes(points, self.k, int(self.quantization_bits), rng, workers)
        return walking_assigner(plan, shape, int(min(self.ef_search, self.k)), workers)
