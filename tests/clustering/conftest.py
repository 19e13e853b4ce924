import numpy as np
import pytest

from vstore import clustering

METHODS = {
    "exact": (clustering.KMeans, {}),
    "super-8": (clustering.SuperKMeans, {}),
    "super-float": (clustering.SuperKMeans, {"quantization_bits": 0}),
    "hierarchical": (clustering.SuperKMeans, {"hierarchical": True}),
    "rabitq": (clustering.RaBitQKMeans, {}),
    "graph": (clustering.QGKMeans, {}),
}


@pytest.fixture(params=METHODS)
def make(request):
    """Makes a model of each method in turn."""
    kind, settings = METHODS[request.param]
    return lambda d, k, **options: kind(d, k, **{"niter": 6, **settings, **options})


@pytest.fixture
def blobs():
    def draw(rows, dim, centres=30, spread=0.5):
        rng = np.random.default_rng(dim)
        means = rng.standard_normal((centres, dim))[rng.integers(centres, size=rows)]
        return (means + spread * rng.standard_normal((rows, dim))).astype(np.float32)

    return draw


@pytest.fixture
def squares():
    """All squared distances from rows to centroids, in float64."""

    def between(x, centroids):
        wide = x.astype(np.float64)
        return np.stack([np.square(wide - centroid).sum(axis=1) for centroid in centroids], axis=1)

    return between
