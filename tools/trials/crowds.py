"""Many threads, processes, stores and commits, and hosts that allow little."""

import multiprocessing
import os
import random
import re
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import vstore
from trials import stage
from trials.power import mounted
from trials.stage import DIM, VECTORS, Outcomes, outcome, outcome_in_child

_CONTENDED_IDS = 5000
_COUNTER = -1
_SEARCH_SCRIPT = """
import sys, vstore
with vstore.open(sys.argv[1], readonly=True) as store:
    assert store.search(store.get("recent").vector, 1)[0].id == "recent"
    assert store.verify().ok
"""


def status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def contend(scratch: Path, seconds: float, calls: dict[str, int], kind: str = "qgraph") -> Outcomes:
    """Four processes of four threads. One outcome a process, and one for the end state."""
    path, fork = scratch / "contended", multiprocessing.get_context("fork")
    names = ["upsert", "increment", "search", "read", "build", "compact"]
    counts, latest = fork.Array("q", len(names)), fork.Value("q", 0)
    vectors = np.random.default_rng(0).random((_CONTENDED_IDS + 1, DIM), np.float32)

    def upsert(store: vstore.Store, rng: random.Random) -> None:
        ids, stamp = rng.sample(range(_CONTENDED_IDS), rng.choice([1, 20, 1100])), rng.random()
        batch = vectors[ids]
        batch[:, 0] = stamp
        store.upsert(ids, batch, [{"stamp": float(batch[0, 0])}] * len(ids))

    def increment(store: vstore.Store, rng: random.Random) -> None:
        with store.transaction() as txn:
            count = txn.get(_COUNTER).metadata["count"] + 1
            if rng.random() < 0.5:
                txn.update(_COUNTER, set={"count": count})
            else:
                txn.upsert(_COUNTER, vectors[_COUNTER], {"count": count})
        with latest.get_lock():
            latest.value = max(latest.value, count)

    def search(store: vstore.Store, rng: random.Random) -> None:
        where = rng.choice([None, {"stamp": {"$gte": 0}}])
        hits = store.search(vectors[rng.randrange(_CONTENDED_IDS)], 20, where=where)
        assert len(set(hits.ids.tolist())) == 20
        assert all(hit.metadata["stamp"] == hit.vector[0] for hit in hits if hit.id != _COUNTER)

    def read(store: vstore.Store, rng: random.Random) -> None:
        acknowledged = latest.value
        assert store.get(_COUNTER).metadata["count"] >= acknowledged
        assert len(store) == _CONTENDED_IDS + 1

    jobs = [upsert, increment, search, read, lambda s, _: s.rebuild(), lambda s, _: s.compact()]

    def work(store: vstore.Store, seed: int) -> None:
        rng = random.Random(seed)
        while time.monotonic() < deadline:
            (job,) = rng.choices(range(len(jobs)), [20, 20, 30, 30, 0.5, 0.5])
            jobs[job](store, rng)
            with counts.get_lock():
                counts[job] += 1

    def process(number: int) -> None:
        signal.alarm(int(seconds) + stage.HANG_SECONDS)
        with vstore.open(path) as store, ThreadPoolExecutor(4) as threads:
            list(threads.map(work, [store] * 4, range(4 * number, 4 * number + 4)))
            assert store.info().upkeep_failure is None

    def check_end() -> None:
        found = stage.sound_contents(path)
        assert found.keys() == set(range(_COUNTER, _CONTENDED_IDS))
        assert found[_COUNTER][1]["count"] == counts[names.index("increment")] > 0

    with vstore.open(path, dim=DIM) as store:
        store.add(range(_CONTENDED_IDS), vectors[:-1], [{"stamp": v} for v in vectors[:-1, 0]])
        store.add(_COUNTER, vectors[_COUNTER], {"count": 0})
        store.build(kind, **({"ef_search": 32} if kind == "qgraph" else {}))
        for job, seed in zip(jobs, range(len(jobs)), strict=True):  # Loads the kernels once.
            if job is not increment:
                job(store, random.Random(seed))
    deadline = time.monotonic() + seconds
    for child in [stage.start_child(process, number) for number in range(4)]:
        yield f"status {status}" if (status := stage.status_of(child)) else None
    calls.update(zip(names, counts, strict=True))
    yield outcome("the end state", check_end)


def _search_and_write(store: vstore.Store) -> None:
    hits = store.search_many(np.tile(VECTORS[300], (4000, 1)), 1, threads=2)
    assert set(hits.ids.ravel()) == {"row-300"}
    store.upsert(f"process-{os.getpid()}", VECTORS[0])


def _open_search_and_write(path: Path) -> None:
    with vstore.open(path) as store:
        _search_and_write(store)


