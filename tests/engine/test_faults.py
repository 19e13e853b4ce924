"""Kills, power cuts and full disks at every storage step, and damage to every file."""

import errno
import itertools
import os
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from xxhash import xxh3_64_intdigest

import vstore
from vstore.storage import files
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


def sizes(path):
    return {file.name: file.stat().st_size for file in path.iterdir() if file.suffix != ".mdb"}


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


def fail_at(patch, step, fault):
    """Calls `fault` in place of the numbered storage step."""
    steps = itertools.count()

    def guarded(call):
        return lambda *args: fault() if next(steps) == step else call(*args)

    for owner, name in ((os, "pwrite"), (os, "fsync"), (os, "rename"), (Database, "write")):
        patch.setattr(owner, name, guarded(getattr(owner, name)))


def was_killed(step, job, *args):
    if (child := os.fork()) == 0:
        try:
            fail_at(pytest.MonkeyPatch(), step, lambda: os._exit(9))
            job(*args)
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 9)
    return code == 9


@pytest.mark.parametrize("write", [small_write, large_write])
def test_a_killed_write_is_wholly_there_or_wholly_absent(original, write):
    before, after = contents(original), result_of(write, original)
    for step in itertools.count():
        path = copy_of(original, step)
        with vstore.open(path) as store:
            if not was_killed(step, write, store):
                assert list(store.scan()) == after
                break
            assert list(store.scan()) in (before, after)
            write(store)
        assert len(contents(path)) == len(after)
    assert step >= 3


def test_a_killed_creation_can_be_repeated(tmp_path):
    for step in itertools.count():
        path = tmp_path / str(step)
        killed = was_killed(step, lambda path: vstore.open(path, dim=DIM), path)
        with vstore.open(path, dim=DIM) as store:
            store.add(1, VECTORS[0])
            assert len(store) == 1
        if not killed:
            break
    assert step >= 5


def test_every_byte_and_name_is_synced_before_its_commit(tmp_path, monkeypatch):
    store = vstore.open(tmp_path, dim=DIM)
    unsynced, unsynced_at_commits = set(), []
    write_at, sync, commit = files.write_at, files.sync, Database.write

    def noting_write(path, offset, data):
        if Path(path).name != "vstore":  # Its notes are hints, which a power cut may lose.
            unsynced.update({path} if os.path.exists(path) else {path, store.path})
        write_at(path, offset, data)

    def noting_commit(*args):
        unsynced_at_commits.append(set(unsynced))
        commit(*args)

    monkeypatch.setattr(files, "write_at", noting_write)
    monkeypatch.setattr(files, "sync", lambda path: (sync(path), unsynced.discard(path)))
    monkeypatch.setattr(Database, "write", noting_commit)
    fill(store)
    large_write(store)
    assert unsynced_at_commits == [set()] * 5


def test_a_full_disk_changes_nothing_and_the_handle_recovers(original):
    def full_disk():
        raise OSError(errno.ENOSPC, "No space left on device")

    def full_commit():
        raise vstore.StorageError("No space left on device")

    before, after, old_sizes = contents(original), result_of(large_write, original), sizes(original)
    with vstore.open(original) as store:
        for step in itertools.count():
            with pytest.MonkeyPatch.context() as patch:
                fail_at(patch, step, full_disk)
                patch.setattr(Database, "write", lambda *args: full_commit())
                with pytest.raises(vstore.StorageError, match="No space left") as raised:
                    large_write(store)
            assert sizes(original) == old_sizes
            assert len(store) == len(before)
            if raised.value.__cause__ is None:  # Every step before the commit has had its turn.
                break
        assert list(store.scan()) == before
        large_write(store)
        assert list(store.scan()) == after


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
