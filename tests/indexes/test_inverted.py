"""What is particular to the inverted-list indexes. The contract suite covers the rest."""

import dataclasses

import numpy as np
import pytest

from vstore import CorruptionError
from vstore.indexes import front_sizing
from vstore.indexes.registry import build_index, implementation
from vstore.kernels.batches import run_search
from vstore.kernels.found import rows_of
from vstore.kernels.rows import rows_for
from vstore.kernels.workers import Workers
from vstore.vectors import Vectors

K = 10
CODED = [
    ("ivf_pq", {}),
    ("ivf_pq", {"subquantizers": 7, "codebook_size": 5}),
    ("ivf_pq", {"subquantizers": 9, "codebook_size": 200}),
    *(("ivf_rabitq", {"bits": bits}) for bits in (1, 2, 3, 7, 8)),
]
KINDS = [("ivf_flat", {}), ("ivf_pq", {}), ("ivf_rabitq", {})]


def latent(rows, dim, rank, noise=0.05):
    rng = np.random.default_rng(dim)
    flat = rng.standard_normal((rows, rank)) @ rng.standard_normal((rank, dim))
    return (flat + noise * rng.standard_normal((rows, dim))).astype(np.float32)


def build(kind, base, metric="euclidean", threads=2, **parameters):
    vectors = Vectors.of(base, metric)
    return build_index(kind, vectors, np.arange(len(base)), parameters, Workers(threads)), vectors


def search(index, vectors, queries, probes, k=K, excluded=None):
    """Straight through the index's kernel, where the searcher might choose a scan."""
    method, rows = (
        implementation(index.kind).method(index, vectors),
        rows_for(vectors, excluded=excluded),
    )
    return rows_of(run_search(method.search, rows, method.index, queries, k, probes, 1, Workers()))


def nearest(base, queries, metric="euclidean", k=K):
    base, queries = base.astype(np.float64), queries.astype(np.float64)
    if metric == "cosine":
        base /= np.linalg.norm(base, axis=1, keepdims=True)
    if metric == "euclidean":
        scores = np.stack([np.square(base - query).sum(axis=1) for query in queries])
    else:
        scores = -queries @ base.T
    return np.argsort(scores, axis=1, kind="stable")[:, :k]


def recall(found, truth):
    return np.mean([np.isin(b, a).mean() for a, b in zip(found, truth, strict=True)])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
@pytest.mark.parametrize(("kind", "parameters"), CODED)
def test_bounds_lose_almost_nothing_when_every_list_is_probed(kind, parameters, metric):
    rows = latent(2040, 45, 20)
    index, vectors = build(kind, rows[40:], metric, **parameters)
    assert index.parameters.items() >= parameters.items()
    assert (
        recall(search(index, vectors, rows[:40], 99), nearest(rows[40:], rows[:40], metric)) > 0.99
    )


def test_ivf_flat_is_exact_within_the_nearest_lists():
    rows = latent(3020, 40, 30)
    index, vectors = build("ivf_flat", rows[20:], partitions=300)
    centres = index.arrays["centres"][:, :40]
    owners = nearest(centres, rows[20:], k=1).ravel()
    for query in rows[:20, None]:
        probed = np.flatnonzero(np.isin(owners, nearest(centres, query, k=7)))
        expected = probed[nearest(rows[20:][probed], query)]
        assert np.array_equal(search(index, vectors, query, 7), expected)


@pytest.mark.parametrize(
    ("metric", "dtype", "offset"),
    [("euclidean", "float32", 0), ("euclidean", "float32", 500), ("cosine", "float16", 0)],
)
def test_pruning_dimensions_loses_nothing(metric, dtype, offset, monkeypatch):
    monkeypatch.setattr(front_sizing, "_FEWEST_ROWS", 0)
    rows = latent(6030, 203, 12, noise=0.2) + np.float32(offset)
    rows[100:120] = rows[0]
    base, queries = rows[30:].astype(dtype), rows[:30]
    index, vectors = build("ivf_flat", base, metric, partitions=8)
    assert index.search_bytes < len(base) * 203 / 2
    assert np.array_equal(search(index, vectors, queries, 8), nearest(base, queries, metric))
    alone, _ = build("ivf_flat", base, metric, threads=1, partitions=8)
    assert all(np.array_equal(alone.arrays[name], index.arrays[name]) for name in index.arrays)


