"""What `ivf_pq` and `ivf_rabitq` share: lists of residual codes around one origin."""

import numpy as np

from vstore.clustering.lloyd import Clustering
from vstore.codes.centres import coarse_of, middle
from vstore.codes.lists import Lists
from vstore.codes.product import Coding
from vstore.codes.residuals import encode_residuals, residuals_of
from vstore.codes.rounds import blocks_within
from vstore.indexes.coded_search import CodedLists, search
from vstore.indexes.data import IndexData
from vstore.indexes.inverted import list_method
from vstore.indexes.method import Method
from vstore.kernels.rows import DOT
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

# A list is anchored when its centre lies this many times its own radius from the origin.
_ANCHORED_BEYOND = 8


def encode_lists(
    state: Clustering, lists: Lists, coding: Coding, workers: Workers
) -> tuple[dict[str, Array], dict[str, float]]:
    """An index's arrays and facts."""
    rows, centres = state.points.rows, state.centroids
    origin = middle(centres)
    radii = np.sqrt(np.bincount(state.labels, state.distances) / state.sizes())
    anchored = np.linalg.norm(centres - origin, axis=1) > _ANCHORED_BEYOND * radii
    if rows.metric == DOT:
        origin[...], anchored[...] = 0, False
    anchored = (anchored & (radii > 0)).astype(np.uint8)
    space = {"centres": centres, "origin": origin, "anchored": anchored}
    arrays, spread = encode_residuals(rows, lists, space, coding, workers)
    return arrays, {"parts": coding.parts, "spread": spread}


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
