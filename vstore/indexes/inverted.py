"""What the inverted-list indexes share: their partition, and how effort maps to lists."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from vstore.clustering.lloyd import Clustering
from vstore.clustering.points import Points
from vstore.clustering.training import partition, usual_iterations
from vstore.codes.centres import coarse_arrays
from vstore.codes.lists import Lists
from vstore.codes.nearest import SCREEN_COST
from vstore.indexes.data import IndexData
from vstore.indexes.method import Method
from vstore.kernels.compiler import Kernel
from vstore.kernels.rows import rows_for
from vstore.kernels.scratch import take_aligned
from vstore.kernels.structs import pin
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

_SCANNED = (
    "codes",
    "factors",
    "finer",
    "tails",
    "axes",
    "codebook",
    "coarse_codes",
    "coarse_factors",
)
# Each row is compared with every centre, which past this many rows is most of a build. So from
# there on the lists grow by a lower power of the rows than their root.
_MANY_ROWS = 1_000_000
_LATER_GROWTH = 0.4


@dataclass(frozen=True)
class Shape:
    """A kind's fastest number of lists: `per_root` times sqrt(rows), of `least_rows` or more."""

    per_root: float
    least_rows: int


def usual_probes(partitions: int) -> int:
    return math.ceil(math.sqrt(partitions) / 2)


def list_parameters(count: int, shape: Shape, given: Mapping[str, int]) -> dict[str, int]:
    """`partitions`, `probes`, `iterations` and `seed`, as given or as fitted to `count` rows."""
    root = math.sqrt(min(count, _MANY_ROWS)) * max(count / _MANY_ROWS, 1) ** _LATER_GROWTH
    fastest = min(round(shape.per_root * root), count // shape.least_rows)
    partitions = max(min(given.get("partitions", fastest), count), 1)
    return {
        "partitions": partitions,
        "probes": min(given.get("probes", usual_probes(partitions)), partitions),
        "iterations": given.get("iterations", usual_iterations(partitions)),
        "seed": given.get("seed", 0),
    }


def cluster(
    points: Points, parameters: Mapping[str, int], rng: np.random.Generator, workers: Workers
) -> Clustering:
    """A centroid that ends with no rows is dropped, so no probe is wasted."""
    state = partition(points, parameters["partitions"], parameters["iterations"], rng, workers)
    used = state.sizes() > 0
    state.centroids = take_aligned(state.centroids, np.flatnonzero(used))
    state.labels = (np.cumsum(used, dtype=np.int32) - 1)[state.labels]
    return state


def make_lists(
    vectors: Vectors, rows: Array, parameters: Mapping[str, int], workers: Workers
) -> tuple[Clustering, Lists]:
    points = Points(rows_for(vectors), np.ascontiguousarray(rows, np.int64))
    state = cluster(points, parameters, np.random.default_rng(parameters["seed"]), workers)
    return state, Lists.of(rows, state.labels, len(state.centroids))


def index_data(
    kind: str,
    parameters: Mapping[str, int],
    facts: Mapping[str, Any],
    arrays: Mapping[str, Array],
    vectors: Vectors,
    count: int,
) -> IndexData:
    """Adds the centres' screen to a kind's own arrays, of which an empty index has none."""
    if arrays:
        arrays = {**arrays, **coarse_arrays(rows_for(vectors), arrays["centres"])}
    scanned = sum(arrays[name].nbytes for name in _SCANNED if name in arrays)
    return IndexData(kind, parameters, facts, arrays, count, len(vectors), scanned)


def list_method(
    index: IndexData, search: Kernel, state: tuple[Any, ...], row_cost: float
) -> Method:
    count = len(index.arrays["centres"])
    mean_rows = index.rows / count
    return Method(
        index.kind,
        search,
        pin(state),
        knob="probes",
        default_effort=index.parameters["probes"],
        most_effort=count,
        least_effort=lambda k: math.ceil(k / mean_rows),
        fixed_cost=count * SCREEN_COST,
        effort_cost=1 + mean_rows * row_cost,
    )
