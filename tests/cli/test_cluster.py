import json
from pathlib import Path

import numpy as np
import pytest

from vstore.formats import read_vectors
from vstore.formats.vecs import write_vecs


@pytest.fixture
def data(tmp_path):
    rows = np.random.default_rng(0).standard_normal((600, 64), np.float32)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    write_vecs(tmp_path / "data.fvecs", rows)
    return rows


@pytest.mark.parametrize(
    ("method", "k"),
    [
        ("auto", 5),
        ("auto", 300),
        ("kmeans", 5),
        ("superkmeans", 5),
        ("RaBitQKMeans", 40),
        ("qgkmeans", 40),
    ],
)
def test_labels_name_the_exact_nearest_centroid(run, data, method, k):
    said = run("cluster", "data.fvecs", k, "c.fvecs", "l.ivecs", "--method", method, "--json")
    centroids, labels = read_vectors("c.fvecs"), read_vectors("l.ivecs")
    squares = np.square(data[:, None].astype(np.float64) - centroids).sum(axis=2)
    assert centroids.shape == (k, 64)
    assert np.array_equal(labels, squares.argmin(axis=1)[:, None])
    assert json.loads(said)["objective"] == pytest.approx(squares.min(axis=1).sum())


def test_spherical_centroids_as_npy(run, data):
    assert "600" in run("cluster", "data.fvecs", 4, "c.npy", "l.NPY", "--spherical", "--seed", 3)
    np.testing.assert_allclose(np.linalg.norm(np.load("c.npy"), axis=1), 1, atol=1e-6)
    assert np.array_equal(np.load("l.NPY"), (data @ np.load("c.npy").T).argmax(axis=1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("data.fvecs", 601, "c.npy", "l.npy"), "number of rows, 600"),
        (("long.npy", 2, "c.npy", "l.npy", "--spherical"), "long.npy: row 0"),
        (("absent.fvecs", 2, "c.npy", "l.npy"), "absent.fvecs"),
        (("data.fvecs", 2, "data.fvecs", "l.npy"), "different files"),
        (("data.fvecs", 2, "c.npy", "c.npy"), "different files"),
        (("data.fvecs", 2, "c.npy", "l.fvecs"), ".ivecs or .npy"),
        (("data.fvecs", 2, "c.npy", "absent/l.npy"), "absent/l.npy"),
    ],
)
def test_a_refusal_leaves_every_file_as_it_was(run, data, arguments, message):
    np.save("long.npy", 2 * data)
    np.save("c.npy", data[:1])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run("cluster", *arguments, status=1)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
