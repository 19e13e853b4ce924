"""What every k-means class promises of its results."""

import numpy as np
import pytest

from vstore.clustering import FinalAssignmentMode, KMeans, QGKMeans, SuperKMeans, nearby
from vstore.clustering.hierarchy import _shares

# Wide enough, with enough centroids, for every method to use its own assignment.
LARGE = (2000, 520, 260)


@pytest.mark.parametrize(("rows", "dim", "k"), [(500, 1, 7), (900, 67, 40), (70, 5, 70), (9, 3, 1)])
def test_distances_are_exact_for_the_returned_labels(make, blobs, squares, rows, dim, k):
    x, model = blobs(rows, dim), make(dim, k)
    before = x.copy()
    last = model.train(x)

    assert np.array_equal(x, before)
    assert (model.centroids.shape, model.centroids.dtype) == ((k, dim), np.float32)
    expected = squares(x, model.centroids)[np.arange(rows), model.assignments]
    np.testing.assert_allclose(model.distances, expected, rtol=1e-6)
    assert model.final_obj == pytest.approx(expected.sum())
    assert last == model.obj[-1]
    assert [stats.obj for stats in model.iteration_stats] == list(model.obj)
    assert [stats.iteration - 1 for stats in model.iteration_stats] == list(range(len(model.obj)))


def test_each_method_is_nearly_as_good_as_exact_lloyd(make, blobs):
    rows, dim, k = LARGE
    x, model, exact = blobs(rows, dim, centres=100), make(dim, k), KMeans(dim, k, niter=6)
    model.train(x)
    exact.train(x)
    assert model.final_obj < 1.15 * exact.final_obj
    wide, centroids = x.astype(np.float64), model.centroids.astype(np.float64)
    products = np.square(centroids).sum(axis=1) - 2 * wide @ centroids.T
    assert model.final_obj < 1.005 * (products.min(axis=1).sum() + np.square(wide).sum())


@pytest.mark.parametrize("offset", [0, 1e4])
def test_exact_final_assignment_gives_ties_to_the_lowest(make, squares, offset):
    x = (np.random.default_rng(0).integers(3, size=(600, 70)) + offset).astype(np.float32)
    x[300:] = x[:300]
    model = make(70, 400, final_assignment="exact")
    model.train(x)
    assert len(np.unique(model.centroids, axis=0)) < 400
    assert np.array_equal(model.assignments, squares(x, model.centroids).argmin(axis=1))


def test_assign_breaks_a_tie_between_distinct_centroids_by_number():
    model = KMeans(1, 200)
    model.train(np.arange(200)[:, None])
    number_at = np.argsort(model.centroids.ravel())
    halves = np.arange(199)[:, None] + 0.5
    assert np.array_equal(model.assign(halves), np.minimum(number_at[:-1], number_at[1:]))
    assert model.assign(np.empty((0, 1))).shape == (0,)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e13])
def test_assign_is_exact_at_any_scale_and_beside_an_outlier(blobs, squares, scale):
    x = blobs(1500, 33) * np.float32(scale)
    x[0] *= 10
    model = KMeans(33, 130, niter=2)
    model.train(x[:1000])
    assert np.array_equal(model.assign(x), squares(x, model.centroids).argmin(axis=1))


def test_an_iteration_moves_each_centroid_to_its_float64_mean(blobs, squares):
    x = blobs(3000, 20) + np.float32(1000)
    before, after = KMeans(20, 12, niter=2), KMeans(20, 12, niter=3)
    before.train(x)
    after.train(x)
    labels = squares(x, before.centroids).argmin(axis=1)
    means = np.float32([x[labels == n].mean(axis=0, dtype=np.float64) for n in range(12)])
    assert np.array_equal(after.centroids, means)
    assert after.obj[-1] == pytest.approx(before.final_obj)
    shift = np.square(means - before.centroids).sum()
    assert after.iteration_stats[-1].shift == pytest.approx(shift, rel=1e-5)


def test_a_seed_repeats_its_result_whatever_the_threads(make, blobs):
    rows, dim, k = LARGE
    x = blobs(rows, dim)
    one, many, other = (make(dim, k, niter=2, **o) for o in ({"num_threads": 1}, {}, {"seed": 1}))
    for model in (one, many, other):
        model.train(x)
    assert np.array_equal(one.centroids, many.centroids)
    assert np.array_equal(one.assignments, many.assignments)
    assert not np.array_equal(one.centroids, other.centroids)


