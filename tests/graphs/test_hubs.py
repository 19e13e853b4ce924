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
