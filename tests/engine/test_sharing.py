"""One store among handles, threads and processes."""

import math
import multiprocessing
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest

import vstore
from vstore.engine import changes, draft
from vstore.storage import database, locks
from vstore.storage.journal import Journal

VECTOR = [1.0, 2.0]


def run_in_children(count, job):
    context = multiprocessing.get_context("fork")
    children = [context.Process(target=job, args=(number,)) for number in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
    assert [child.exitcode for child in children] == [0] * count


@pytest.fixture
def store(tmp_path):
    with vstore.open(tmp_path / "store", dim=2) as store:
        yield store


def test_racing_creators_end_up_with_one_store(tmp_path):
    run_in_children(6, lambda n: vstore.open(tmp_path / "a" / "b", dim=2).add(n, VECTOR))
    assert len(vstore.open(tmp_path / "a" / "b")) == 6


def test_no_update_is_lost_among_forked_processes_and_threads(store, monkeypatch):
    monkeypatch.setattr(draft, "MAX_TAIL_CHANGES", 5)
    store.add(0, VECTOR, {"count": 0})

    def increment(_):
        with store.transaction() as txn:
            count = txn.get(0).metadata["count"] + 1
            txn.upsert(0, VECTOR, {"count": count})
        assert store.get(0).metadata["count"] >= count
        assert len(store) == 1

    def work(_):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(increment, range(60)))

    run_in_children(3, work)
    assert store.get(0).metadata == {"count": 180}


def test_a_second_handle_sees_each_write_and_outlives_the_first(store):
    with vstore.open(store.path, readonly=True) as reader:
        store.add(1, VECTOR)
        assert 1 in reader
        store.add(range(2, 3000), np.ones((2998, 2)))
        store.close()
        assert len(reader) == 2999


def test_a_writer_times_out_while_readers_go_on(store):
    impatient = vstore.open(store.path, timeout=0.02)
    with store.transaction() as txn, ThreadPoolExecutor(1) as pool:
        txn.add(1, VECTOR)
        assert pool.submit(len, impatient).result() == 0
        with pytest.raises(vstore.BusyError):
            pool.submit(impatient.add, 2, VECTOR).result()
    assert len(impatient) == 1


def queue_up(pool, path, job):
    """Returns once a thread has its place in the queue. The event lets it try again."""
    has_place, may_go_on = threading.Event(), threading.Event()

    def stall(*_):
        has_place.set()
        may_go_on.wait()

    def run():
        with locks.file_lock(path, 60, "build", stall):
            job()

    pool.submit(run)
    has_place.wait()
    return may_go_on


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the queue")
@pytest.mark.parametrize("name", [".", "vstore"])
def test_waiters_take_their_turns_in_order_of_arrival(store, monkeypatch, name):
    monkeypatch.setattr(locks, "_UNQUEUED_SECONDS", 0)
    monkeypatch.setattr(locks, "_JUMP_SECONDS", math.inf)
    monkeypatch.setattr(locks, "_PLACE_KEPT_NANOSECONDS", 10**12)
    path, served = os.path.join(store.path, name), []
    with ThreadPoolExecutor(5) as pool, ExitStack() as stalled:
        with locks.file_lock(path, 0, "build"):
            for number in range(5):
                stalled.callback(queue_up(pool, path, partial(served.append, number)).set)
        # The lock is free, but a newcomer may not pass those who wait.
        with pytest.raises(vstore.BusyError), locks.file_lock(path, 0, "build"):
            pass
    assert served == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("jump", "kept"), [(0.01, 10**12), (math.inf, 1)])
def test_a_suspended_waiter_does_not_shut_out_the_others(store, monkeypatch, jump, kept):
    monkeypatch.setattr(locks, "_UNQUEUED_SECONDS", 0)
    monkeypatch.setattr(locks, "_JUMP_SECONDS", jump)
    monkeypatch.setattr(locks, "_PLACE_KEPT_NANOSECONDS", kept)
    with ThreadPoolExecutor(1) as pool, ExitStack() as stalled:
        with store.transaction():
            stalled.callback(queue_up(pool, os.path.join(store.path, "vstore"), list).set)
        store.add(1, VECTOR)
    assert len(store) == 1


def test_a_child_cannot_use_its_parents_transaction(store):
    def add(_):
        with pytest.raises(vstore.ClosedError):
            txn.add(2, VECTOR)

    with store.transaction() as txn:
        txn.add(1, VECTOR)
        run_in_children(1, add)
    assert [record.id for record in store.scan()] == [1]


def test_a_reader_retries_when_a_merge_removes_a_listed_file(store, monkeypatch):
    reader, read = vstore.open(store.path), Journal.read
    store.add(range(2000), np.ones((2000, 2)))

    def read_then_merge(*args):
        monkeypatch.undo()
        news = read(*args)
        store.add(range(2000, 4000), np.ones((2000, 2)))
        return news

    monkeypatch.setattr(Journal, "read", read_then_merge)
    assert len(reader) == 4000


def test_the_lmdb_map_grows_for_every_process(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_FIRST_MAP_BYTES", 1 << 16)
    store = vstore.open(tmp_path, dim=2)
    run_in_children(1, lambda _: store.add(1, VECTOR, {"text": "x" * 500_000}))
    assert len(store.get(1).metadata["text"]) == 500_000


def test_a_stale_handle_does_not_write_into_a_new_store_at_its_path(store):
    shutil.rmtree(store.path)
    new = vstore.open(store.path, dim=3)
    with pytest.raises(vstore.StorageError, match="replaced"):
        store.add(range(2000), np.ones((2000, 2)))
    assert len(new) == 0


def test_many_writes_keep_files_and_descriptors_few(store):
    descriptors = len(os.listdir("/dev/fd"))
    for start in range(0, 110_000, 1100):
        store.add(range(start, start + 1100), np.ones((1100, 2)))
    assert len(os.listdir(store.path)) < 18
    assert len(os.listdir("/dev/fd")) <= descriptors


def test_strings_that_share_a_key_stay_apart(store, monkeypatch):
    monkeypatch.setattr(changes, "xxh3_64_intdigest", lambda name: len(name) * 2)
    monkeypatch.setattr(draft, "MAX_TAIL_ENTRIES", 4)
    ids = [f"id-{n}" for n in range(10, 40)]
    store.add(ids[:20], np.ones((20, 2)), [{"id": id} for id in ids[:20]])
    assert store.delete(ids[15:]) == 5
    found = [record and record.metadata["id"] for record in store.get_many(ids)]
    assert found == ids[:15] + [None] * 15