def test_a_flat_spectrum_is_not_pruned(monkeypatch):
    monkeypatch.setattr(front_sizing, "_FEWEST_ROWS", 0)
    index, _ = build("ivf_flat", latent(3000, 128, 1, noise=10))
    assert index.search_bytes > 3000 * 128


@pytest.mark.parametrize(("kind", "parameters"), [*KINDS, ("ivf_pq", {"rerank": 60})])
def test_clusters_far_apart_keep_their_precision(kind, parameters):
    rows = latent(3030, 32, 32)
    rows += np.random.default_rng(0).choice([-1e5, 1e5], (3, 32))[np.arange(3030) % 3].astype("f4")
    index, vectors = build(kind, rows[30:], partitions=12, **parameters)
    assert recall(search(index, vectors, rows[:30], 8), nearest(rows[30:], rows[:30])) > 0.95


@pytest.mark.parametrize("kind", ["ivf_pq", "ivf_rabitq"])
def test_long_codes_do_not_overflow(kind):
    rows = np.repeat(latent(310, 40, 40), 120, axis=1)
    parameters = {"subquantizers": 1200, "rerank": 30} if kind == "ivf_pq" else {"bits": 8}
    index, vectors = build(kind, rows[10:], **parameters)
    assert recall(search(index, vectors, rows[:10], 1), nearest(rows[10:], rows[:10])) > 0.95


def test_rerank_is_the_number_of_rows_rescored():
    rows = latent(4040, 32, 32)
    truth, recalls = nearest(rows[40:], rows[:40]), []
    for rerank in (1, 10, 200, 10**9):
        index, vectors = build("ivf_pq", rows[40:], subquantizers=4, partitions=1, rerank=rerank)
        recalls.append(recall(search(index, vectors, rows[:40], 1), truth))
    assert recalls[0] == recalls[1] < 0.5 < recalls[2] < recalls[3] == 1


@pytest.mark.parametrize(
    ("kind", "parameters"), [*KINDS, ("ivf_pq", {"rerank": 20, "subquantizers": 2})]
)
def test_rows_far_from_all_others_find_themselves(kind, parameters):
    base = latent(3000, 48, 6)
    base[:20] = 300 * np.random.default_rng(0).standard_normal((20, 48))
    index, vectors = build(kind, base, partitions=5, **parameters)
    assert search(index, vectors, base[:20], 1, k=1).ravel().tolist() == list(range(20))


@pytest.mark.parametrize(("kind", "parameters"), [*KINDS, ("ivf_pq", {"rerank": 40})])
def test_the_search_goes_past_excluded_rows(kind, parameters):
    rows = latent(3020, 24, 24)
    index, vectors = build(kind, rows[20:], partitions=4, **parameters)
    excluded = np.packbits(np.arange(3000) % 100 != 0, bitorder="little")
    found = search(index, vectors, rows[:20], 4, excluded=excluded)
    assert recall(found, 100 * nearest(rows[20::100], rows[:20])) > 0.99


@pytest.mark.parametrize(("kind", "parameters"), [*KINDS, CODED[2], ("ivf_pq", {"rerank": 20})])
def test_damage_in_any_array_is_refused_or_harmless(kind, parameters):
    base, rng = latent(700, 20, 20), np.random.default_rng(0)
    index, vectors = build(kind, base, partitions=5, **parameters)
    for name, array in index.arrays.items():
        noise = np.frombuffer(rng.bytes(array.nbytes), array.dtype).reshape(array.shape)
        damaged = dataclasses.replace(index, arrays={**index.arrays, name: noise})
        if name.endswith("starts"):
            with pytest.raises(CorruptionError):
                search(damaged, vectors, base[:5], 3)
        else:
            firsts = search(damaged, vectors, base[:5], 3)[:, 0]
            # A search that came up short marks its first hit with -1.
            assert ((firsts >= -1) & (firsts < 700)).all()
