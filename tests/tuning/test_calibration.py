import itertools

import numpy as np
import pytest

import vstore
from vstore.engine.curves import rung_for
from vstore.kernels.compiler import Kernel
from vstore.kernels.workers import Workers
from vstore.tuning import choosing
from vstore.tuning.trial import Trial

RNG = np.random.default_rng(0)
MIXING = RNG.standard_normal((20, 48))
VECTORS, UNSEEN = ((RNG.standard_normal((n, 20)) @ MIXING).astype("f4") for n in (20_000, 1000))
# A single hit is right or wrong, so it takes more queries to tell its recall.
MANY_UNSEEN = (RNG.standard_normal((4000, 20)) @ MIXING).astype("f4")
CURVE = [(1, 2, 0.9, 0.92), (10, 10, 0.9, 0.92), (10, 40, 0.99, 0.995), (100, 160, 0.9, 0.91)]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with vstore.open(tmp_path_factory.mktemp("calibration"), dim=48) as store:
        store.add(range(len(VECTORS)), VECTORS)
        yield store


def recall_of(batch, queries, rows=VECTORS, metric="euclidean"):
    lengths = np.square(rows).sum(axis=1) if metric == "euclidean" else 0
    squares = lengths - 2 * queries.astype(np.float64) @ rows.T
    k = batch.ids.shape[1]
    farthest = np.partition(squares, k - 1, axis=1)[:, k - 1 : k]
    return (np.take_along_axis(squares, batch.ids, axis=1) <= farthest).mean()


@pytest.mark.parametrize(
    ("recall", "k", "effort"),
    [
        (0.5, 10, 10),
        (0.99, 10, 40),
        (0.968, 10, 20),
        (0.9, 3, 5),
        (0.9, 400, 640),
        (0.95, 3, 16),
        (0.95, 11, None),
        (0.995, 10, None),
        (1, 10, None),
    ],
)
def test_an_effort_is_read_between_rungs_and_between_ks(recall, k, effort):
    rung = rung_for(CURVE, recall, k)
    assert (rung and rung.effort) == effort


@pytest.mark.parametrize("kind", ["qgraph", "hnsw", "ivf_pq"])
def test_unseen_queries_get_the_asked_recall_for_any_k(store, kind):
    store.build(kind)
    for recall in (0.8, 0.95):
        assert recall_of(store.search_many(MANY_UNSEEN, 1, recall=recall), MANY_UNSEEN) >= recall
    for k in (4, 10, 30, 100, 250):
        for recall in (0.8, 0.95):
            batch = store.search_many(UNSEEN, k, recall=recall)
            assert batch.plan.startswith(kind)
            assert recall_of(batch, UNSEEN) >= recall
    assert recall_of(store.search_many(UNSEEN, recall=0.8), UNSEEN) < 0.92


@pytest.mark.parametrize("count", [100, 600])
def test_the_users_queries_set_the_effort(store, count):
    # Near the mean, rows are all about equally far, which is harder than at a usual row.
    sample, unseen = np.split(UNSEEN / 4, [count])
    store.build("ivf_flat", recall=0.9)
    assert recall_of(store.search_many(unseen), unseen) < 0.85
    store.build("ivf_flat", recall=0.9, queries=sample)
    assert recall_of(store.search_many(unseen), unseen) >= 0.9


def test_a_few_queries_of_another_kind_are_not_taken_at_their_word(store):
    unseen = UNSEEN[400:] / 4
    for sample in np.split(UNSEEN[:160] / 4, 4):
        store.build("ivf_flat", recall=0.9, queries=sample)
        for k in (1, 10):
            assert recall_of(store.search_many(unseen, k), unseen) >= 0.9


def test_a_beam_so_wide_that_it_is_slower_than_a_scan_is_passed_over(tmp_path):
    with vstore.open(tmp_path, dim=2) as store:
        store.add(range(120_000), np.random.default_rng(0).random((120_000, 2)))
        store.build("qgraph")
        assert store.search([0.5, 0.5], 1000).plan.startswith("qgraph")
        assert store.search([0.5, 0.5], 8500).plan.startswith("exact scan")


