"""Checks on one cluster of two nodes, which `test_ray.py` runs. By hand:

    python tools/isolated.py python -m pytest tests/integrations/cluster/checks.py

Starting an actor takes a second or two, so the checks share their stores. The last kills a node.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import ray
from click.testing import CliRunner

import vstore
from isolated import is_isolated
from vstore.cli import main
from vstore.integrations import ray as sharded
from vstore.integrations.ray import NotShardableError, ShardUnavailableError
from vstore.integrations.ray.calls import start_on

ROWS, DIM = 4000, 8
RNG = np.random.default_rng(0)
VECTORS = RNG.standard_normal((ROWS, DIM), np.float32)
VECTORS[1:5] = VECTORS[0]
QUERIES = np.vstack([VECTORS[:1], RNG.standard_normal((39, DIM), np.float32)])
METADATA = [{"n": n, "group": n % 37} if n % 11 else {} for n in range(ROWS)]
NAMES = [f"doc-{n}" for n in range(200)]
STORE_BYTES = 100 << 20
CRASHING_RESHARD = """
import os, signal, sys, ray
from vstore.integrations.ray import reshard

def die_halfway(phase, done, total):
    if done:
        os.kill(os.getpid(), signal.SIGKILL)

ray.init(address=sys.argv[1])
reshard(*sys.argv[2:], 1, progress=die_halfway)
"""

ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def live_nodes():
    return [node["NodeID"] for node in ray.nodes() if node["Alive"]]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Both nodes see `shared`. Each has a disk of its own at `local`: the second's is `disk`."""
    assert is_isolated(), "run these through tools/isolated.py"
    shared, local, disk = map(tmp_path_factory.mktemp, ["shared", "local", "disk"])
    health = {"initial_delay_ms": 0, "period_ms": 200, "failure_threshold": 3}
    address = ray.init(
        address="local",
        num_cpus=1,
        include_dashboard=False,
        object_store_memory=STORE_BYTES,
        _system_config={f"health_check_{name}": value for name, value in health.items()},
    ).address_info["gcs_address"]
    (head,) = live_nodes()
    start = [sys.executable, "-m", "ray.scripts.scripts", "start", f"--address={address}"]
    start += ["--num-cpus=1", f"--object-store-memory={STORE_BYTES}", "--disable-usage-stats"]
    start += ["--min-worker-port=0", "--max-worker-port=0", "--include-log-monitor=false"]
    script = 'mount --bind "$1" "$2" && shift 2 && exec "$@"'
    subprocess.run(["unshare", "--mount", "sh", "-c", script, "-", disk, local, *start], check=True)
    wait_until(lambda: len(live_nodes()) == 2)
    (second,) = set(live_nodes()) - {head}
    yield SimpleNamespace(
        address=address, shared=shared, local=local, disk=disk, nodes=[head, second]
    )
    ray.shutdown()


@pytest.fixture(scope="module")
def store(cluster):
    """Int ids, on the shared path."""
    with sharded.open(cluster.shared / "ints", shards=2, dim=DIM, nodes=cluster.nodes) as store:
        yield store


@pytest.fixture(scope="module")
def named(cluster):
    """String ids, on the nodes' own disks. The first write reaches only one shard."""
    layout = {"shards": 2, "dim": DIM, "metric": "cosine", "dtype": "float16"}
    with sharded.open(cluster.local / "names", nodes=cluster.nodes, **layout) as store:
        assert list(store.search(QUERIES[0])) == []
        assert store.search_many(QUERIES).ids.shape == (len(QUERIES), 0)
        store.add(NAMES[0], VECTORS[0], METADATA[0])
        for id in range(8):
            with pytest.raises(vstore.InvalidInputError, match="ids are of type str"):
                store.upsert(id, VECTORS[0])
            with pytest.raises(vstore.InvalidInputError, match="ids are of type str"):
                store.get(id)
        store.add(NAMES[1:], VECTORS[5:204], METADATA[1:200])
        yield store


