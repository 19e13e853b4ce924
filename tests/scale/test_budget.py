"""Builds under a memory budget."""

import resource

import numpy as np
import pytest

import vstore
from vstore.storage import memory
from vstore.tuning import budget

MIB = 1 << 20
RNG = np.random.default_rng(0)
POINTS = (RNG.standard_normal((40_100, 6)) @ RNG.standard_normal((6, 24))).astype(np.float32)
VECTORS, QUERIES = POINTS[:40_000], POINTS[40_000:]
TRUTH = np.array([np.linalg.norm(VECTORS - query, axis=1).argsort()[:10] for query in QUERIES])


@pytest.fixture
def store(tmp_path):
    with vstore.open(tmp_path, dim=24) as store:
        store.add(range(len(VECTORS) - 5), VECTORS[:-5])
        store.add(range(len(VECTORS) - 5, len(VECTORS)), VECTORS[-5:])
        yield store


def recall_of(store):
    found = store.search_many(QUERIES).ids
    return np.mean([np.isin(*pair).mean() for pair in zip(found, TRUTH, strict=True)])


def phases_of(work, *arguments, **options):
    phases = set()
    work(*arguments, progress=lambda phase, *_: phases.add(phase), **options)
    return phases


@pytest.mark.parametrize("kind", ["ivf_rabitq", "ivf_pq", "flat"])
def test_a_build_in_parts_gives_the_asked_recall(store, kind):
    assert store.build(kind, memory=MIB).rows == len(VECTORS)
    assert recall_of(store) >= (1 if kind == "flat" else 0.95)
    assert store.search(QUERIES[0]).plan.startswith(kind)
    assert store.search_many(VECTORS[-200:], 1).ids.ravel().tolist() == list(range(39_800, 40_000))


@pytest.mark.parametrize(
    ("kind", "memory", "parameters"),
    [("ivf_rabitq", 7 * MIB, {"partitions": 100, "probes": 2}), ("flat", MIB, {})],
)
def test_parts_change_no_byte_while_the_whole_sample_fits(store, kind, memory, parameters):
    store.delete(range(0, 5000, 3))
    store.build(kind, name="whole", **parameters)
    phases = phases_of(store.build, kind, name="parts", memory=memory, **parameters)
    assert ("merging" in phases) == (kind != "flat")
    whole, parts = (store._current().indexes[name].data().arrays for name in ("whole", "parts"))
    np.testing.assert_equal(parts, whole)


@pytest.mark.parametrize(("metric", "dtype"), [("cosine", "float16"), ("dot", "float32")])
def test_a_list_longer_than_a_part_keeps_every_row(tmp_path, metric, dtype):
    with vstore.open(tmp_path, dim=24, metric=metric, dtype=dtype) as store:
        store.add(range(30_000), np.where(np.arange(30_000)[:, None] % 3, 1, VECTORS[:30_000]))
        store.build("ivf_rabitq", memory=MIB, bits=1, probes=1)
        labels = store._current().indexes["default"].data().arrays["labels"]
        assert np.array_equal(np.sort(labels[labels >= 0]), np.arange(30_000))


def test_rebuilds_upkeep_and_compaction_keep_the_budget(store):
    store.build("ivf_rabitq", memory=1e6 + 2**20, probes=4, upkeep="manual")
    with vstore.open(store.path) as reopened:
        assert "merging" in phases_of(reopened.rebuild)
        reopened.upsert(range(100), VECTORS[:100])
        assert "merging" in phases_of(reopened.maintain)
        assert "merging" in phases_of(reopened.compact)
        assert "merging" not in phases_of(reopened.build, "ivf_rabitq", probes=4)


@pytest.mark.parametrize(
    "arguments",
    [
        {"index": "qgraph"},
        {"index": "hnsw"},
        {"index": "ivf_flat"},
        {"index": "sketch"},
        {"index": "ivf_pq", "partitions": 1000},
    ],
)
def test_a_kind_that_cannot_fit_is_refused_before_any_work(store, arguments):
    with pytest.raises(vstore.InvalidInputError, match=r"needs about .* got memory=1,048,576"):
        store.build(**arguments, memory=MIB, progress=lambda *_: pytest.fail("it began"))


@pytest.mark.parametrize("memory", [0, -1, 1000, 1.5, float("inf"), True, "1GB"])
def test_a_bad_budget_is_explained(store, memory):
    with pytest.raises(vstore.InvalidInputError, match="memory, in bytes, must be an int"):
        store.build(memory=memory)


