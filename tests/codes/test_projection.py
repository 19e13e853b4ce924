import numpy as np
import pytest

from vstore.codes.projection import Projection, new_projected, project, projection_onto
from vstore.kernels.compiler import kernel
from vstore.kernels.pointers import Floats
from vstore.kernels.scratch import close_scratch, open_scratch


@kernel
def _project(projection: Projection, vector: Floats, count: int, into: Floats) -> None:
    scratch = open_scratch()
    projected = new_projected(scratch, projection, count)
    project(projection, vector, True, projected)
    for axis in range(count):
        into[axis] = projected.values[axis]
    close_scratch(scratch)


def projected(projection, vector, count):
    into = np.empty(count, np.float32)
    _project(projection, vector, count, into)
    return into


def turned_axes(rng, count, dim, used):
    axes = np.zeros((count, dim), np.float32)
    axes[:, :used] = np.linalg.qr(rng.standard_normal((used, count)))[0].T
    return axes


@pytest.mark.parametrize(
    ("count", "dim", "used", "bits", "error"),
    [(112, 128, 128, 8, 0.02), (240, 784, 784, 4, 0.13), (112, 1536, 128, 4, 0.13)],
)
def test_a_projection_is_near_the_true_product(count, dim, used, bits, error):
    rng = np.random.default_rng(0)
    axes, mean = turned_axes(rng, count, dim, used), rng.random(dim, np.float32)
    vector = mean + rng.standard_normal(count, np.float32) @ axes
    projection = projection_onto(mean, axes)

    found, true = projected(projection, vector, count + 16), axes @ (vector - mean)

    assert projection.bits == bits
    assert np.linalg.norm(found[:count] - true) < error * np.linalg.norm(true)
    assert found[:count] @ true == pytest.approx(true @ true, rel=0.02)
    assert not found[count:].any()
