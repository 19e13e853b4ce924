"""What the trials share: a small store with every kind of file, the jobs done to it, and checks."""

import os
import shutil
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

import vstore
from vstore.engine import draft
from vstore.storage.database import Database

DIM = 32
ROWS = 400
VECTORS = np.random.default_rng(0).random((2 * ROWS, DIM), np.float32)
FIXED_FILES = {"vstore", "data.mdb", "lock.mdb", "manifest.spare"}
HANG_SECONDS = 120

Outcomes = Iterator[str | None]
# For each id, its vector's bytes and its metadata. None where there is no store.
Contents = dict[object, tuple[bytes, dict]] | None


def small_tail() -> mock._patch:
    """Sends even the writes of a small store to the files."""
    return mock.patch.object(draft, "MAX_TAIL_ENTRIES", 32)


def ids(start: int, stop: int) -> list[str]:
    return [f"row-{n}" for n in range(start, stop)]


def fill(path: Path) -> Path:
    with small_tail(), vstore.open(path, dim=DIM) as store:
        metadata = [{"n": n, "text": f"row {n} " * 8} for n in range(ROWS)]
        store.add(ids(0, ROWS), VECTORS[:ROWS], metadata)
        store.delete(ids(0, 10))
        store.build("flat", upkeep="manual")
        store.compact()
        store.update(ids(50, 100), set={"seen": True})
        store.delete(ids(80, 130))
        store.add("recent", VECTORS[ROWS], {"note": "only in the tail"})
        store.delete("row-200")
        store.search(VECTORS[0])  # Loads the kernels once, for every child.
    return path


def _large_write(store: vstore.Store) -> None:
    with small_tail(), store.transaction() as txn:
        txn.upsert(ids(300, 300 + ROWS), VECTORS[ROWS:])
        txn.delete("row-20")


def backup_path(path: Path | str) -> Path:
    return Path(path).with_name("backup")


# Each can be repeated, to the same result.
JOBS: dict[str, Callable[[vstore.Store], object]] = {
    "small write": lambda store: store.upsert(["row-21", "new"], VECTORS[:2]),
    "large write": _large_write,
    "build": lambda store: store.build("flat", upkeep="manual"),
    "upkeep": vstore.Store.maintain,
    "compact": vstore.Store.compact,
    "backup": lambda store: store.backup(backup_path(store.path)),
}


def copy_of(original: Path, folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return shutil.copytree(original, folder / "store")


def contents_of(store: vstore.View) -> Contents:
    found = {record.id: (record.vector.tobytes(), record.metadata) for record in store.scan()}
    assert len(found) == len(store), "an id has two rows"
    return found


def sound_contents(path: Path) -> Contents:
    """Also checks that the store verifies, and that a search finds its last row."""
    try:
        store = vstore.open(path)
    except vstore.StoreNotFoundError:
        return None
    with store:
        assert store.verify().problems == []
        found = contents_of(store)
        if found:
            vector = np.frombuffer(next(reversed(found.values()))[0], np.float32)
            assert store.search(vector, 1).distances[0] == 0
        return found


def leftovers(store: vstore.Store) -> set[str]:
    return set(os.listdir(store.path)) - FIXED_FILES - store._current().manifest.files()


@contextmanager
def before_each_step(hook: Callable[[], None]) -> Iterator[None]:
    """Calls `hook` before every system call or LMDB commit that changes what is stored."""

    def hooked(call: Callable) -> Callable:
        def run(*args: object, **options: object) -> object:
            hook()
            return call(*args, **options)

        return run

    names = ("pwrite", "fsync", "rename", "remove", "truncate", "mkdir")
    with ExitStack() as patches:
        for owner, name in [*((os, name) for name in names), (Database, "write")]:
            patches.enter_context(mock.patch.object(owner, name, hooked(getattr(owner, name))))
        yield


def start_child(job: Callable[..., object], *args: object) -> int:
    if child := os.fork():
        return child
    try:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(HANG_SECONDS)
        job(*args)
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(1)


def status_of(child: int) -> int:
    """Negative for a signal."""
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def outcome(label: object, check: Callable[..., object], *args: object) -> str | None:
    try:
        check(*args)
    except Exception:
        return f"{label}: {traceback.format_exc(limit=-3)}"
    return None


def outcome_in_child(label: object, check: Callable[..., object], *args: object) -> str | None:
    status = status_of(start_child(check, *args))
    return f"{label}: status {status}" if status else None
