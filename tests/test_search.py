import numpy as np
import pytest

import vstore

RNG = np.random.default_rng(0)
VECTORS = RNG.standard_normal((1500, 12)).astype(np.float32)
QUERIES = RNG.standard_normal((5, 12)).astype(np.float32)


def true_distances(metric, vectors, query):
    vectors, query = vectors.astype(np.float64), query.astype(np.float64)
    if metric == "euclidean":
        return np.linalg.norm(vectors - query, axis=1)
    if metric == "dot":
        return -vectors @ query
    return 1 - vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query)


@pytest.fixture
def store(tmp_path):
    with vstore.open(tmp_path, dim=12) as store:
        store.add([f"row-{n}" for n in range(1500)], VECTORS, [{"n": n} for n in range(1500)])
        yield store


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_without_an_index_search_is_exact(tmp_path, metric, dtype):
    store = vstore.open(tmp_path, dim=12, metric=metric, dtype=dtype)
    store.add(range(1200), VECTORS[:1200])
    store.add(range(1200, 1500), VECTORS[1200:])
    batch = store.search_many(QUERIES, 20)
    assert batch.ids.shape == batch.distances.shape == (5, 20)
    for query, from_batch in zip(QUERIES, batch, strict=True):
        distances = true_distances(metric, VECTORS.astype(dtype), query)
        for hits in (from_batch, store.search(query, 20)):
            assert hits.ids.tolist() == distances.argsort()[:20].tolist()
            np.testing.assert_allclose(hits.distances, np.sort(distances)[:20], atol=1e-5)


def test_hits_stay_right_after_writes_and_close(store):
    hits = store.search(VECTORS[7], 3)
    store.update("row-7", set={"n": "changed"})
    store.delete(where={"n": {"$gte": 0}})
    store.close()
    assert (hits[0].id, hits[0].distance, hits[0].metadata) == ("row-7", 0, {"n": 7})
    np.testing.assert_array_equal(hits[0].vector, VECTORS[7])
    assert [hit.id for hit in hits] == hits.ids.tolist()
    assert (hits[-1], hits[1:]) == (list(hits)[2], list(hits)[1:])
    assert repr(hits).startswith("Hits([('row-7', 0), ")
    assert repr(hits[0]) == "Hit(id='row-7', distance=0, metadata={'n': 7})"
    with pytest.raises(IndexError):
        hits[3]


def test_there_is_no_padding(store, tmp_path):
    assert len(store.search(QUERIES[0], 10**30)) == 1500
    assert store.search_many(QUERIES, where={"n": {"$lt": 4}}).ids.shape == (5, 4)
    assert store.search_many(QUERIES, where={"n": -1}).distances.shape == (5, 0)
    assert store.search_many(QUERIES[:0]).ids.shape == (0, 10)


def test_a_query_may_be_any_array(store):
    query = QUERIES[0]
    for given in (query.tolist(), query.astype(">f8"), query.repeat(2)[::2], query[None]):
        assert store.search(given, np.int8(4)) == store.search(query, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"query": QUERIES[0, :5]}, r"got \(5,\)"),
        ({"query": QUERIES}, "search_many"),
        ({"query": QUERIES[0] * np.nan}, "(?i)nan|finite"),
        ({"k": 0}, "k must"),
        ({"k": 2.0}, "k must"),
        ({"effort": 0}, "effort must"),
        ({"recall": 1.5}, "recall must"),
        ({"recall": 0.9, "effort": 4}, "only one"),
        ({"using": "absent"}, "no index named 'absent'"),
        ({"where": {"n": {"$near": 1}}}, "near"),
    ],
)
def test_a_bad_search_is_explained(store, arguments, message):
    store.search(QUERIES[0])
    with pytest.raises(vstore.InvalidInputError, match=message):
        store.search(**{"query": QUERIES[0], **arguments})


@pytest.mark.parametrize(
    ("option", "good", "bad"), [("effort", 1, True), ("effort", 9, 9.0), ("recall", 1, True)]
)
def test_an_option_that_only_equals_a_good_one_is_refused(tmp_path, option, good, bad):
    with vstore.open(tmp_path, dim=1) as store:
        store.add(0, [0])
        store.search([0], **{option: good})
        with pytest.raises(vstore.InvalidInputError, match=option):
            store.search([0], **{option: bad})
