"""CAGRA's edges, against the rule written out with sets."""

import numpy as np
import pytest

from vstore.graphs.detours import fewest_detours
from vstore.indexes import cagra
from vstore.kernels.workers import Workers
from vstore.vectors import Vectors


def nearest_of(points, width):
    return ((points**2).sum(axis=1) - 2 * points @ points.T).argsort()[:, :width].astype(np.int32)


def expected_edges(nearest, degree):
    lists = nearest.tolist()

    def detours(own, rank):
        return sum(own[rank] in lists[middle][:rank] for middle in own[1:rank])

    return [
        sorted(own[1:], key=lambda other, own=own: detours(own, own.index(other)))[:degree]
        for own in lists
    ]


def test_a_node_keeps_the_edges_with_the_fewest_detours():
    nearest = nearest_of(np.random.default_rng(0).standard_normal((300, 5)), 17)
    kept = fewest_detours(nearest, 8, Workers(2))
    assert kept.tolist() == expected_edges(nearest, 8)
    assert (kept != nearest[:, 1:9]).any()


@pytest.mark.parametrize("dim", [8, 100], ids=["walked", "in cells"])
def test_nodes_have_their_full_degree_and_few_are_left_with_few_edges_in(dim):
    points = np.random.default_rng(0).standard_normal((1500, dim), np.float32)
    index = cagra.build(Vectors.of(points, "euclidean"), np.arange(1500), Workers(), degree=16)
    edges = index.arrays["edges"][:1500]
    assert all(len({*own} - {node}) == 16 for node, own in enumerate(edges.tolist()))
    plain = np.bincount(nearest_of(points, 17)[:, 1:].ravel(), minlength=1500)
    assert (np.bincount(edges.ravel()) < 4).sum() <= (plain < 4).sum() / 4
