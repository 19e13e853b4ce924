"""Inverted lists on a device: the choice of lists, and `ivf_flat`'s scan of the rows' codes."""

import numpy as np

from vstore.codes.lists import BLOCK, Lists
from vstore.gpu import rescoring
from vstore.gpu.codes import Codes, Weights, offer_rows
from vstore.gpu.device import Device, Held, upload
from vstore.gpu.exact import Fixed
from vstore.gpu.language import Ints, Longs, cu, int64, kernel
from vstore.gpu.pool import Allowed, end_round, open_pool, pool_bytes, row_of, write_keys
from vstore.gpu.rescoring import Batch, splits_for, usual_size
from vstore.gpu.space import Space
from vstore.indexes.data import IndexData
from vstore.kernels.rows import rows_for, working_matrix
from vstore.kernels.topk import NO_KEY
from vstore.metrics import Metric
from vstore.vectors import Array, Vectors


class Partition:
    """What every kind of lists has: centres, and the rows around each."""

    def __init__(self, device: Device, index: IndexData, metric: Metric) -> None:
        lists = Lists(index.arrays["labels"], index.arrays["starts"]).checked()
        self.labels = upload(device, lists.labels)
        self.starts = upload(device, lists.starts)
        self.count = len(lists.starts) - 1
        self._device, self._metric = device, metric
        centres = index.arrays["centres"]
        self._centres = Fixed(device, centres, "dot" if metric == "dot" else "euclidean")

    def working(self, queries: Array) -> Array:
        rows = rows_for(Vectors.of(queries, self._metric))
        return working_matrix(rows, np.arange(len(queries)))

    def probed(self, working: Array, probes: int) -> Held:
        """The keys of each query's nearest centres, shaped (queries, probes)."""
        return upload(self._device, self._centres.nearest(working, probes))


@kernel
def scan_lists(
    codes: Codes,
    queries: Codes,
    weights: Weights,
    allowed: Allowed,
    labels: Ints,
    starts: Longs,
    probed: Longs,
    probes: int,
    size: int,
    kept: Longs,
) -> None:
    pool, limit = open_pool(size), int64(NO_KEY)
    for i in range(cu.split(), probes, cu.splits()):
        number = row_of(probed[cu.block() * probes + i])
        start, stop = starts[number] * BLOCK, starts[number + 1] * BLOCK
        limit = offer_rows(pool, limit, codes, queries, weights, allowed, labels, start, stop)
    end_round(pool, limit, True)
    write_keys(pool, kept)


class FlatLists:
    def __init__(self, space: Space, vectors: Vectors, index: IndexData) -> None:
        self._space, self._lists = space, Partition(space.device, index, vectors.metric)

    def search(
        self, vectors: Vectors, allowed: Allowed, queries: Array, k: int, probes: int
    ) -> tuple[Array, Array]:
        space, lists = self._space, self._lists
        codes = space.require_codes(vectors, "ivf_flat")

        def shortlister(batch: Batch, size: int) -> Held:
            probed = lists.probed(lists.working(batch.host), probes)
            grid = len(probed), splits_for(len(probed), size, probes)
            kept = space.device.empty((*grid, size), np.int64)
            scanned = codes, batch.codes, space.weights, allowed, lists.labels, lists.starts
            space.device.launch(
                scan_lists, grid, pool_bytes(size), *scanned, probed, probes, size, kept
            )
            return kept

        size = usual_size(k)
        return rescoring.search(
            space, vectors, queries, k, shortlister, size, query_bytes=8 * probes
        )
