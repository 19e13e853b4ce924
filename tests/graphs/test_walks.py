"""The walk itself, with no scan behind it, finds what is there on awkward data."""

import functools

import numpy as np
import pytest

from vstore.codes import sizing
from vstore.indexes import hnsw, qgraph
from vstore.indexes.graph import method
from vstore.kernels.batches import run_search
from vstore.kernels.found import distances_of, rows_of
from vstore.kernels.rows import rows_for
from vstore.kernels.workers import Workers
from vstore.vectors import Vectors

ROWS, QUERIES = 20_000, 200


def smooth(rng, count):
    return rng.standard_normal((count, 16)) @ rng.standard_normal((16, 96))


def uneven(rng, count):
    return smooth(rng, count) * rng.lognormal(0, 0.7, (count, 1))


def islands(rng, count, size=300, spread=5):
    centres = spread * rng.standard_normal((count // size, 64))
    return centres[rng.integers(len(centres), size=count)] + rng.standard_normal((count, 64))


def copies(rng, count):
    points = smooth(rng, count)
    points[: count // 2] = points[rng.integers(50, size=count // 2)]
    return points


DATA = {
    "smooth": (smooth, "euclidean"),
    "hubs": (uneven, "euclidean"),
    "uneven lengths": (uneven, "dot"),
    "islands": (islands, "euclidean"),
    "tight islands": (functools.partial(islands, size=1000, spread=1000), "euclidean"),
    "copies": (copies, "cosine"),
}


@functools.cache
def built(kind, name):
    make, metric = DATA[name]
    points = make(np.random.default_rng(0), ROWS + QUERIES).astype(np.float32)
    vectors = Vectors.of(points[:ROWS], metric)
    return vectors, points[ROWS:], kind.build(vectors, np.arange(ROWS), Workers(2))


def walk(vectors, index, queries, k, width):
    walked = method(index, vectors)
    search = walked.search, rows_for(vectors), walked.index
    return rows_of(run_search(*search, queries, k, width, width, Workers(2)))


def recall(kind, name, width):
    vectors, queries, index = built(kind, name)
    rows = vectors.filed.astype(np.float64)
    lengths = np.linalg.norm(rows, axis=1)
    scores = -queries @ (rows.T / lengths if vectors.metric == "cosine" else rows.T)
    scores += lengths**2 / 2 if vectors.metric == "euclidean" else 0
    reached = np.take_along_axis(scores, walk(vectors, index, queries, 10, width), axis=1)
    return (reached <= np.partition(scores, 9)[:, 9:10] + 1e-9).mean()


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("kind", [qgraph, hnsw], ids=["qgraph", "hnsw"])
def test_a_narrow_beam_does_well_and_a_wide_one_misses_almost_nothing(kind, name):
    assert recall(kind, name, 64) >= 0.95
    assert recall(kind, name, 2000) >= 0.999


@pytest.mark.parametrize("name", DATA)
def test_every_row_can_be_reached(name):
    vectors, queries, index = built(qgraph, name)
    assert sorted(walk(vectors, index, queries[:1], ROWS, ROWS)[0]) == list(range(ROWS))


def test_the_codes_and_layers_fit_the_data():
    facts = {name: built(qgraph, name)[2].facts for name in ("smooth", "islands", "tight islands")}
    assert built(qgraph, "smooth")[2].arrays["codes"].shape[1] == 64
    assert facts["tight islands"]["bits"] == 32
    assert facts["islands"]["thinning"] < facts["smooth"]["thinning"]


def test_a_thin_sample_of_long_vectors_still_gives_real_neighbours(monkeypatch):
    points = smooth(np.random.default_rng(0), ROWS).astype(np.float32)
    monkeypatch.setattr(sizing, "_PILOT_VALUES", 4096 * 96)  # As at 65,536 dimensions.
    rows = rows_for(Vectors.of(points, "euclidean"))
    pilots, found = sizing.meet_neighbours(rows, np.arange(ROWS), Workers(), stride=256)
    gaps = np.linalg.norm(points[rows_of(found)] - pilots[:, None], axis=2)
    np.testing.assert_allclose(distances_of(found), gaps, rtol=1e-5)


@pytest.mark.parametrize("array", ["edges", "below", "entries", "twins", "strays", "codes"])
def test_wild_numbers_in_an_index_are_never_followed(array):
    vectors, queries, index = built(qgraph, "copies")
    noise = np.random.default_rng(0).bytes(index.arrays[array].nbytes)
    wild = np.frombuffer(noise, index.arrays[array].dtype).reshape(index.arrays[array].shape)
    damaged = type(index)(**{**vars(index), "arrays": {**index.arrays, array: wild}})
    first = walk(vectors, damaged, queries, 10, 40)[:, 0]
    assert ((first >= -1) & (first < ROWS)).all()
