"""Interrupted and lost commits, and damage to every file. test_trials.py has the crashes."""

import itertools
import os
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from xxhash import xxh3_64_intdigest

import vstore
from vstore.storage.database import Database

DIM = 8
VECTORS = np.random.default_rng(0).random((6000, DIM), np.float32)


def fill(store):
    """Leaves something in every kind of file, and in the tail."""
    ids = [f"row-{i}" for i in range(3000)]
    store.add(ids, VECTORS[:3000], [{"n": i} for i in range(3000)])
    store.update(ids[:1100], set={"seen": True})
    store.delete(ids[1500:2600])
    store.add("recent", VECTORS[0], {"note": "only in the tail"})


def large_write(store):
    with store.transaction() as txn:
        txn.upsert([f"row-{i}" for i in range(2000, 5000)], VECTORS[3000:])
        txn.delete("row-0")


def small_write(store):
    store.upsert(["row-1", "new"], VECTORS[:2])


def contents(path):
    with vstore.open(path) as store:
        return list(store.scan())


@pytest.fixture
def original(tmp_path):
    with vstore.open(tmp_path / "original", dim=DIM) as store:
        fill(store)
    return tmp_path / "original"


def copy_of(original, name):
    return shutil.copytree(original, original.with_name(str(name)))


def result_of(write, original):
    path = copy_of(original, "expected")
    with vstore.open(path) as store:
        write(store)
    return contents(path)


def test_ctrl_c_just_after_a_commit_keeps_its_files(original, monkeypatch):
    after, commit = result_of(large_write, original), Database.write

    def interrupted(*args):
        commit(*args)
        raise KeyboardInterrupt

    with vstore.open(original) as store:
        monkeypatch.setattr(Database, "write", interrupted)
        with pytest.raises(KeyboardInterrupt):
            large_write(store)
        assert len(store) == len(after)
    assert contents(original) == after


def read_everything(path):
    with vstore.open(path) as store:
        store.get_many([f"row-{i}" for i in range(3000)])
        store._current().keys()
        return list(store.scan())


def flip_first_bit(file):
    data = bytearray(file.read_bytes())
    data[max(data.find(b"only in the tail"), 0)] ^= 1
    file.write_bytes(data)


def truncate(file):
    os.truncate(file, file.stat().st_size // 2)


@pytest.mark.parametrize("damage", [flip_first_bit, truncate, Path.unlink])
def test_damage_to_any_file_is_an_error(original, damage):
    # Only compaction would read the column of revised rows: look-ups use its sorted copy.
    # Postings are made again from the rows.
    unread = {"lock.mdb", "manifest.spare", *(file.name for file in original.glob("*.postings"))}
    unread |= {"0.revised"} if damage is flip_first_bit else set()
    names = {file.name for file in original.iterdir()} - unread
    assert len(names) > 15
    for name in names:
        path = copy_of(original, name)
        damage(path / name)
        with pytest.raises(vstore.CorruptionError):
            read_everything(path)


def test_a_commit_that_lmdb_lost_is_noticed(original):
    old = (original / "data.mdb").read_bytes()
    with vstore.open(original) as store:
        small_write(store)
    with open(original / "data.mdb", "r+b") as file:
        file.write(old)
    with pytest.raises(vstore.CorruptionError, match="lost commits"):
        vstore.open(original)


def test_a_newer_format_is_refused(original):
    header = b"\x89vstore\n" + struct.pack("<Q", 2)
    with open(original / "vstore", "r+b") as file:
        file.write(header + struct.pack("<Q", xxh3_64_intdigest(header)))
    with pytest.raises(vstore.FormatVersionError, match="format 2"):
        vstore.open(original)


def test_a_write_does_not_build_on_a_commit_that_lmdb_lost(original):
    old = (original / "data.mdb").read_bytes()
    with vstore.open(original) as store:
        small_write(store)
        with open(original / "data.mdb", "r+b") as file:
            file.write(old)
        with pytest.raises(vstore.CorruptionError):
            store.delete("new")


def test_ctrl_c_at_any_call_of_a_write_frees_the_lock(tmp_path):
    def interrupt(frame, event, _):
        is_locking = frame.f_code.co_filename.endswith(("contextlib.py", "locks.py"))
        if is_locking and event in ("call", "c_return") and next(calls) == chosen:
            raise KeyboardInterrupt

    interrupts = []  # Their tracebacks keep the skipped blocks alive, as a notebook does.
    with vstore.open(tmp_path, dim=DIM, timeout=0) as store:
        for chosen in itertools.count():
            calls = itertools.count()
            try:
                sys.setprofile(interrupt)
                store.upsert(0, VECTORS[0])
                break
            except KeyboardInterrupt as error:
                interrupts.append(error)
            finally:
                sys.setprofile(None)
            store.upsert(1, VECTORS[chosen])
    assert len(interrupts) > 30