def test_auto_fits_the_budget_and_the_free_memory(store, monkeypatch):
    built = store.build(memory=2 * MIB)
    assert (built.kind, built.parameters["bits"]) == ("ivf_rabitq", 4)
    assert recall_of(store) >= 0.95
    monkeypatch.setattr(budget, "free_memory", lambda: VECTORS.nbytes)
    assert store.build(memory=2**40).kind == "ivf_rabitq"


def test_the_usual_budget_refuses_no_named_kind(store, monkeypatch):
    monkeypatch.setattr(budget, "free_private_memory", lambda: 0)
    assert store.build("ivf_flat", probes=1).kind == "ivf_flat"
    assert "merging" in phases_of(store.build, "ivf_pq", partitions=1000, probes=1)


@pytest.mark.parametrize(
    ("kind", "limit"),
    [("ivf_flat", {"memory": MIB}), ("qgraph", {"memory": MIB}), ("auto", {"max_bytes": 60_000})],
)
def test_an_index_past_its_limit_holds_up_no_other_upkeep(tmp_path, kind, limit):
    with vstore.open(tmp_path, dim=24) as store:
        store.add(range(1000), VECTORS[:1000])
        store.build(kind, upkeep="manual", **limit)
        store.build("flat", name="other", upkeep="manual")
        store.add(range(1000, 20_000), VECTORS[1000:20_000])
        with pytest.raises(vstore.InvalidInputError, match="llow more"):
            store.maintain()
        assert store.info().indexes["other"].newer_rows == 0
        store.delete(range(0, 20_000, 4))
        store.compact()
        index = store.info().indexes["default"]
        assert (store.info().dead_rows, index.rows, index.newer_rows) == (0, 750, 14_250)
        for row in (1, 999, 1001, 19_999):
            assert store.search(VECTORS[row]).ids[0] == row
        assert store.verify().ok


def test_auto_leaves_a_graph_that_has_outgrown_its_budget(tmp_path):
    with vstore.open(tmp_path, dim=24) as store:
        store.add(range(9000), VECTORS[:9000])
        assert store.build(memory=4 * MIB, upkeep="manual").kind == "qgraph"
        store.add(range(9000, 10_000), VECTORS[9000:10_000])
        store.maintain()
        assert store.info().indexes["default"].kind in budget.STREAMING


@pytest.mark.parametrize(
    ("files", "free"),
    [
        ({}, 800 * 1024),
        ({"proc/self/cgroup": "0::/a/b\n", "groups/a/b/memory.max": "max\n"}, 800 * 1024),
        (
            {
                "proc/self/cgroup": "0::/a/b\n",
                "groups/a/b/memory.max": "9000\n",
                "groups/a/memory.high": "5000\n",
                "groups/a/memory.stat": "anon 1000\nfile 3000\nshmem 500\n",
            },
            3500,
        ),
        (
            {
                "proc/self/cgroup": "5:cpu:/x\n4:blkio,memory:/docker/unseen\n0::/\n",
                "groups/memory/memory.limit_in_bytes": "6000\n",
                "groups/memory/memory.stat": "total_cache 4000\ntotal_rss 2000\n",
            },
            4000,
        ),
    ],
)
def test_the_tightest_container_limit_counts(tmp_path, monkeypatch, files, free):
    meminfo = {"proc/meminfo": "MemTotal:  900 kB\nMemAvailable:  800 kB\n"}
    for name, text in (meminfo | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "PROC", tmp_path / "proc")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path / "groups")
    assert memory.free_memory() == memory.free_private_memory() == free
    monkeypatch.setattr(memory, "_sharers", 1)  # So that it is put back.
    memory.share_among(4)
    assert memory.free_private_memory() == free // 4


@pytest.mark.parametrize(("limit", "left"), [(resource.RLIMIT_AS, 1), (resource.RLIMIT_DATA, 8)])
def test_the_limits_of_the_process_count(tmp_path, monkeypatch, limit, left):
    (tmp_path / "self").mkdir()
    (tmp_path / "self/status").write_text("Name:\tpython\nVmSize:\t 9 kB\nVmData:\t 2 kB\n")
    monkeypatch.setattr(memory, "PROC", tmp_path)
    limits = {limit: (10 * 1024, -1)}
    monkeypatch.setattr(
        resource, "getrlimit", lambda kind: limits.get(kind, (resource.RLIM_INFINITY,) * 2)
    )
    assert memory.free_private_memory() == left * 1024