@pytest.mark.parametrize(
    ("kind", "options", "least"),
    [
        ("qgraph", {}, -0.015),
        ("hnsw", {}, -0.015),
        ("cagra", {}, -0.015),
        ("qgraph", {"ef_search": 20}, -0.02),
    ],
)
def test_evaluate_is_not_flattered_by_stored_rows(store, kind, options, least):
    store.build(kind, **options)
    assert least < store.evaluate().recall - store.evaluate(MANY_UNSEEN).recall < 0.005


@pytest.mark.parametrize(
    ("limits", "kind"),
    [
        ({}, "qgraph"),
        ({"expected_queries": 100}, "flat"),
        ({"expected_queries": 20_000}, "ivf_rabitq"),
        ({"expected_queries": 20_000, "batch": 1024}, "flat"),
        ({"recall": 1}, "flat"),
    ],
)
def test_auto_weighs_the_build_against_the_searches(store, limits, kind):
    assert store.build(**limits).kind == kind


def test_auto_takes_lists_for_a_few_dimensions(tmp_path):
    with vstore.open(tmp_path, dim=3) as store:
        store.add(range(100_000), np.random.default_rng(0).standard_normal((100_000, 3)))
        assert store.build().kind == "ivf_flat"
        assert store.evaluate(np.random.default_rng(1).standard_normal((1000, 3))).recall >= 0.95


def test_a_builds_seconds_leave_out_compilation(store, monkeypatch):
    def compile_for_an_hour(phase, done, total):
        monkeypatch.setattr(Kernel, "preparing_seconds", Kernel.preparing_seconds + 3600)

    assert store.build("flat").build_seconds > 0
    assert store.build("flat", progress=compile_for_an_hour).build_seconds == 0


@pytest.mark.parametrize("name", ["recall", "memory", "max_bytes"])
@pytest.mark.parametrize("digits", [400, 5000])
def test_a_huge_int_is_refused_in_a_short_message(store, name, digits):
    with pytest.raises(vstore.InvalidInputError, match=r"got an int of [\d,]+ bits$"):
        store.build(**{name: 10**digits})
    with pytest.raises(vstore.InvalidInputError, match="rate must be"):
        store.advise(rate=10**digits)


@pytest.mark.parametrize("row_bytes", [120, 45, 28])
def test_auto_keeps_within_max_bytes(store, row_bytes):
    assert store.build(max_bytes=row_bytes * len(store)).disk_bytes <= row_bytes * len(store)
    assert recall_of(store.search_many(UNSEEN), UNSEEN) >= 0.95


def test_a_max_bytes_that_nothing_fits_keeps_the_old_index(store):
    old = store.build("flat")
    with pytest.raises(vstore.InvalidInputError, match="fits max_bytes=1,000"):
        store.build(max_bytes=1000)
    assert store.info().indexes == {"default": old}


@pytest.mark.parametrize("kind", ["qgraph", "hnsw", "ivf_flat", "ivf_rabitq"])
def test_small_far_clusters_do_not_flatter_the_index(tmp_path, kind):
    rng = np.random.default_rng(1)
    centres = rng.standard_normal((2000, 96))
    points = centres[rng.integers(2000, size=17_000)] + 0.5 * rng.standard_normal((17_000, 96))
    with vstore.open(tmp_path, dim=96) as store:
        store.add(range(15_000), points[:15_000])
        farthest = store.search_many(points[15_000:]).distances[:, -1:]
        store.build(kind)
        for recall in (0.8, 0.9, 0.95):
            hits = store.search_many(points[15_000:], recall=recall)
            assert (hits.distances <= farthest).mean() >= recall


