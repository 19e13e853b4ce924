"""The asked recall holds for a k that no curve was measured for."""

import numpy as np
import pytest

import vstore
from vstore.engine.long_answers import DeepeningSearcher
from vstore.tuning import calibration, freshness

ROWS, K = 48_000, 500


@pytest.fixture(scope="module")
def islands(tmp_path_factory):
    """A hundred hits lie within a query's cluster, and K do not."""
    rng = np.random.default_rng(0)
    centres = 2 * rng.standard_normal((300, 64))
    points = centres[rng.integers(300, size=ROWS + 40)] + rng.standard_normal((ROWS + 40, 64))
    vectors, queries = np.split(points.astype(np.float32), [ROWS])
    scores = np.square(vectors).sum(axis=1) - 2 * queries.astype(np.float64) @ vectors.T
    with vstore.open(tmp_path_factory.mktemp("islands"), dim=64) as store:
        store.add(range(ROWS), vectors, [{"n": n} for n in range(ROWS)])
        yield store, queries, scores


@pytest.mark.parametrize("kind", ["qgraph", "ivf_flat"])
def test_hits_from_beyond_the_querys_cluster_are_found(islands, kind):
    store, queries, scores = islands
    store.build(kind, recall=0.95)
    for where, rows in ((None, ROWS), ({"n": {"$lt": 46_000}}, 46_000)):
        truth = scores[:, :rows].argsort(axis=1)[:, :K]
        singles = [store.search(query, K, where=where).ids for query in queries]
        for ids in (singles, store.search_many(queries, K, where=where).ids):
            assert np.mean([np.isin(*pair) for pair in zip(truth, ids, strict=True)]) >= 0.95
    assert store.search_many(queries, K).plan.startswith(kind)
    assert store.evaluate(queries, k=K).recall >= 0.95


@pytest.mark.parametrize("kind", ["qgraph", "ivf_flat"])
def test_a_large_store_measures_long_answers_and_searches_once(islands, kind, monkeypatch):
    monkeypatch.setattr(calibration, "_ROWS_PER_LONG_HIT", 1)
    store, queries, scores = islands
    store.build(kind, recall=0.95)
    order = scores.argsort(axis=1)

    def recall(hits):
        return np.mean(list(map(np.isin, hits.ids, order[:, : hits.ids.shape[1]])))

    # Too few queries are measured to promise this, so it is still checked.
    assert recall(store.search_many(queries, K, recall=0.99)) >= 0.99
    monkeypatch.setattr(DeepeningSearcher, "many", None)
    # The effort leaps somewhere between the ks that were measured.
    for k in (200, 300, K, 1000):
        hits = store.search_many(queries, k)
        assert hits.plan.startswith(kind)
        assert recall(hits) >= 0.95


def test_a_delta_is_searched_as_deeply_as_its_index(tmp_path, monkeypatch):
    monkeypatch.setattr(freshness, "FEWEST_ROWS_FOR_DELTA", 1000)
    monkeypatch.setattr(freshness, "_DELTA_SHARE", 1)
    rng, built, k = np.random.default_rng(0), 40_000, 500
    # The newer rows and the queries lie in clusters of their own, each much smaller than k.
    centres = 2 * rng.standard_normal((250, 48)) + 3 * (np.arange(250) >= 100)[:, None]
    members = np.append(rng.integers(0, 100, built), rng.integers(100, 250, 30_020))
    points = centres[members] + rng.standard_normal((len(members), 48))
    queries, rows = points[-20:], points[:-20]
    with vstore.open(tmp_path, dim=48) as store:
        store.add(range(built), rows[:built])
        store.build("ivf_flat", recall=0.95)
        store.add(range(built, len(rows)), rows[built:])
    truth = np.argsort(np.square(rows).sum(axis=1) - 2 * queries @ rows.T)[:, :k]
    with vstore.open(tmp_path) as store:
        batch = store.search_many(queries, k)
        assert "for newer rows, ivf_rabitq" in batch.plan
        for found in (batch.ids, [store.search(query, k).ids for query in queries]):
            assert np.mean(list(map(np.isin, found, truth))) >= 0.95
        assert store.evaluate(queries, k=k).recall >= 0.95
