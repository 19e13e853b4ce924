"""What needs no cluster, and one test that runs the checks in cluster/ cut off from the network."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from xxhash import xxh3_64_intdigest

import vstore
from isolated import isolated
from vstore.api.ids import check_ids
from vstore.api.searching import SearchOptions
from vstore.integrations import ray as sharded
from vstore.integrations.ray.layout import Layout, make_shard, open_shard, shards_of
from vstore.integrations.ray.merging import Gathered, merge
from vstore.integrations.ray.parcels import Answer, Parcel
from vstore.integrations.ray.shard import Shard
from vstore.kernels.found import distances_of


@pytest.mark.skipif(sys.platform != "linux", reason="needs a network namespace")
def test_on_a_cluster_of_two_nodes(tmp_path):
    checks = Path(__file__).with_name("cluster") / "checks.py"
    command = isolated(sys.executable, "-m", "pytest", str(checks), f"--basetemp={tmp_path}")
    run = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert run.returncode == 0, run.stdout + run.stderr


def test_no_cluster_is_started_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr("ray.init", pytest.fail)
    with pytest.raises(vstore.InvalidInputError, match=r"call ray\.init"):
        sharded.open(tmp_path, shards=2, dim=4)


def test_every_call_of_a_store_is_offered_or_refused():
    calls = [name for name in dir(vstore.Store) if not name.startswith("_") and name != "attrs"]
    assert [name for name in calls if not hasattr(sharded.ShardedStore, name)] == []


@pytest.fixture
def layout(tmp_path):
    """Of one shard, which a plain `Shard` can serve."""
    layout = Layout("store", 1, 8, "euclidean", "float32", "ready")
    make_shard(str(tmp_path), layout, 0, "node")
    return layout


@pytest.mark.parametrize("change", [{"dim": 9}, {"metric": "cosine"}, {"dtype": "float16"}])
def test_a_shard_refuses_a_layout_that_misdescribes_it(tmp_path, layout, change):
    with pytest.raises(vstore.CorruptionError, match=r"shards\.json"):
        open_shard(str(tmp_path), replace(layout, **change), 0)


def test_a_large_shard_sends_no_damaged_id(tmp_path, layout, monkeypatch):
    vectors = np.random.default_rng(0).random((2000, 8), np.float32)
    with open_shard(str(tmp_path), layout, 0) as store:
        store.add(range(2000), vectors)
    with open(tmp_path / "shard-0/0.keys", "r+b") as keys:
        keys.write(b"\x55")
    monkeypatch.setattr("vstore.engine.saved_index.CHECKED_WHOLE_BYTES", 0)
    shard = Shard(str(tmp_path), layout, 0, {}, 1)
    with pytest.raises(vstore.CorruptionError, match="keys"):
        shard.rank(vectors[0], 1, None, SearchOptions())
    shard.close()


def test_ids_keep_their_shards_from_release_to_release():
    # SplitMix64's first outputs for the seed 0.
    states = np.array([1, 2, 3], np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    outputs = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    placed = shards_of(check_ids(states.astype(np.int64)), 1000)
    assert placed.tolist() == [output % 1000 for output in outputs]
    names = ["a", "é", "doc-17"]
    keys = [xxh3_64_intdigest(name.encode()) >> 1 for name in names]
    assert shards_of(check_ids(names), 1000).tolist() == shards_of(check_ids(keys), 1000).tolist()


@pytest.mark.parametrize("ids", [range(0, 64_000, 8), [f"doc-{n}" for n in range(8000)]])
def test_patterned_ids_spread_evenly(ids):
    assert np.abs(np.bincount(shards_of(check_ids(ids), 8), minlength=8) - 1000).max() < 120


@pytest.mark.parametrize("k", [1, 4, 100])
def test_merging_keeps_the_nearest_and_orders_ties_by_id(k):
    rng, answers, pairs = np.random.default_rng(k), [], [[] for _ in range(30)]
    ids = iter(rng.permutation(1000) - 500)
    for _ in range(3):
        counts = rng.integers(0, 6, len(pairs))
        runs = [np.sort(rng.choice([-2.5, -1e-9, -0.0, 0.0, 1, 3e30], n)) for n in counts]
        distances = np.concatenate(runs).astype(np.float32)
        keys = np.array([next(ids) for _ in distances])
        answers.append(Answer(Parcel(keys, None, None, None), distances, counts, ""))
        for query, *pair in zip(np.repeat(range(30), counts), distances, keys, strict=True):
            pairs[query].append(tuple(pair))
    found, counts = merge(answers, k, Gathered(Layout("", 3, 1, "dot", "float32", "ready")))
    expected = [sorted(each)[:k] for each in pairs]
    assert counts.tolist() == list(map(len, expected))
    merged = list(zip(distances_of(found), found[0], strict=True))
    assert merged == [pair for each in expected for pair in each]
