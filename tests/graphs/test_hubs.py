import numpy as np
import pytest

import vstore


@pytest.mark.parametrize("kind", ["qgraph", "hnsw"])
def test_a_hub_does_not_stand_in_for_all_of_a_nodes_edges(tmp_path, kind):
    rng = np.random.default_rng(0)
    # A row near the origin is nearer to the long rows than they are to each other.
    vectors = rng.standard_normal((3000, 200)) * rng.choice([0.05, 1], (3000, 1), p=[0.01, 0.99])
    with vstore.open(tmp_path, dim=200) as store:
        store.add(range(len(vectors)), vectors)
        store.build(kind, ef_search=20)
        edges = store._current().indexes["default"].data().arrays["edges"][: len(vectors)]
    used = (edges != np.arange(len(edges))[:, None]).sum(axis=1)
    assert np.median(used) >= 4


def test_long_rows_among_hubs_are_found_by_queries_near_them(tmp_path):
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((8000, 30)) * rng.choice([0.05, 1], (8000, 1), p=[0.2, 0.8])
    queries = vectors[:500] * (1 + 0.01 * rng.standard_normal((500, 30)))
    with vstore.open(tmp_path, dim=30) as store:
        store.add(range(len(vectors)), vectors)
        store.build("qgraph", ef_search=16)
        assert (store.search_many(queries, 1).ids[:, 0] == np.arange(500)).mean() > 0.95


def test_rows_of_one_length_are_walked_once(tmp_path):
    with vstore.open(tmp_path, dim=40, metric="cosine") as store:
        store.add(range(3000), np.random.default_rng(0).standard_normal((3000, 40)))
        store.build("qgraph", ef_search=20)
        assert not store._current().indexes["default"].entry.facts["scouts"]