@pytest.mark.parametrize("kind", ["qgraph", "ivf_flat", "ivf_pq", "ivf_rabitq"])
def test_recall_holds_for_queries_about_deleted_clusters(tmp_path, kind):
    rng = np.random.default_rng(2)
    topics = rng.integers(100, size=21_000)
    points = (rng.standard_normal((100, 32))[topics] + rng.normal(0, 0.5, (21_000, 32))).astype(
        "f4"
    )
    rows, queries, is_about_deleted = points[:20_000], points[20_000:], topics[20_000:] < 30
    kept = np.flatnonzero(topics[:20_000] >= 30)
    squares = np.square(rows).sum(axis=1) - 2 * queries.astype(np.float64) @ rows.T
    farthest = np.partition(squares[:, kept], 9, axis=1)[:, 9:10]

    def recalls():
        ids = store.search_many(queries).ids
        return (np.take_along_axis(squares, ids, axis=1) <= farthest).mean(axis=1)

    with vstore.open(tmp_path, dim=32) as store:
        store.add(range(len(rows)), rows, [{"n": n} for n in range(len(rows))])
        store.build(kind, upkeep="manual")
        store.delete(np.flatnonzero(topics[:20_000] < 30))
        # A filter hides revised rows from its parts, and must not hide them from other searches.
        store.update(kept[::2], set={"n": -1})
        store.search(queries[0], where={"n": {"$lt": 15_000}})
        assert recalls()[is_about_deleted].mean() >= 0.95
        store.maintain()
        assert recalls()[is_about_deleted].mean() >= 0.95
        assert recalls()[~is_about_deleted].mean() >= 0.95
        assert store.evaluate(queries[is_about_deleted]).recall >= 0.95
        # Only the far queries pay for it.
        assert "far" in store.search(queries[is_about_deleted][0]).plan
        assert "far" not in store.search(rows[kept[0]]).plan
        # The deleted rows are gone by the time of the next calibration.
        store.upsert(kept[:1000], rows[kept[:1000]])
        store.compact()
    with vstore.open(tmp_path) as store:
        assert recalls()[is_about_deleted].mean() >= 0.95
        store.rebuild()
        assert "far" not in store.search_many(queries).plan


@pytest.mark.parametrize("kind", ["hnsw", "qgraph"])
def test_recall_holds_for_filtered_queries_about_deleted_clusters(tmp_path, kind):
    rng = np.random.default_rng(0)
    topics = rng.integers(30, size=8000)
    rows = (rng.normal(0, 3, (30, 32))[topics] + rng.standard_normal((8000, 32))).astype("f4")
    gone, kept = np.flatnonzero(topics < 7), np.flatnonzero(topics >= 7)
    queries, where = rows[gone[::10]], {"odd": True}
    squares = np.square(rows).sum(axis=1) - 2 * queries.astype(np.float64) @ rows.T
    farthest = np.partition(squares[:, kept[kept % 2 == 1]], 9, axis=1)[:, 9:10]
    with vstore.open(tmp_path, dim=32) as store:
        store.add(range(8000), rows, [{"odd": n % 2 == 1} for n in range(8000)])
        store.build(kind, upkeep="manual")
        store.delete(gone)
        store.compact()
        singly = np.array([store.search(query, where=where).ids for query in queries])
        for ids in singly, store.search_many(queries, where=where).ids:
            assert (np.take_along_axis(squares, ids, axis=1) <= farthest).mean() >= 0.95
        assert store.evaluate(queries, where=where).recall >= 0.95
        # A filter that puts every hit far off does not make the query a far one.
        elsewhere = {"$id": {"$in": kept[topics[kept] != topics[kept[0]]][:50].tolist()}}
        assert "far" not in store.search(rows[kept[0]], where=elsewhere).plan
        assert "far" not in store.search_many(rows[kept[:1]], where=elsewhere).plan


def test_a_long_query_about_deleted_clusters_keeps_its_recall_under_dot(tmp_path):
    rng = np.random.default_rng(2)
    topics = rng.integers(60, size=12_000)
    rows = (rng.standard_normal((60, 32))[topics] + rng.normal(0, 0.5, (12_000, 32))).astype("f4")
    queries, kept = 10 * rows[topics < 20][:300], rows[topics >= 20]
    with vstore.open(tmp_path, dim=32, metric="dot") as store:
        store.add(np.flatnonzero(topics < 20) + len(kept), rows[topics < 20])
        store.add(range(len(kept)), kept)
        store.build("ivf_flat", upkeep="manual")
        store.delete(np.flatnonzero(topics < 20) + len(kept))
        store.maintain()
        assert recall_of(store.search_many(queries), queries, kept, "dot") >= 0.95