@pytest.fixture(scope="module")
def single(cluster, store):
    """One store with the same rows as `store`: some in files, some recent, revised or deleted."""
    with vstore.open(cluster.shared / "single", dim=DIM) as single:
        for each in (store, single):
            each.add(range(3900), VECTORS[:3900], METADATA[:3900])
            assert each.update(where={"n": {"$gte": 500}, "group": {"$lt": 30}}, set={"a": 1})
            each.upsert(range(3800, ROWS), VECTORS[3800:], METADATA[3800:])
            assert each.update([7, 8, 3999, -1], set={"b": [1, "x"]}, unset="n") == 3
            assert each.update([9, 10, -1], vectors=-VECTORS[9:12]) == 2
            assert each.delete(range(100, 200), where={"group": {"$ne": 3}}) == 97
        yield single


def in_actor(store, shard, function):
    return ray.get(store._actors._actors[shard].__ray_call__.remote(function))


def by_id(records):
    return {record.id: record for record in records}


def test_rows_are_spread_over_both_nodes_as_ordinary_stores(cluster, named):
    assert named.nodes == tuple(cluster.nodes)
    assert not (cluster.local / "names/shard-1").exists()
    with (
        vstore.open(cluster.local / "names/shard-0", readonly=True) as first,
        vstore.open(cluster.disk / "names/shard-1", readonly=True) as second,
    ):
        assert sorted(record.id for record in [*first.scan(), *second.scan()]) == sorted(NAMES)
        assert [info.rows for info in named.shard_info()] == [len(first), len(second)]
        assert min(len(first), len(second)) > 70


def test_string_ids_and_float16_come_back(named):
    vectors = np.vstack([VECTORS[:1], VECTORS[5:204]]).astype(np.float16)
    units = vectors / np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
    nearest = np.argsort(-QUERIES @ units.T)[:, :10]
    assert named.search_many(QUERIES).ids.tolist() == np.array(NAMES)[nearest].tolist()
    assert named.get("doc-3") == vstore.Record("doc-3", vectors[3], METADATA[3])
    assert named.similar("doc-0", 9).ids.tolist() == [NAMES[n] for n in nearest[0, 1:]]


def test_reads_match_one_store(store, single):
    ids, where = [5, -1, 3999, 5, 150, *range(600, 1000)], {"group": {"$in": [1, 35]}}
    assert store.get_many(ids) == single.get_many(ids)
    assert (5 in store, 150 in store, store.get_many([])) == (True, False, [])
    assert (len(store), store.count(where)) == (ROWS - 97, single.count(where))
    assert by_id(store.scan()) == by_id(single.scan())
    assert len(store.scan(where).to_arrow()) == single.count(where)
    pages = list(store.scan(where, limit=50))
    while page := list(store.scan(where, after=pages[-1].id, limit=50)):
        pages += page
    assert pages == list(store.scan(where))
    wait_until(lambda: in_actor(store, 1, lambda shard: not shard._scans))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 3},
        {"k": 5000},
        {"where": {"group": 3, "$id": {"$lt": 200}}},
        {"where": {"group": "none"}},
        {"k": None, "max_distance": 1.6},
        {"k": 4, "max_distance": 1.6},
        {"offset": 35},
        {"group_by": "group", "k": 30, "offset": 3},
        {"group_by": "$id"},
        {"diversity": 0.6, "offset": 4, "where": {"a": 1}},
    ],
    ids=str,
)
def test_searches_match_one_store(store, single, options):
    for query in QUERIES[:3]:
        hits, expected = store.search(query, **options), single.search(query, **options)
        assert hits == expected
        assert np.array_equal([hit.vector for hit in hits], [hit.vector for hit in expected])
    assert store.similar(2, **options) == single.similar(2, **options)
    if options.keys() <= {"k", "where", "max_distance"}:
        queries = QUERIES[:2] if options.get("k") == 5000 else QUERIES
        batch = store.search_many(queries, **options)
        expected = single.search_many(queries, **options)
        assert list(batch) == list(expected)
        assert list(map(list, batch.ids)) == list(map(list, expected.ids))


