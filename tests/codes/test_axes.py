import numpy as np
import pytest

import vstore
from vstore.codes.axes import principal_axes
from vstore.sketches import pca


@pytest.mark.parametrize(("rows", "dim"), [(400, 60), (60, 400), (200, 1500)])
def test_axes_are_those_of_the_singular_value_decomposition(rows, dim):
    rng = np.random.default_rng(0)
    latent = rng.standard_normal((rows, 20)) * 0.7 ** np.arange(20)
    sample = latent @ rng.standard_normal((20, dim))

    axes = principal_axes(sample.astype(np.float32))

    np.testing.assert_allclose(axes @ axes.T, np.eye(len(axes)), atol=0.02)
    expected = np.linalg.svd(sample, full_matrices=False)[2][:10]
    np.testing.assert_allclose(np.abs((axes[:10] * expected).sum(axis=1)), 1, atol=1e-3)


@pytest.mark.parametrize("distinct", [1, 3])
def test_long_rows_that_span_next_to_nothing_are_indexed(tmp_path, distinct):
    vectors = np.eye(distinct, 1100, dtype=np.float32)[np.arange(600) % distinct]
    with vstore.open(tmp_path, dim=1100) as store:
        store.add(range(600), vectors)
        store.build("qgraph")

        assert [hit.distance for hit in store.search(vectors[-1], k=5)] == [0] * 5
    assert np.isfinite(pca(vectors, 64).values(vectors[:2])).all()
