import numpy as np
import pytest

import vstore


class Rows:
    """A store on the GPU, beside the rows that it should hold."""

    def __init__(self, path, vectors, metric, dtype, kind, parameters):
        self.vectors, self.metric = vectors.astype(dtype), metric
        self.live = np.ones(len(vectors), bool)
        with vstore.open(path, dim=vectors.shape[1], metric=metric, dtype=dtype) as store:
            store.add(range(len(vectors)), vectors, [{"n": n} for n in range(len(vectors))])
            if kind:
                store.build(kind, upkeep="manual", **parameters)
        self.store = vstore.open(path, device="cuda")

    def add(self, vectors, store=None):
        ids = range(len(self.vectors), len(self.vectors) + len(vectors))
        (store or self.store).add(ids, vectors, [{"n": n} for n in ids])
        self.vectors = np.concatenate([self.vectors, vectors.astype(self.vectors.dtype)])
        self.live = np.append(self.live, np.ones(len(vectors), bool))

    def delete(self, ids):
        self.store.delete(ids)
        self.live[ids] = False

    def distances(self, queries):
        rows, queries = self.vectors.astype(np.float64), queries.astype(np.float64)
        if self.metric == "euclidean":
            return np.linalg.norm(rows - queries[:, None], axis=2).astype(np.float32)
        products = queries @ rows.T
        if self.metric == "dot":
            return -products.astype(np.float32)
        lengths = np.outer(np.linalg.norm(queries, axis=1), np.linalg.norm(rows, axis=1))
        return (1 - products / lengths).astype(np.float32)

    def check(self, queries, k, among=True, **options):
        """Asserts that a search is exact, and returns its plan."""
        hits, allowed = self.store.search_many(queries, k, **options), self.live & among
        truth = np.where(allowed, self.distances(queries), np.inf)
        ids = np.argsort(truth, axis=1, kind="stable")[:, : min(k, allowed.sum())]
        assert hits.ids.tolist() == ids.tolist()
        np.testing.assert_allclose(hits.distances, np.take_along_axis(truth, ids, 1), rtol=2e-7)
        return hits[0].plan


@pytest.fixture
def normal():
    rng = np.random.default_rng(0)
    return lambda count, dim=6: rng.standard_normal((count, dim), np.float32)


@pytest.fixture
def stored(tmp_path, is_simulated):
    made = []

    def make(vectors, kind=None, metric="euclidean", dtype="float32", **parameters):
        made.append(Rows(tmp_path / str(len(made)), vectors, metric, dtype, kind, parameters))
        return made[-1]

    yield make
    for rows in made:
        rows.store.close()


@pytest.fixture
def device(is_simulated):
    from vstore.gpu.device import open_device

    return open_device(0)


@pytest.fixture
def room(device, monkeypatch):
    """Leaves the GPU only so many bytes for resident arrays, and a small workspace."""

    def leave(size, workspace=2048):
        from vstore.gpu.space import Space

        monkeypatch.setattr(device, "workspace", workspace)
        left = [size]

        def fits(space, row_bytes):
            if fitting := space.capacity * row_bytes <= left[0]:
                left[0] -= space.capacity * row_bytes
            return fitting

        monkeypatch.setattr(Space, "_fits", fits)

    return leave