def test_a_batch_brings_what_was_asked_for(store, single):
    expected = single.search_many(QUERIES)
    assert store.search_many(QUERIES, vectors=True).to_arrow() == expected.to_arrow()
    assert store.search_many(QUERIES)[1:].to_arrow() == expected[1:].to_arrow(vectors=False)
    assert len(store.search_many([])) == 0
    for repeats in (100, 900):  # Sent in pieces, and through the object store.
        bare = store.search_many(np.tile(QUERIES, (repeats, 1)), metadata=False)
        assert np.array_equal(bare.distances, np.tile(expected.distances, (repeats, 1)))
    with pytest.raises(vstore.InvalidInputError, match="vectors=True"):
        _ = bare[0][0].vector
    with pytest.raises(vstore.InvalidInputError, match="metadata=False"):
        _ = bare[0][0].metadata


def test_refused_input_changes_no_shard(store, single):
    ids, vectors, before = list(range(-20, 0)), VECTORS[:20], by_id(store.scan())
    with_nan = np.vstack([vectors[:19], np.full(DIM, np.nan)])
    for message, call in {
        "row 19 of vectors": lambda: store.upsert(ids, with_nan),
        "row 19: metadata": lambda: store.upsert(ids, vectors, [{}] * 19 + [{"a": {1}}]),
        "row 19: the id -20 stands": lambda: store.upsert([*ids[:19], -20], vectors),
        "row 19: the id 7 exists": lambda: store.add([*ids[:19], 7], vectors),
        "row 19 of vectors:": lambda: store.update(range(20), vectors=with_nan),
        "of type int": lambda: store.upsert(NAMES[:20], vectors),
        "not empty": lambda: store.delete(where={}),
        r"\$near": lambda: store.delete(where={"a": {"$near": 1}}),
        "finite": lambda: store.search_many(with_nan),
        "only one of": lambda: store.search(vectors[0], recall=0.9, exact=True),
        "stored row": lambda: store.similar(-1),
        "lately deleted": lambda: store.scan(after=-1),
        "no index named": store.drop_index,
    }.items():
        with pytest.raises(vstore.InvalidInputError, match=message):
            call()
    assert by_id(store.scan()) == before
    for name in ("transaction", "snapshot", "search_text", "search_hybrid", "export", "advise"):
        with pytest.raises(NotShardableError):
            getattr(store, name)()
    with pytest.raises(NotShardableError, match="external"):
        store.build("hnsw", bootstrap={"method": "external"})


def test_builds_and_upkeep_reach_every_shard(store, single):
    steps = []
    built = store.build("ivf_flat", recall=0.9, partitions=32, progress=lambda *s: steps.append(s))
    assert (built.kind, built.rows, built.parameters["partitions"]) == ("ivf_flat", len(store), 32)
    assert steps == [("building", done, 2) for done in range(3)]
    pairs = zip(store.search_many(QUERIES).ids, single.search_many(QUERIES).ids, strict=True)
    assert np.mean([np.isin(found, exact) for found, exact in pairs]) >= 0.9
    assert "ivf_flat" in store.search(QUERIES[0], effort=1).plan
    store.build("flat", name="other")
    assert store.rebuild("other").kind == "flat"
    store.drop_index("other")
    assert store.info().dead_rows
    store.compact()
    store.maintain()
    info = store.info()
    assert (info.rows, info.dead_rows, list(info.indexes)) == (len(single), 0, ["default"])
    assert store.verify().ok
    assert [each.problems for each in store.repair()] == [[], []]


def test_attrs_are_the_users_alone(store):
    store.attrs.update(model="m", spare=1)
    del store.attrs["spare"]
    assert dict(store.attrs) == {"model": "m"}
    with pytest.raises(vstore.InvalidInputError, match="own"):
        store.attrs["vstore.shard"] = 0


def die_after_next_commit(shard):
    write = shard._write
    shard._write = lambda *given: (write(*given), os.kill(os.getpid(), signal.SIGKILL))
    return os.getpid()


def test_a_write_whose_actor_dies_before_it_replies_is_reported_once(named):
    ids, scan = [f"new-{n}" for n in range(20)], named.scan()
    first = in_actor(named, 1, die_after_next_commit)
    named.add(ids, VECTORS[:20], [{"new": True}] * 20)
    assert in_actor(named, 1, die_after_next_commit) != first
    assert named.delete(where={"new": True}) == 20
    assert sorted(record.id for record in named.scan()) == sorted(NAMES)
    with pytest.raises(ShardUnavailableError, match="restarted during the scan"):
        list(scan)


def fail_next_write(shard):
    def fail(*_):
        del shard._write
        raise vstore.StorageError("the disk is full")

    shard._write = fail


