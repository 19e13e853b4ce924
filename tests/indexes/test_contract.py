"""What every index kind promises, under every metric, on the CPU and on a GPU."""

from dataclasses import dataclass

import numpy as np
import pytest

import vstore
from vstore.indexes.registry import KINDS

METRICS = ["euclidean", "cosine", "dot"]
APPROXIMATE = [kind for kind in KINDS if KINDS[kind].effort]

# The GPU walks every kind of graph with one kernel.
GPU_KINDS = ["flat", "ivf_flat", "ivf_pq", "cagra"]
PLACES = [(kind, "cpu") for kind in KINDS] + [(kind, "cuda") for kind in GPU_KINDS]
SMALL = {
    "ivf_flat": {"partitions": 6, "probes": 4},
    "ivf_pq": {"partitions": 6, "probes": 4},
    "cagra": {"degree": 12, "ef_search": 16},
}

every_kind = pytest.mark.parametrize(("kind", "place"), PLACES, indirect=["place"])
every_metric = pytest.mark.parametrize("metric", METRICS)


def clustered(rows, dim, seed=0):
    """Rows of uneven lengths around shared centres, with a decaying spectrum."""
    centres = np.random.default_rng(dim).standard_normal((40, dim))
    rng = np.random.default_rng(seed)
    points = centres[rng.integers(len(centres), size=rows)] + rng.standard_normal((rows, dim))
    lengths = rng.uniform(0.7, 1.4, (rows, 1))
    return (points * lengths / np.sqrt(np.arange(1, dim + 1))).astype(np.float32)


def true_distances(vectors, queries, metric):
    vectors, queries = vectors.astype(np.float64), queries.astype(np.float64)
    if metric == "euclidean":
        return np.stack([np.linalg.norm(vectors - query, axis=1) for query in queries])
    products = queries @ vectors.T
    if metric == "dot":
        return -products
    return 1 - products / np.outer(*(np.linalg.norm(x, axis=1) for x in (queries, vectors)))


def checked_recall(hits, truth, k):
    """Also checks that the hits are whole, distinct, in order and at their true distances."""
    k = min(k, np.isfinite(truth[0]).sum())
    assert hits.ids.shape == (len(truth), k)
    reached = np.take_along_axis(truth, hits.ids, axis=1)
    np.testing.assert_allclose(hits.distances, reached, rtol=1e-5, atol=1e-6)
    for ids, distances in zip(hits.ids.tolist(), hits.distances.tolist(), strict=True):
        pairs = list(zip(distances, ids, strict=True))
        assert pairs == sorted(set(pairs))
    farthest = np.sort(truth, axis=1)[:, k - 1 : k]
    return (reached <= farthest + 1e-6 * np.abs(farthest)).mean()


@dataclass
class Place:
    """Where a test runs. The simulator takes milliseconds for each query, so it gets less data."""

    device: str
    is_simulated: bool

    def rows(self, count):
        return min(count, 160) if self.is_simulated else count

    def dim(self, dim):
        return min(dim, 8 + dim % 11) if self.is_simulated else dim

    def data(self, rows, queries, dim):
        queries = min(queries, 2) if self.is_simulated else queries
        return clustered(self.rows(rows), self.dim(dim)), clustered(queries, self.dim(dim), seed=1)

    def ran(self, kind, plan):
        on_gpu = self.device == "cuda"
        named = "exact" if on_gpu and kind == "flat" else kind
        return plan.startswith(named) and (", on " in plan) == on_gpu


@pytest.fixture
def place(request):
    return Place(request.param, request.param == "cuda" and request.getfixturevalue("is_simulated"))


@pytest.fixture
def indexed(tmp_path, place):
    """Makes a store, builds an index and hands it back reopened."""
    opened = []

    def make(vectors, kind, metric="euclidean", dtype=None, threads=None, **parameters):
        path = tmp_path / str(len(opened))
        layout = {"dim": vectors.shape[1], "metric": metric, "dtype": dtype}
        builder = place.device
        if place.is_simulated:  # tests/gpu has its builds and its calibration.
            builder, parameters = "cpu", SMALL.get(kind, {})
        with vstore.open(path, threads=threads, device=builder, **layout) as store:
            store.add(np.arange(len(vectors)), vectors)
            store.build(kind, **parameters)
        opened.append(vstore.open(path, device=place.device))
        return opened[-1]

    yield make
    for store in opened:
        store.close()


def fixed_effort(kind):
    knob = KINDS[kind].effort
    return {knob: 4 if knob == "probes" else 32} if knob else {}


