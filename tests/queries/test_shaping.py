"""`similar`, `offset`, `max_distance`, `group_by` and `diversity`."""

import numpy as np
import pytest

import vstore


@pytest.fixture
def line(tmp_path):
    """Row n lies at n."""
    groups = [{"doc": "a"}, {"doc": "a"}, {}, {"doc": 1}, {"doc": 1.0}, {"doc": True}, {}]
    groups += [{"doc": ["a", "b"]}, {"doc": ["b", "c"]}, {"doc": "c"}, {"doc": None}]
    groups += [{"doc": "a"}] * 2000 + [{"doc": "last"}]
    with vstore.open(tmp_path, dim=2) as store:
        store.add(range(len(groups)), [[n, 0] for n in range(len(groups))], groups)
        yield store


def test_similar_leaves_the_row_itself_out(line):
    assert line.similar(5, 4).ids.tolist() == [4, 6, 3, 7]
    assert line.similar(5, 2, where={"doc": "a"}).ids.tolist() == [7, 1]
    assert line.similar(5, None, max_distance=1).ids.tolist() == [4, 6]
    assert len(line.similar(5, 10**6)) == len(line) - 1
    with pytest.raises(vstore.InvalidInputError, match="stored row; got -1"):
        line.similar(-1)


def test_max_distance_is_inclusive(line):
    assert line.search([0, 0], max_distance=2).ids.tolist() == [0, 1, 2]
    assert line.search([0, 0], 2, max_distance=2).ids.tolist() == [0, 1]
    assert line.search([0, 0], None, max_distance=700).ids.tolist() == list(range(701))
    assert len(line.search([0, 0], None, max_distance=float("inf"))) == len(line)
    assert len(line.search([0, 0], max_distance=-1)) == 0
    batch = line.search_many([[0, 0], [-9, 0], [500, 0]], None, max_distance=1)
    assert [ids.tolist() for ids in batch.ids] == [[0, 1], [], [500, 499, 501]]
    assert [len(hits) for hits in batch[1:]] == [0, 3]


@pytest.mark.parametrize("kind", ["hnsw", "ivf_pq"])
@pytest.mark.parametrize("most", [40_000, 20_000])
def test_a_range_search_reaches_the_asked_recall(corpus, kind, most):
    options = {
        "using": corpus.index(kind),
        "where": {"lot": {"$lt": most}} if most < 40_000 else None,
    }
    for size in (5, 30, 500):
        found = 0
        for query in corpus.queries[:20]:
            distances = np.where(corpus.lot < most, corpus.distances(query), np.inf)
            limit = np.sort(distances)[size - 1 : size + 1].mean()
            ids = corpus.store.search(query, None, max_distance=limit, **options).ids
            assert (distances[ids] <= limit).all()
            found += len(set(ids))
        assert found >= 0.9 * 20 * size


def test_group_by_keeps_the_best_hit_of_each_value(line):
    leaders = [0, 2, 3, 5, 8, 10, len(line) - 1]
    assert line.search([0, 0], group_by="doc").ids.tolist() == leaders
    assert line.search([0, 0], 2, group_by="doc", offset=2).ids.tolist() == leaders[2:4]
    assert line.search([0, 0], None, group_by="doc", max_distance=9).ids.tolist() == leaders[:5]
    assert line.search([0, 0], 2, group_by="doc", where={"$id": {"$gt": 0}}).ids.tolist() == [1, 2]
    assert line.search([0, 0], group_by="absent").ids.tolist() == [0]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
def test_diversity_is_maximal_marginal_relevance(tmp_path, metric):
    vectors = np.random.default_rng(0).standard_normal((21, 4)).astype(np.float32)
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    between = {
        "euclidean": np.linalg.norm(vectors[:, None] - vectors, axis=2),
        "cosine": 1 - units @ units.T,
        "dot": -vectors @ vectors.T,
    }[metric]
    picks = [between[20, :20].argmin()]
    while len(picks) < 5:
        gains = 0.7 * between[picks, :20].min(axis=0) - 0.3 * between[20, :20]
        gains[picks] = -np.inf
        picks.append(gains.argmax())
    with vstore.open(tmp_path, dim=4, metric=metric) as store:
        assert len(store.search(vectors[20], diversity=0.5)) == 0
        store.add(range(20), vectors[:20])
        assert store.search(vectors[20], 5, diversity=0.7).ids.tolist() == picks
        assert store.search(vectors[20], 5, diversity=0) == store.search(vectors[20], 5)


@pytest.mark.parametrize(
    "options",
    [{}, {"where": {"tags": 1}}, {"group_by": "lot"}, {"diversity": 0.5}, {"max_distance": 50}],
)
@pytest.mark.parametrize("kind", ["hnsw", "ivf_pq"])
def test_pages_of_an_approximate_search_never_repeat_a_row(corpus, kind, options):
    options = {"using": corpus.index(kind), "recall": 0.7, **options}
    allowed = corpus.lot % 3 == 1 if "where" in options else True
    found = 0
    for query in corpus.queries[:10]:
        pages = [corpus.store.search(query, 7, offset=n, **options) for n in range(0, 140, 7)]
        ids = [hit.id for page in pages for hit in page]
        assert len(set(ids)) == 140
        nearest = np.where(allowed, corpus.distances(query), np.inf).argsort()
        found += len(set(nearest[:10]) & set(ids))
    assert found >= 0.7 * 10 * 10


def test_pages_end_when_every_row_was_given(corpus):
    options = {"using": corpus.index("hnsw"), "where": {"lot": {"$lt": 950}}}
    pages = [
        corpus.store.search(corpus.queries[0], 100, offset=n, **options)
        for n in range(0, 1100, 100)
    ]
    assert [len(page) for page in pages] == [100] * 9 + [50, 0]
    assert (
        sorted(hit.id for page in pages for hit in page)
        == np.flatnonzero(corpus.lot < 950).tolist()
    )


def test_pages_of_a_filtered_scan_follow_each_other(corpus):
    ids, after = [], None
    while page := [row.id for row in corpus.store.scan({"lot": {"$lt": 99}}, after=after, limit=7)]:
        ids, after = ids + page, page[-1]
    assert ids == np.flatnonzero(corpus.lot < 99).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": None}, "None with max_distance"),
        ({"offset": -1}, "offset must"),
        ({"offset": 1.0}, "offset must"),
        ({"max_distance": float("nan")}, "max_distance must"),
        ({"max_distance": "1"}, "max_distance must"),
        ({"group_by": ["doc"]}, "group_by must"),
        ({"diversity": 1.5}, "diversity must"),
        ({"diversity": 0.5, "k": None, "max_distance": 1}, "k must be an int"),
    ],
)
def test_a_bad_option_is_explained(line, options, message):
    with pytest.raises(vstore.InvalidInputError, match=message):
        line.search([0, 0], **options)


def test_a_long_answer_among_wide_rows_walks_the_graph(tmp_path):
    rng = np.random.default_rng(0)
    vectors = (rng.standard_normal((3001, 8)) @ rng.standard_normal((8, 2048))).astype(np.float32)
    with vstore.open(tmp_path, dim=2048) as store:
        store.add(range(3000), vectors[:3000])
        store.build("qgraph", recall=0.95)
        hits = store.search(vectors[3000], k=400)
    assert hits.plan.startswith("qgraph index")
    nearest = np.linalg.norm(vectors[:3000] - vectors[3000], axis=1).argsort()[:400]
    assert np.isin(nearest, hits.ids).mean() >= 0.95
