"""What a handle on a GPU promises beyond the contract of every index."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import vstore

METRICS = ["euclidean", "cosine", "dot"]
LISTS = {"partitions": 4, "probes": 4}


def test_follows_commits_compaction_and_old_snapshots(stored, normal, monkeypatch):
    monkeypatch.setattr("vstore.gpu.residence._SPARE_ROWS", 8)
    rows, queries = stored(normal(40)), normal(2)
    rows.check(queries, 3)
    with rows.store.snapshot() as before, vstore.open(rows.store.path) as other:
        first = rows.store.search_many(queries, 3).ids.tolist()
        rows.add(queries + np.float32(0.01), other)
        rows.check(queries, 3)
        rows.add(normal(30))
        rows.delete([40, *first[0]])
        rows.check(queries, 3)
        other.compact()
        rows.check(queries, 3)
        assert before.search_many(queries, 3).ids.tolist() == first
        rows.check(queries, 3)


def test_a_commit_uploads_only_its_own_rows(stored, normal, device, monkeypatch):
    rows, query, written = stored(normal(200)), normal(1), []
    rows.check(query, 1)
    write = device.write
    monkeypatch.setattr(device, "write", lambda to, x: (written.append(x.size), write(to, x)))
    rows.add(normal(2))
    rows.check(query, 1)
    assert sorted(written) == [6, 12]


@pytest.mark.parametrize("stop", [0, 4, 12, 90], ids=["none", "fewer than k", "few", "most"])
@pytest.mark.parametrize("kind", [None, "cagra"])
def test_filters_are_exact(stored, normal, kind, stop):
    rows = stored(normal(120), kind)
    rows.delete([1])
    plan = rows.check(normal(2), 5, np.arange(120) < stop, where={"n": {"$lt": stop}})
    assert plan.startswith(f"exact scan of {max(stop - 1, 0)} matching rows, on ")


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("resident", [0, 30_000], ids=["nothing", "codes"])
def test_rows_that_do_not_fit_are_read_from_the_file(stored, normal, room, metric, resident):
    rows = stored(normal(150), metric=metric)
    rows.add(normal(3))
    rows.delete([5, 70])
    room(resident)
    rows.check(normal(5), 4)


def test_ivf_pq_needs_only_its_own_codes_and_the_others_say_so(stored, normal, room):
    vectors, queries = normal(100), normal(2)
    small, large = stored(vectors, "ivf_pq", **LISTS), stored(vectors, "ivf_flat", **LISTS)
    room(0)
    assert small.check(queries, 3).startswith("ivf_pq")
    with pytest.raises(vstore.DeviceError, match=r"GPU .* too little memory for the ivf_flat"):
        large.store.search(queries[0])
    large.check(queries, 3, exact=True)


def test_a_full_gpu_drops_what_is_resident_and_then_streams(stored, normal, device, monkeypatch):
    if not hasattr(device, "capacity"):
        pytest.skip("only the simulator's memory can be set")
    rows, before = stored(normal(100)), device.held_bytes()
    monkeypatch.setattr(device, "workspace", 2048)
    hits = rows.store.search(normal(1)[0])
    monkeypatch.setattr(device, "capacity", device.held_bytes() + 100)
    rows.check(normal(1), 3)
    rows.store.close()
    assert (device.held_bytes(), len(hits)) == (before, 10)
    monkeypatch.setattr(device, "capacity", before + 10)
    with pytest.raises(vstore.DeviceError, match="too little GPU memory"):
        stored(normal(5)).store.search(normal(1)[0])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("scale", [1, 1e-24, 1e-41])
def test_rows_that_float16_cannot_tell_apart(stored, normal, monkeypatch, metric, scale):
    for module in ("exact", "rescoring"):
        monkeypatch.setattr(f"vstore.gpu.{module}.MOST_KEPT", 32)
    far = np.float32(3000) * normal(2)
    vectors = (far[np.arange(100) % 2] + normal(100)) * np.float32(scale)
    stored(vectors, metric=metric).check((far + normal(2)) * np.float32(scale), 3)


def test_more_hits_than_a_shortlist_holds(stored, normal):
    rows = stored(normal(1100, 2), "ivf_flat", **LISTS)
    assert rows.check(normal(1, 2), 1050).startswith("exact")


@pytest.mark.parametrize(
    "parameters",
    [{"subquantizers": 3}, {"codebook_size": 40}, {"codebook_size": 256}, {"rerank": 60}],
    ids=["odd", "bytes", "too large for shared memory", "rerank"],
)
def test_every_shape_of_product_code_ranks_well(stored, normal, monkeypatch, parameters):
    monkeypatch.setattr("vstore.gpu.product._SPARE_ROWS", 4)
    monkeypatch.setattr("vstore.gpu.product.MOST_SHARED_BYTES", 2048)
    monkeypatch.setattr("vstore.gpu.rescoring._GROWTH", 1024)
    vectors = normal(200)
    vectors[::2] += 100  # Anchors the lists.
    rows = stored(vectors, "ivf_pq", **LISTS, **parameters)
    assert rows.check(vectors[:2] + np.float32(0.01), 1).startswith("ivf_pq")


@pytest.mark.parametrize("kind", ["ivf_flat", "cagra"])
def test_a_query_among_deleted_rows_is_answered_exactly(stored, normal, kind):
    effort = {"partitions": 8, "probes": 1} if kind == "ivf_flat" else {"ef_search": 6}
    rows, query = stored(normal(200), kind, **effort), normal(1)
    rows.delete(np.argsort(rows.distances(query)[0])[:30])
    assert rows.check(query, 5).startswith("exact")


def test_a_query_in_a_small_list_probes_more(stored, normal):
    vectors = normal(100)
    vectors[:3] += 1000
    rows = stored(vectors, "ivf_flat", partitions=16, probes=1)
    assert rows.store.search(vectors[0], 5).plan.startswith("ivf_flat index, probes=4")


@pytest.mark.parametrize("kind", ["qgraph", "hnsw", "nsw"])
def test_other_graphs_are_walked_too(stored, normal, kind):
    rows = stored(normal(100), kind, ef_search=20)
    rows.add(query := normal(1))
    assert rows.check(query, 3).startswith(f"{kind} index, ef_search=20, and 1 newer")


@pytest.mark.parametrize("kind", ["ivf_rabitq", "sketch"])
def test_a_kind_with_no_kernel_is_passed_over(stored, normal, kind):
    assert f"does not search {kind}" in stored(normal(50), kind).check(normal(1), 3)


def test_shaped_searches_agree_with_the_cpu(tmp_path, normal, is_simulated):
    vectors, query = normal(60), normal(1)[0]
    with vstore.open(tmp_path, dim=6) as cpu, vstore.open(tmp_path, device="cuda") as gpu:
        metadata = [{"third": n % 3, "text": f"word{n % 7}"} for n in range(60)]
        assert len(gpu.search(query)) == 0
        gpu.add([f"id{n}" for n in range(60)], vectors, metadata)
        for search in (
            lambda store: store.search(query, None, max_distance=2.5),
            lambda store: store.search(query, 3, offset=2, diversity=0.5),
            lambda store: store.similar("id4", 2, group_by="third"),
            lambda store: store.search_hybrid(query, "word3", 4),
        ):
            assert list(search(gpu)) == list(search(cpu))
            assert ", on " in search(gpu).plan
        assert gpu.search_text("word3").plan.endswith("on the CPU")
        assert gpu.search_many(vectors[:0]).ids.shape == (0, 10)
        assert (gpu.device, cpu.device) == ("cuda", "cpu")


@pytest.mark.parametrize("value", [np.nan, np.inf, -2e15, 0])
def test_a_bad_query_is_refused(stored, normal, value):
    store, queries = stored(normal(5), metric="cosine").store, normal(2)
    queries[1] = value
    with pytest.raises(vstore.InvalidInputError, match="query at row 1"):
        store.search_many(queries)
    with pytest.raises(vstore.InvalidInputError, match=r"the query (must|is)"):
        store.search(queries[1], where={"n": 1})


def test_threads_share_a_handle(stored, normal):
    rows = stored(normal(50))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda query: rows.check(query[None], 3), normal(6)))
