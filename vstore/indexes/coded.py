"""What `ivf_pq` and `ivf_rabitq` share: lists of residual codes around one origin."""

from collections.abc import Callable, Mapping
from typing import Final

import numpy as np

from vstore.clustering.lloyd import Clustering
from vstore.clustering.points import Points
from vstore.clustering.training import usual_sample
from vstore.codes.centres import coarse_of, middle
from vstore.codes.lists import Lists
from vstore.codes.product import Coding
from vstore.codes.residuals import encode_residuals, residuals_of, spread_of
from vstore.codes.rounds import blocks_within
from vstore.indexes.coded_search import CodedLists, search
from vstore.indexes.data import IndexData
from vstore.indexes.inverted import Shape, cluster, index_data, list_method, list_parameters
from vstore.indexes.method import Method
from vstore.indexes.streaming import encode_in_parts
from vstore.kernels.rows import DOT, rows_for
from vstore.kernels.workers import Workers
from vstore.storage.spool import Room
from vstore.vectors import Array, Vectors

_SHAPE: Final = Shape(per_root=3, least_rows=192)
# A list is anchored when its centre lies this many times its own radius from the origin.
_ANCHORED_BEYOND: Final = 8
# Beside its vector and its code, a row takes about this much while it is clustered and sorted.
_ROW_BYTES: Final = 96
# A tight budget first thins the sample to this many rows a list, and then makes fewer lists,
_FEWEST_PER_LIST: Final = 16
# down to one in this many.
_MOST_THINNING: Final = 4
_GATHERED_BYTES: Final = 1 << 22

# Makes the coding for some clustered rows.
Coder = Callable[[Clustering, np.random.Generator], Coding]


def _row_memory(dim: int) -> int:
    """A part's vectors count too: they are read out of order, so they must stay in the cache."""
    return 5 * dim + _ROW_BYTES


def _list_memory(dim: int) -> int:
    """A sample takes half of the budget at most."""
    return 2 * _FEWEST_PER_LIST * _row_memory(dim)


def least_memory(count: int, dim: int, given: Mapping[str, int]) -> int:
    lists = list_parameters(count, _SHAPE, given)["partitions"]
    fewest = lists if "partitions" in given else -(-lists // _MOST_THINNING)
    return min(fewest * _list_memory(dim), count * _row_memory(dim))


def coded_parameters(count: int, dim: int, given: Mapping[str, int], room: Room) -> dict[str, int]:
    parameters, most = list_parameters(count, _SHAPE, given), room.memory // _list_memory(dim)
    if parameters["partitions"] <= most or count * _row_memory(dim) <= room.memory:
        return parameters
    return list_parameters(count, _SHAPE, {"partitions": most, **given})


def _space_of(state: Clustering) -> dict[str, Array]:
    centres = state.centroids
    origin = middle(centres)
    radii = np.sqrt(np.bincount(state.labels, state.distances) / state.sizes())
    anchored = np.linalg.norm(centres - origin, axis=1) > _ANCHORED_BEYOND * radii
    if state.points.rows.metric == DOT:
        origin[...], anchored[...] = 0, False
    anchored = (anchored & (radii > 0)).astype(np.uint8)
    return {"centres": centres, "origin": origin, "anchored": anchored}


def _gathered(vectors: Vectors, rows: Array, workers: Workers) -> Points:
    """Training passes over its sample many times, which would take a whole page for each row."""
    sample = np.empty((len(rows), vectors.dim), vectors.filed.dtype)

    def gather(start: int, stop: int) -> None:
        sample[start:stop] = vectors.take(rows[start:stop])

    workers.run(gather, len(rows), 1 + _GATHERED_BYTES // sample[0].nbytes, "sampling")
    return Points(rows_for(Vectors.of(sample, vectors.metric)), np.arange(len(rows)))


def build_coded(
    kind: str,
    vectors: Vectors,
    rows: Array,
    parameters: Mapping[str, int],
    coder: Coder,
    workers: Workers,
    room: Room,
) -> IndexData:
    if not len(rows):
        return index_data(kind, parameters, {}, {}, vectors, 0)
    points = Points(rows_for(vectors), np.ascontiguousarray(rows, np.int64))
    part_rows = room.memory // _row_memory(vectors.dim)
    list_rng, rng = (np.random.default_rng(parameters["seed"]) for _ in range(2))
    if len(rows) <= part_rows:
        state = cluster(points, parameters, list_rng, workers)
        coding, lists = coder(state, rng), Lists.of(rows, state.labels, len(state.centroids))
        arrays, errors = encode_residuals(points.rows, lists, _space_of(state), coding, workers)
    else:
        size = min(usual_sample(parameters["partitions"]), part_rows // 2)
        drawn = rows[points.draw(size, list_rng)]
        state = cluster(_gathered(vectors, drawn, workers), parameters, list_rng, workers)
        coding, space = coder(state, rng), _space_of(state)
        del state  # It holds the sample.
        arrays, errors = encode_in_parts(points, part_rows, space, coding, workers, room)
    facts = {"parts": coding.parts, "spread": spread_of(errors, coding)}
    return index_data(kind, parameters, facts, arrays, vectors, len(rows))


def method(index: IndexData, vectors: Vectors) -> Method:
    coded = residuals_of(index.arrays, index.facts["parts"])
    lists = CodedLists(
        coarse_of(index.arrays),
        coded,
        index.facts["spread"],
        index.parameters.get("rerank", 0),
        blocks_within(coded.starts),
        index.covered,
    )
    row_bytes = vectors.dim * vectors.filed.itemsize
    return list_method(index, search, lists, min((coded.product.depth + 8) / row_bytes, 1) / 2)
