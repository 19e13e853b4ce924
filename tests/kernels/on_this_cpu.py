"""Checks the primitives and some whole indexes against NumPy, on the CPU that numba is told of."""

import sys
import tempfile

import numpy as np
from primitives import run

import vstore
from vstore.kernels.cpu import FAMILY
from vstore.kernels.instructions import CODE_OFFSET, DOT_EXCESS

family, *kinds = sys.argv[1:]
assert family in (FAMILY, "any")
rng = np.random.default_rng(0)
extremes = [
    (np.full(64, c, np.uint8), np.full(64, q, np.int8)) for c in (1, 255) for q in (-127, 127)
]
drawn = [
    (rng.integers(1, 256, 64, np.uint8), rng.integers(-127, 128, 64, np.int8)) for _ in range(50)
]
for codes, query in extremes + drawn:
    sums, entries, floats = np.empty(68, np.int32), np.empty(64, np.uint8), np.empty(16, np.float32)
    run(codes, query, sums, entries, floats)
    levels = codes.astype(int)
    assert (sums[:16] == ((levels - CODE_OFFSET + DOT_EXCESS) * query).reshape(16, 4).sum(1)).all()
    assert (sums[16:32] == ((levels & 127) * query).reshape(16, 4).sum(1)).all()
    assert (sums[32:48] == codes.view(np.int32)[query.view(np.int32) & 15]).all()
    assert (
        sums[48:64] == ((levels & 15) * query + (levels >> 4) * 127).reshape(16, 4).sum(1)
    ).all()
    assert (sums[64:] == (sums[:64].reshape(4, 16) >> [[0], [0], [8], [0]]).sum(1)).all()
    assert (entries == codes[codes & 15]).all()
    assert (
        floats.tolist() == (codes.view(np.int16)[:11] & -0x401).view(np.float16).tolist() + [0] * 5
    )

points = rng.standard_normal((5100, 12)) @ rng.standard_normal((12, 150))
vectors, queries = np.split(points.astype(np.float16).astype(np.float64), [5000])
distances = np.stack([np.linalg.norm(vectors - query, axis=1) for query in queries])
with (
    tempfile.TemporaryDirectory() as folder,
    vstore.open(folder, dim=150, dtype="float16") as store,
):
    store.add(range(len(vectors)), vectors)
    for kind in kinds:
        store.build(kind)
        hits = store.search_many(queries)
        assert hits.plan.startswith(kind), hits.plan
        reached = np.take_along_axis(distances, hits.ids, axis=1)
        np.testing.assert_allclose(hits.distances, reached, rtol=1e-6)
        recall = (reached <= np.sort(distances)[:, 9:10]).mean()
        assert recall >= (1 if kind == "flat" else 0.93), (kind, recall)