def test_repeating_a_failed_add_finishes_it(named):
    ids = [f"new-{n}" for n in range(20)]
    in_actor(named, 1, fail_next_write)
    with pytest.raises(vstore.StorageError, match=r"(?s)shard 1 .*full.*shards \[0\] have written"):
        named.add(ids, VECTORS[:20])
    assert len(NAMES) < len(named) < len(NAMES) + 20
    named.add(ids, VECTORS[:20].copy())
    with pytest.raises(vstore.DuplicateIdError):
        named.add(ids, VECTORS[:20])
    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(named.delete, [ids] * 4)) == 20


def test_a_silent_shard_is_an_error(named, monkeypatch):
    process = in_actor(named, 0, lambda _: os.getpid())
    monkeypatch.setattr(named._actors, "timeout", 0.5)
    os.kill(process, signal.SIGSTOP)
    try:
        with pytest.raises(ShardUnavailableError, match=r"shard 0 .* no answer within 0\.5 s"):
            named.search(QUERIES[0])
    finally:
        os.kill(process, signal.SIGCONT)


def test_a_dataset_loads_without_passing_through_the_driver(named, monkeypatch):
    def rows(batch):
        numbers = batch["id"]
        vectors = np.float32(numbers[:, None] + np.arange(DIM))
        return {"key": [f"set-{n}" for n in numbers], "values": vectors, "loaded": numbers}

    # Tasks import the module afresh, so only the driver is kept from writing.
    monkeypatch.setattr("vstore.integrations.ray.writing.unpack_tables", pytest.fail)
    dataset = ray.data.range(900, override_num_blocks=3).map_batches(rows)
    assert named.upsert_dataset(dataset, id_column="key", vector_column="values") == 900
    assert named.get("set-77") == vstore.Record("set-77", np.arange(77, 85), {"loaded": 77})
    assert named.delete(where={"loaded": {"$exists": True}}) == 900
    short = ray.data.from_arrow(pa.table({"id": ["x"], "vector": [[1.0, 2.0]]}))
    with pytest.raises(vstore.InvalidInputError, match=r"^in a block .* got \(1, 2\)"):
        named.upsert_dataset(short)


def test_opening_checks_what_was_saved(cluster, store, single):
    for error, message, path, options in [
        (vstore.InvalidInputError, "has shards 2; got 3", store.path, {"shards": 3}),
        (vstore.InvalidInputError, "has dim 8; got 9", store.path, {"dim": 9}),
        (vstore.InvalidInputError, "not sharded", single.path, {"shards": 2, "dim": DIM}),
        (vstore.InvalidInputError, "holds 'ints'", cluster.shared, {"shards": 2, "dim": DIM}),
        (vstore.StoreNotFoundError, "pass shards and dim", cluster.shared / "no", {"dim": DIM}),
    ]:
        with pytest.raises(error, match=message):
            sharded.open(path, **options)
    assert not (cluster.shared / "no").exists()


def test_another_programs_shards_are_left_alone(cluster, store):
    theirs = cluster.shared / "dataset/shard-0/part.parquet"
    theirs.parent.mkdir(parents=True)
    theirs.touch()
    for call in (store.backup, lambda path: sharded.reshard(store.path, path, 2)):
        with pytest.raises(vstore.InvalidInputError, match="holds 'shard-0'"):
            call(theirs.parents[1])
    assert list(theirs.parents[1].rglob("*")) == [theirs.parent, theirs]


def test_racing_creators_agree_on_one_store(cluster):
    def create(dim):
        try:
            with sharded.open(cluster.local / "raced", shards=1, dim=dim) as store:
                return store.shard_info()[0].dim
        except vstore.InvalidInputError as error:
            return int(re.search(r"has dim (\d+)", str(error))[1])

    with ThreadPoolExecutor(3) as threads:
        assert len(set(threads.map(create, [2, 3, 4]))) == 1