def _fork_and_spawn(path: Path) -> None:
    with vstore.open(path, threads=2) as store:
        _search_and_write(store)
        before = len(store)
        spawned = multiprocessing.get_context("spawn").Process(
            target=_open_search_and_write, args=(path,)
        )
        spawned.start()
        assert stage.status_of(stage.start_child(_search_and_write, store)) == 0
        spawned.join()
        assert (spawned.exitcode, len(store)) == (0, before + 2)


def _many_readers(path: Path, count: int) -> None:
    (opened, has_opened), (written, has_written) = os.pipe(), os.pipe()

    def read() -> None:
        with vstore.open(path, readonly=True) as store:
            os.write(has_opened, b".")
            os.read(written, 1)
            assert "awaited" in store

    children = [stage.start_child(read) for _ in range(count)]
    os.close(has_opened)
    for _ in children:
        os.read(opened, 1)
    with vstore.open(path) as store:
        store.add("awaited", VECTORS[1])
    os.write(has_written, bytes(count))
    assert list(map(stage.status_of, children)) == [0] * count


def _many_stores(scratch: Path, count: int) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(8192, most), most))
    stores = [vstore.open(scratch / "many" / str(n), dim=DIM) for n in range(count)]
    for number, store in enumerate(stores):
        store.add(number, VECTORS[0])
    assert [store.search(VECTORS[0]).ids.tolist() for store in stores] == [
        [n] for n in range(count)
    ]


def cap_memory(spare_bytes: int) -> None:
    """Like `ulimit -v`, at this much more than the process has."""
    resource.setrlimit(resource.RLIMIT_AS, (status_bytes("VmSize") + spare_bytes,) * 2)


def _few_addresses(path: Path) -> None:
    cap_memory(512 << 20)
    with vstore.open(path) as store:
        _search_and_write(store)
        store.compact()


def search_in_new_process(path: Path, home: Path) -> None:
    environment = {**os.environ, "HOME": str(home), "XDG_CACHE_HOME": str(home)}
    environment.pop("NUMBA_CACHE_DIR", None)
    subprocess.run([sys.executable, "-c", _SEARCH_SCRIPT, path], env=environment, check=True)


def hosts(scratch: Path, readers: int, stores: int) -> Outcomes:
    path = stage.fill(scratch / "original")
    (scratch / "not-a-folder").touch()
    yield outcome("fork and spawn", _fork_and_spawn, path)
    yield outcome_in_child("many readers", _many_readers, path, readers)
    yield outcome_in_child("many stores", _many_stores, scratch, stores)
    yield outcome_in_child("few addresses", _few_addresses, path)
    yield outcome("no home", search_in_new_process, path, scratch / "not-a-folder")


def read_only_media(scratch: Path) -> Outcomes:
    """The store, the home folder and the package with its cache of kernels are all read-only."""
    path, package = stage.fill(scratch / "original"), Path(vstore.__file__).parent
    options = "--bind", "-o", "ro"
    with mounted(path, scratch / "media", *options) as media, mounted(package, package, *options):
        yield outcome("read-only media", search_in_new_process, media, media)


def churn(scratch: Path, commits: int, rows: int, sizes: dict[str, object]) -> Outcomes:
    """Small commits, and then ten replacements of every row, beside a reader that does nothing."""
    path, rng = scratch / "churned", np.random.default_rng(0)
    vectors = rng.random((rows, 128), np.float32)

    def small_commits(store: vstore.Store, share: int) -> None:
        for row in rng.integers(rows, size=commits * share // 10).tolist():
            store.upsert(row, vectors[row], {"n": row})

    def replacements(store: vstore.Store, share: int) -> None:
        for _ in range(share):
            store.upsert(range(rows), vectors)

    def check(write: object) -> None:
        usage = []
        for share in (3, 7):
            with vstore.open(path) as store:
                write(store, share)
            usage.append((status_bytes("RssAnon"), len(os.listdir("/dev/fd"))))
        with vstore.open(path) as store:
            at_rest = store.info().disk_bytes
            store.compact()
            ratio = at_rest / store.info().disk_bytes
        memory, descriptors = np.subtract(usage[1], usage[0]).tolist()
        sizes[write.__name__] = f"disk {ratio:.2f}x, memory {memory / 2**20:+.1f} MiB"
        assert (ratio <= 2, memory < 32 << 20, descriptors <= 0) == (True, True, True)

    def idle() -> None:
        signal.alarm(0)
        os.close(has_ended)
        with vstore.open(path, readonly=True) as reader:
            reader.get(0)
            os.read(ended, 1)
            assert reader.get(0).vector.tolist() == vectors[0].tolist()

    with vstore.open(path, dim=128) as store:
        store.add(range(rows), vectors)
        store.build("flat")
    ended, has_ended = os.pipe()
    reader = stage.start_child(idle)
    yield outcome("small commits", check, small_commits)
    yield outcome("replacements", check, replacements)
    os.close(has_ended)
    os.close(ended)
    yield "the idle reader failed" if stage.status_of(reader) else None