def test_rows_deleted_at_random_leave_the_searches_as_they_were(tmp_path):
    with vstore.open(tmp_path, dim=48) as store:
        store.add(range(len(VECTORS)), VECTORS)
        store.build("qgraph", upkeep="manual")
        store.delete(range(0, len(VECTORS), 5))
        store.compact()
        assert store.search_many(3 * UNSEEN).plan == store.search_many(UNSEEN).plan
        assert store.evaluate(MANY_UNSEEN).recall >= 0.95


@pytest.mark.parametrize("kind", ["qgraph", "ivf_rabitq"])
@pytest.mark.parametrize(
    ("metric", "copies", "noise"),
    [("euclidean", 2, 0), ("cosine", 12, 0), ("dot", 5, 0), ("euclidean", 5, 0.3)],
)
def test_copies_of_rows_do_not_flatter_the_index(tmp_path, kind, metric, copies, noise):
    rows = np.tile(VECTORS[: 30_000 // copies], (copies, 1))
    rows += np.random.default_rng(0).normal(0, noise, rows.shape)
    if metric == "dot":
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    with vstore.open(tmp_path, dim=48, metric=metric) as store:
        store.add(range(len(rows)), rows)
        truth = store.search_many(UNSEEN).distances
        store.build(kind, recall=0.9)
        for k in (1, 10):
            hits = store.search_many(UNSEEN, k)
            assert hits.plan.startswith(kind)
            assert (hits.distances <= truth[:, k - 1 : k]).mean() >= 0.9
        assert store.evaluate(k=1).recall < store.evaluate(UNSEEN, 1).recall + 0.03


def loose_groups(sources, size, noise):
    """Rows, queries from sources of their own, and queries from the stored ones."""
    rng = np.random.default_rng(0)
    groups = [VECTORS[:sources].repeat(size, axis=0), UNSEEN[:400], VECTORS[:400]]
    return [each + rng.normal(0, noise, each.shape).astype("f4") for each in groups]


@pytest.mark.parametrize(
    ("kind", "metric", "size", "noise"),
    [
        ("qgraph", "euclidean", 5, 2.0),
        ("qgraph", "dot", 10, 1.5),
        ("ivf_rabitq", "euclidean", 20, 2.0),
    ],
)
def test_recall_holds_outside_loose_groups_and_within_them(tmp_path, kind, metric, size, noise):
    rows, strangers, members = loose_groups(20_000 // size, size, noise)
    with vstore.open(tmp_path, dim=48, metric=metric) as store:
        store.add(range(len(rows)), rows)
        store.build(kind)
    with vstore.open(tmp_path) as store:
        for queries, k in itertools.product((strangers, members), (1, 10)):
            hits = store.search_many(queries, k)
            assert hits.plan.startswith(kind)
            assert recall_of(hits, queries, rows, metric) >= 0.95


def test_queries_within_groups_do_not_pay_for_those_outside(tmp_path):
    rows, strangers, members = loose_groups(2000, 10, 1.5)
    with vstore.open(tmp_path, dim=48) as store:
        store.add(range(len(rows) - 100), rows[:-100])
        store.build("qgraph")
        store.add(range(len(rows) - 100, len(rows)), rows[-100:])
        store.maintain()
        assert np.mean(["far" in store.search(query, 1).plan for query in strangers]) > 0.98
        assert np.mean(["far" in store.search(query, 1).plan for query in members]) < 0.1


@pytest.mark.parametrize("kind", ["ivf_flat", "qgraph"])
def test_one_near_row_does_not_pass_for_a_group(tmp_path, kind):
    rng = np.random.default_rng(0)
    sources, lone = np.split(rng.standard_normal((1200, 48), np.float32), [1000])
    grouped = sources.repeat(20, axis=0) + rng.normal(0, 0.1, (20_000, 48)).astype("f4")
    rows = np.concatenate([grouped, lone])
    with vstore.open(tmp_path, dim=48) as store:
        store.add(range(len(rows)), rows, [{"place": row % 20} for row in range(len(rows))])
        store.build(kind)

        assert "far" not in store.search(sources[0]).plan
        for queries, where in ((lone, None), (sources[:200], {"place": {"$lt": 5}})):
            last = store.search_many(queries, where=where, exact=True).distances[:, -1:]
            singly = np.array([store.search(query, where=where).distances for query in queries])
            assert (singly <= last).mean() >= 0.95
            assert (store.search_many(queries, where=where).distances <= last).mean() >= 0.95


def test_hubs_that_are_near_to_every_row_are_no_copies(tmp_path):
    rows = np.random.default_rng(0).standard_normal((5000, 200))
    rows[:50] *= 0.3
    with vstore.open(tmp_path, dim=200) as store:
        store.add(range(len(rows)), rows)
        assert len(Trial.of_rows(store._current(), 500, 10, Workers()).queries) > 450


def test_rows_without_groups_keep_their_neighbours(store):
    assert not len(Trial.of_rows(store._current(), 2000, 10, Workers()).copies)


@pytest.mark.parametrize(("rows", "kind"), [(20_000, "flat"), (40_000, "qgraph")])
def test_a_very_high_recall_gets_an_index_that_searches_use(tmp_path, rows, kind):
    points = np.random.default_rng(0).standard_normal((rows + 300, 8)) @ MIXING[:8]
    with vstore.open(tmp_path, dim=48) as store:
        store.add(range(rows), points[:rows])
        store.build(recall=0.999)
        hits = store.search_many(points[rows:])
    assert hits.plan.startswith(kind)
    assert recall_of(hits, points[rows:], points[:rows]) >= 0.999


def test_rows_with_too_many_copies_to_stand_in_leave_searches_exact(tmp_path):
    with vstore.open(tmp_path, dim=48) as store:
        store.add(range(10_000), np.tile(VECTORS[:50], (200, 1)))
        store.build("ivf_flat")
        assert "not measured to reach" in store.search(UNSEEN[0]).plan
        with pytest.raises(vstore.InvalidInputError, match="too many copies"):
            store.evaluate()


def test_evaluate_refuses_a_search_that_can_have_no_hits(tmp_path):
    with vstore.open(tmp_path, dim=48) as store:
        with pytest.raises(vstore.InvalidInputError, match="the store is empty"):
            store.evaluate(UNSEEN)
        store.add(range(3), VECTORS[[0, 0, 0]])
        with pytest.raises(vstore.InvalidInputError, match="too few distinct rows"):
            store.evaluate()
        with pytest.raises(vstore.InvalidInputError, match="no row matches"):
            store.evaluate(UNSEEN, where={"typo": 1})


def test_queries_beside_a_fixed_effort_are_refused(store):
    with pytest.raises(vstore.InvalidInputError, match="give queries or probes"):
        store.build("ivf_flat", probes=2, queries=UNSEEN)


@pytest.mark.parametrize(
    ("slower", "few_probes"), [("qgraph", 0), ("ivf_rabitq", 0), ("qgraph", 4)]
)
def test_auto_races_lists_against_a_graph_on_islands(tmp_path, monkeypatch, slower, few_probes):
    rng = np.random.default_rng(3)
    # Islands of a hundred rows or fewer would count as copies.
    points = rng.normal(0, 5, (140, 16))[rng.integers(140, size=21_000)]
    timed, measure = [], choosing._seconds_to_search

    def handicapped(snapshot, built, recall):
        timed.append(built.index.kind)
        return measure(snapshot, built, recall) + 1000 * (built.index.kind == slower)

    monkeypatch.setattr(choosing, "_seconds_to_search", handicapped)
    monkeypatch.setattr(choosing, "_FEW_PROBES", few_probes)
    with vstore.open(tmp_path, dim=16) as store:
        store.add(range(len(points)), points + rng.standard_normal(points.shape))
        assert store.build().kind != slower
    assert timed == ([] if few_probes else ["ivf_rabitq", "qgraph"])