def test_an_interrupted_creation_is_finished_by_the_next(cluster, monkeypatch):
    path = cluster.local / "interrupted"
    with monkeypatch.context() as patch:
        patch.setattr("vstore.integrations.ray.sites.Site.publish", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            sharded.open(path, shards=1, dim=DIM, nodes=cluster.nodes[1:])
    with pytest.raises(vstore.StoreNotFoundError):
        sharded.open(path)
    with sharded.open(path, shards=1, dim=DIM) as store:
        assert store.nodes == (cluster.nodes[1],)


def test_a_backup_opens_only_while_its_shards_are_in_place(cluster, named):
    here, there = cluster.local / "backup", cluster.disk / "backup"
    named.backup(here)
    with pytest.raises(vstore.InvalidInputError, match="a store is at"):
        named.backup(here)
    with vstore.open(there / "shard-1", readonly=True) as shard:
        assert len(shard) == named.shard_info()[1].rows
    shutil.copytree(there / "shard-1", here / "shard-1")
    with pytest.raises(vstore.CorruptionError, match="separate copies"):
        sharded.open(here)
    shutil.rmtree(there / "shard-1")
    shutil.rmtree(here / "shard-1")
    with pytest.raises(ShardUnavailableError, match="no live node has shard 1 of 2"):
        sharded.open(here, shards=2, dim=DIM)
    shutil.copytree(here / "shard-0", there / "shard-1")
    with pytest.raises(vstore.CorruptionError, match="'number': 1"):
        sharded.reshard(here, cluster.local / "never", 1)
    (here / "shards.json").write_text("{")
    with pytest.raises(vstore.CorruptionError, match=r"shards\.json is damaged"):
        sharded.open(here)


def test_an_unfinished_reshard_does_not_open_and_can_be_run_again(cluster, store, single):
    target = cluster.local / "resharded"

    def write_to_the_source(phase, done, total):
        if done == total:
            single.attrs["changed"] = True

    with pytest.raises(vstore.BusyError, match="changed during the copy"):
        sharded.reshard(single.path, target, 1, progress=write_to_the_source)
    arguments = [cluster.address, store.path, target]
    crash = subprocess.run([sys.executable, "-c", CRASHING_RESHARD, *arguments], check=False)
    assert crash.returncode == -signal.SIGKILL
    with pytest.raises(vstore.StoreNotFoundError, match="unfinished copy"):
        sharded.open(target, shards=1, dim=DIM)

    store.attrs["model"] = "m"
    store.build("ivf_flat", probes=3, upkeep="manual")
    command = ["reshard", store.path, str(target), "--shards", "3", "--json"]
    assert json.loads(CliRunner().invoke(main, command).stdout)["rows"] == len(single)
    with sharded.open(target, readonly=True) as copy:
        assert (copy.shards, dict(copy.attrs)) == (3, {"model": "m"})
        ids = list(range(ROWS))
        assert copy.get_many(ids) == single.get_many(ids)
        index = copy.info().indexes["default"]
        assert (index.rows, index.parameters["probes"], index.upkeep) == (len(single), 3, "manual")
        with pytest.raises(vstore.ReadOnlyError):
            copy.delete(1)
    with pytest.raises(vstore.ClosedError):
        len(copy)
    assert "a store is at" in CliRunner().invoke(main, command).stderr


def test_the_manuals_sample_runs(cluster, monkeypatch):
    page = Path(__file__).parents[3].joinpath("docs/sharding.md").read_text("utf-8")
    code = "".join(re.findall(r"```py\n(.*?)```", page, re.DOTALL))
    monkeypatch.setattr(ray, "init", lambda **_: None)
    exec(code.replace("/data", str(cluster.local)), names := {})
    assert names["hits"][0].id == 20


def test_a_lost_node_is_an_error_until_another_node_has_its_files(cluster, store, single, named):
    raylet = ray.get(start_on(cluster.nodes[1], os.getppid))
    os.kill(raylet, signal.SIGKILL)
    wait_until(lambda: len(live_nodes()) == 1)
    for call in (lambda: named.search(QUERIES[0]), named.count, named.info, store.scan):
        with pytest.raises(ShardUnavailableError, match="shard 1 on node"):
            call()
    with pytest.raises(ShardUnavailableError, match="no live node has shard 1"):
        sharded.open(named.path, shards=2, dim=DIM)
    store.close()
    with sharded.open(store.path) as moved:
        assert moved.nodes == (cluster.nodes[0],) * 2
        assert by_id(moved.scan()) == by_id(single.scan())