@every_kind
@every_metric
@pytest.mark.parametrize(("dim", "dtype"), [(5, "float32"), (70, "float16"), (301, "float32")])
def test_reaches_the_asked_recall_with_true_distances(indexed, place, kind, metric, dim, dtype):
    vectors, queries = place.data(5000, 200, dim)
    vectors = vectors.astype(dtype)
    store = indexed(vectors, kind, metric, dtype, recall=0.9)
    hits = store.search_many(queries, 10)
    assert place.ran(kind, hits[0].plan)
    recall = checked_recall(hits, true_distances(vectors, queries, metric), 10)
    assert recall >= (0.9 if kind in APPROXIMATE else 1)
    for query, batched in zip(queries[:5], hits, strict=False):
        assert store.search(query, 10).ids.tolist() == batched.ids.tolist()


@pytest.mark.parametrize(
    ("kind", "place"), [pair for pair in PLACES if pair[0] in APPROXIMATE], indirect=["place"]
)
@every_metric
def test_more_effort_finds_nearly_everything(indexed, place, kind, metric):
    vectors, queries = place.data(5000, 200, 70)
    store = indexed(vectors, kind, metric, **fixed_effort(kind))
    hits = store.search_many(queries, 10, effort=1000)
    assert place.ran(kind, hits[0].plan)
    assert checked_recall(hits, true_distances(vectors, queries, metric), 10) >= 0.995


@every_kind
@every_metric
@pytest.mark.parametrize("rows", [0, 1, 2, 65, 255])
def test_tiny_stores_build_and_return_every_row(indexed, place, kind, metric, rows):
    vectors, queries = place.data(rows, 3, 20)
    hits = indexed(vectors, kind, metric).search_many(queries, 300)
    assert hits.ids.shape == (len(queries), len(vectors))
    if rows:
        assert checked_recall(hits, true_distances(vectors, queries, metric), 300) == 1


@every_kind
@every_metric
def test_follows_deletions_and_later_writes(indexed, place, kind, metric):
    vectors, queries = place.data(3100, 20, 40)
    first = len(vectors) * 30 // 31
    store = indexed(vectors[:first], kind, metric)
    truth = true_distances(vectors, queries, metric)
    nearest = np.argsort(truth[0, :first])[: first // 3]
    store.delete(nearest)
    store.add(np.arange(first, len(vectors)), vectors[first:])
    truth[:, nearest] = np.inf
    for k in (10, 500):
        assert checked_recall(store.search_many(queries, k), truth, k) >= 0.9


@every_kind
@every_metric
def test_copies_of_a_row_come_in_write_order(indexed, place, kind, metric):
    vectors = place.data(2000, 0, 40)[0]
    k = len(vectors) // 40
    vectors[::4] = 3 * vectors[0]
    hits = indexed(vectors, kind, metric).search(vectors[0], k)
    assert hits.ids.tolist() == list(range(0, 4 * k, 4))


@every_kind
@every_metric
def test_rows_that_are_all_alike(indexed, place, kind, metric):
    vectors = np.ones((place.rows(700), place.dim(40)))
    hits = indexed(vectors, kind, metric).search(vectors[0], 5)
    assert hits.ids.tolist() == [0, 1, 2, 3, 4]


@every_kind
@pytest.mark.parametrize(
    ("metric", "dim"), [("euclidean", 12), ("euclidean", 200), ("cosine", 200)]
)
def test_a_row_far_from_all_others_finds_itself(indexed, place, kind, metric, dim):
    vectors, dim = place.data(6000, 0, dim)[0], place.dim(dim)
    far = np.arange(7, len(vectors), 50 if place.is_simulated else 500)
    directions = np.random.default_rng(2).standard_normal((len(far), dim))
    vectors[far] = directions * np.geomspace(3, 1e12, len(far))[:, None]
    hits = indexed(vectors, kind, metric).search_many(vectors[far], 1)
    assert hits.ids[:, 0].tolist() == far.tolist()


@every_kind
@pytest.mark.parametrize(("offset", "scale"), [(1e4, 1), (0, 1e12), (0, 1e-12)])
def test_recall_survives_an_offset_or_a_scale(indexed, place, kind, offset, scale):
    shapes = (each.shape for each in place.data(3000, 100, 70))
    vectors, queries = ((clustered(n, dim, n) + offset) * np.float32(scale) for n, dim in shapes)
    hits = indexed(vectors, kind).search_many(queries, 10)
    assert place.ran(kind, hits[0].plan)
    assert checked_recall(hits, true_distances(vectors, queries, "euclidean"), 10) >= 0.95


@every_kind
def test_a_seed_repeats_its_index_on_any_number_of_threads(indexed, place, kind):
    vectors, queries = place.data(9000, 300, 70)
    one, three = (indexed(vectors, kind, threads=n, **fixed_effort(kind)) for n in (1, 3))
    first, second = (store.search_many(queries, 10, effort=1).ids for store in (one, three))
    assert first.tolist() == second.tolist()
