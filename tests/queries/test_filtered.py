"""Filtered searches are full, reach the asked recall, and say what ran."""

import random

import numpy as np
import pytest

import vstore
from vstore.engine import draft
from vstore.indexes.filtered import FilteredSearcher


@pytest.mark.parametrize("kind", ["flat", "qgraph", "hnsw", "ivf_flat", "ivf_pq"])
@pytest.mark.parametrize("field", ["lot", "side"])
def test_the_asked_recall_holds_under_every_filter(corpus, kind, field):
    using, values = corpus.index(kind), getattr(corpus, field)
    # For `side`, these queries lie as far from the matching rows as any.
    queries = corpus.queries[np.argsort(-corpus.queries[:, 0])[:40]]
    distances = np.array([corpus.distances(query) for query in queries])
    for count in (0, 4, 40, 400, 4000, 12_000, 36_000):
        where, k = {field: {"$lt": count}}, min(count, 10)
        singles = [corpus.store.search(query, where=where, using=using).ids for query in queries]
        batch = corpus.store.search_many(queries, where=where, using=using).ids
        truth = np.where(values < count, distances, np.inf).argsort(axis=1)[:, :k]
        for ids in (np.array(singles), batch):
            assert ids.shape == (40, k)
            assert (values[ids] < count).all()
            found = sum(len(np.intersect1d(*pair)) for pair in zip(ids, truth, strict=True))
            assert found >= (1 if kind == "flat" else 0.9) * truth.size, count


def test_remembered_filters_hold_a_bounded_number_of_rows(corpus, tmp_path):
    # A store of its own: with the flat index that other tests build, a filter lists no rows.
    with vstore.open(tmp_path, dim=corpus.store.dim) as store:
        store.add(range(5000), corpus.vectors[:5000], [{"lot": lot} for lot in range(5000)])
        for low in range(30):
            store.search(corpus.queries[0], where={"lot": {"$gte": low}})
        assert len(store._current().filtered_routes) <= 10


def test_the_plan_says_what_ran(corpus):
    def plan(count, **options):
        where = {"lot": {"$lt": count}}
        return corpus.store.search(corpus.queries[0], where=where, **options).plan

    using = corpus.index("hnsw")
    assert plan(20, using=using) == "exact scan of 20 matching rows"
    assert plan(2000, using=using) == "scan of the hnsw codes of 2,000 matching rows"
    assert plan(36_000, using=using).startswith("hnsw index, ef_search=")
    assert plan(2000, using=using, exact=True) == "exact scan of 2,000 matching rows"


def test_a_kernel_runs_the_filter_on_parts_revisions_and_the_tail(tmp_path, monkeypatch):
    monkeypatch.setattr(draft, "MAX_TAIL_ENTRIES", 30)
    monkeypatch.setattr(FilteredSearcher, "_beats_scan", lambda *_: True)
    rng, model = random.Random(0), {}

    def fields():
        return {"n": rng.randrange(300), "tags": rng.sample("abcd", 2)}

    filters = [
        ({"n": {"$gte": 40, "$lt": 290}}, lambda f: 40 <= f["n"] < 290),
        ({"n": {"$nin": range(0, 300, 3)}}, lambda f: f["n"] % 3),
        ({"n": {"$in": [1, 5, *range(99, 300)]}}, lambda f: f["n"] in (1, 5) or f["n"] > 98),
        ({"tags": "a", "n": {"$ne": 7}}, lambda f: "a" in f["tags"] and f["n"] != 7),
        ({"$or": [{"tags": "b"}, {"n": {"$lt": 99}}]}, lambda f: "b" in f["tags"] or f["n"] < 99),
    ]
    with vstore.open(tmp_path, dim=2) as store:
        for size in (900, 200, 50, 5, 5):
            ids = rng.sample(range(1000), size)
            model |= {id: fields() for id in ids}
            store.upsert(ids, [[id, 0] for id in ids], [model[id] for id in ids])
            if size == 200:
                store.build("flat")
            revised, change = rng.sample(sorted(model), size // 2), fields()
            store.update(revised, set=change)
            model |= dict.fromkeys(revised, change)
            store.delete(gone := rng.sample(sorted(model), size // 5))
            model = {id: row for id, row in model.items() if id not in gone}
        for where, passes in filters:
            expected = sorted(id for id, row in model.items() if passes(row))
            for query in range(0, 1000, 50):
                hits = store.search([query + 0.25, 0], 50, where=where)
                assert hits.plan.startswith("flat index")
                assert (
                    hits.ids.tolist()
                    == sorted(expected, key=lambda id: abs(id - query - 0.25))[:50]
                )


def test_a_scan_of_codes_includes_twins_and_rows_newer_than_the_index(tmp_path):
    vectors = np.random.default_rng(0).standard_normal((3000, 8)).astype(np.float32)
    vectors[2] = vectors[0]
    with vstore.open(tmp_path, dim=8) as store:
        store.add(range(3000), vectors, [{"even": n % 2 == 0} for n in range(3000)])
        store.build("hnsw")
        store.add(3000, vectors[0], {"even": True})
        hits = store.search(vectors[0], where={"even": True, "$id": {"$nin": range(400, 3000)}})
        assert "codes" in hits.plan
        assert hits.ids[:3].tolist() == [0, 2, 3000]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
@pytest.mark.parametrize("spread", [0.3, 0.03, 0.001])
def test_matches_too_alike_for_their_codes_are_still_ranked_right(tmp_path, metric, spread):
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((5040, 96)).astype(np.float32)
    vectors[:500] = vectors[0] + spread * vectors[500:1000]
    with vstore.open(tmp_path, dim=96, metric=metric) as store:
        store.add(range(5000), vectors[:5000], [{"alike": n < 500} for n in range(5000)])
        store.build("qgraph", ef_search=16)
        ids = [store.search(query, where={"alike": True}).ids for query in vectors[5000:]]
    alike, queries = vectors[:500].astype(np.float64), vectors[5000:].astype(np.float64)
    lengths = np.linalg.norm(alike, axis=1)
    nearness = queries @ alike.T / (lengths if metric == "cosine" else 1)
    truth = np.argsort((lengths**2 / 2 if metric == "euclidean" else 0) - nearness)[:, :10]
    assert sum(len(np.intersect1d(*pair)) for pair in zip(ids, truth, strict=True)) >= 0.97 * 400


@pytest.mark.parametrize("count", [0, 20, 2000, 36_000])
def test_a_bad_query_is_refused_on_every_route(corpus, count):
    options = {"where": {"lot": {"$lt": count}}, "using": corpus.index("hnsw")}
    for search in (corpus.store.search, corpus.store.search_many):
        with pytest.raises(vstore.InvalidInputError, match="finite"):
            search(corpus.queries[0] * np.nan, **options)