def test_spherical_mode_keeps_unit_centroids_and_assigns_by_product(make, blobs):
    x = blobs(800, 70)
    x /= np.linalg.norm(x, axis=1, keepdims=True) * np.linspace(0.999, 1.001, 800)[:, None]
    model = make(70, 40, spherical=True, final_assignment=FinalAssignmentMode.Exact)
    model.train(x)
    products = x.astype(np.float64) @ model.centroids.T
    np.testing.assert_allclose(np.linalg.norm(model.centroids, axis=1), 1, atol=1e-6)
    assert np.array_equal(model.assignments, products.argmax(axis=1))
    np.testing.assert_allclose(model.distances, 1 - products.max(axis=1), atol=1e-6)
    assert model.obj[-1] == pytest.approx(model.final_obj, rel=0.1)


def test_opposite_rows_leave_a_unit_centroid():
    model = KMeans(2, 1, spherical=True)
    model.train([[1, 0], [-1, 0]])
    assert np.abs(model.centroids).tolist() == [[1, 0]]


@pytest.mark.parametrize("distinct", [1, 5])
def test_fewer_distinct_rows_than_centroids_are_fitted_exactly(make, blobs, distinct):
    rows, dim, k = LARGE
    x, model = blobs(distinct, dim)[np.arange(rows) % distinct], make(dim, k)
    model.train(x)
    assert np.isfinite(model.centroids).all()
    assert np.array_equal(model.centroids[model.assignments], x)
    assert model.final_obj == 0


def test_empty_clusters_are_reseeded_from_distant_points():
    x = np.zeros((3000, 2), np.float32)
    x[:90, 0] = np.arange(90) // 10 * 100 + 100
    model = KMeans(2, 10)
    model.train(x)
    assert model.iteration_stats[0].nsplit > 5
    assert sorted(model.centroids[:, 0]) == list(range(0, 1000, 100))


def test_early_stopping(blobs):
    x = blobs(2000, 4, spread=2)
    full, early, at_once = (KMeans(4, 9, niter=500, early_stop_threshold=t) for t in (0, 0.01, 1))
    for model in (full, early, at_once):
        model.train(x)
    assert (np.diff(full.obj)[:-1] < 0).all()
    assert full.obj[-1] == full.obj[-2]
    changes = -np.diff(full.obj) / full.obj[:-1]
    assert len(early.obj) == np.flatnonzero(changes <= 0.01)[0] + 2
    assert len(at_once.obj) == 2


def test_a_sample_trains_and_every_row_is_labelled(blobs, squares):
    x, model = blobs(4000, 8), SuperKMeans(8, 10, sampling_fraction=0.25)
    model.train(x)
    assert model.obj[-1] == pytest.approx(model.final_obj / 4, rel=0.15)
    assert np.array_equal(model.assignments, squares(x, model.centroids).argmin(axis=1))


def test_a_hierarchy_leaves_fewer_tiny_clusters():
    x = np.random.default_rng(0).standard_t(3, (20_000, 64))
    flat, balanced = (SuperKMeans(64, 200, hierarchical=flag) for flag in (False, True))
    tiny = []
    for model in (flat, balanced):
        model.train(x)
        tiny.append((np.bincount(model.assignments, minlength=200) < 25).sum())
    assert tiny[1] < tiny[0] * 0.75


@pytest.mark.parametrize("k", [4, 17, 1013])
def test_groups_get_all_the_centroids_and_no_more_than_their_points(k):
    sizes = np.array([1000, 0, 1, 2, 10])
    shares = _shares(sizes, k)
    assert shares.sum() == k
    assert (np.minimum(sizes, 1) <= shares).all()
    assert (shares <= sizes).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"quantization_bits": 4},
        {"quantization_bits": 8, "graph_build_iterations": 3},
        {"graph_degree": 64, "ef_build": 1},
    ],
)
def test_a_graph_finds_nearly_every_nearest_centroid(blobs, squares, settings):
    x, model = blobs(3000, 40, spread=1.5), QGKMeans(40, 300, niter=2, **settings)
    model.train(x)
    assert (model.assignments == squares(x, model.centroids).argmin(axis=1)).mean() > 0.98


def test_a_wider_walk_finds_nearer_centroids(blobs):
    x = blobs(3000, 40, spread=5)
    narrow, wide = (QGKMeans(40, 600, niter=1, ef_search=width) for width in (1, 64))
    assert wide.train(x) < narrow.train(x)


def test_labels_from_nearby_centroids_are_nearly_all_exact(monkeypatch):
    tried, label_among = [], nearby._label_among

    def watched(state, positions, near, *others):
        tried.append(near.mean())
        label_among(state, positions, near, *others)

    monkeypatch.setattr(nearby, "_label_among", watched)
    x = np.random.default_rng(0).random((30_000, 6), np.float32)
    model = SuperKMeans(6, 1100, hierarchical=True, sampling_fraction=0.5)
    model.train(x)
    assert max(tried) < 0.5
    assert (model.assignments == model.assign(x)).mean() > 0.99
    expected = np.square(x - model.centroids[model.assignments]).sum(axis=1)
    np.testing.assert_allclose(model.distances, expected, rtol=1e-5)
