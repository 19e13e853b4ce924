"""Kills and failing disks: at every storage step of every job, and at random moments."""

import errno
import itertools
import os
import random
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from unittest import mock

import lmdb
import numpy as np

import vstore
from trials import stage
from trials.stage import DIM, JOBS, Contents, Outcomes, outcome, sound_contents
from vstore.storage.database import Database
from vstore.tuning import freshness, upkeep

_LONGEST_LIFE_SECONDS = 0.06
_IDS = 600


def at_step(step: int, fault: Callable[[], None]) -> AbstractContextManager[None]:
    steps = itertools.count()
    return stage.before_each_step(lambda: fault() if next(steps) == step else None)


def run_job(name: str, path: Path) -> None:
    with vstore.open(path, dim=DIM) as store:
        if name != "create":
            JOBS[name](store)


def was_killed(step: int, name: str, path: Path) -> bool:
    def run() -> None:
        with at_step(step, lambda: os.kill(os.getpid(), signal.SIGKILL)):
            run_job(name, path)

    status = stage.status_of(stage.start_child(run))
    assert status in (0, -signal.SIGKILL), f"{name} failed at step {step}"
    return status != 0


class Scene:
    """One job on fresh copies of one store, and the states that it may leave."""

    def __init__(self, scratch: Path, name: str) -> None:
        self.name, self._scratch = name, scratch
        self._original = scratch / "original"
        if not self._original.exists():
            stage.fill(self._original)
        path = self.fresh()
        self.before = sound_contents(path)
        run_job(name, path)
        self.after = sound_contents(path)

    def fresh(self, folder: Path | None = None) -> Path:
        path = stage.copy_of(self._original, folder or self._scratch / "scene")
        if self.name == "create":
            shutil.rmtree(path)
        return path

    def check(self, path: Path, has_returned: bool) -> None:
        """The job is wholly there or wholly absent, can be done again, and leaves nothing over."""
        assert sound_contents(path) in (self.after, self.after if has_returned else self.before)
        if self.name == "backup":
            copied = sound_contents(stage.backup_path(path))
            assert copied in (self.after, self.after if has_returned else None)
            if copied:
                return
        run_job(self.name, path)
        with vstore.open(path) as store:
            store.maintain()
            assert stage.contents_of(store) == self.after
            assert not stage.leftovers(store)


def kill_at_every_step(scratch: Path, name: str) -> Outcomes:
    scene = Scene(scratch, name)
    for step in itertools.count():
        killed = was_killed(step, name, path := scene.fresh())
        yield outcome(f"{name}, step {step}", scene.check, path, not killed)
        if not killed:
            return


def fail_at_every_step(scratch: Path, name: str) -> Outcomes:
    """A full disk and an I/O error take turns. Some steps may fail without failing their job."""
    scene, faults = Scene(scratch, name), []

    def fail() -> None:
        faults.append(code := (errno.ENOSPC, errno.EIO)[len(faults) % 2])
        raise OSError(code, os.strerror(code))

    def check(step: int, path: Path) -> None:
        store = None if name == "create" else vstore.open(path)
        job = (lambda: JOBS[name](store)) if store is not None else lambda: run_job(name, path)
        try:
            with at_step(step, fail), _commits_failing_like_lmdb():
                job()
        except vstore.StorageError:
            if store is not None:
                assert stage.contents_of(store) == scene.before
                assert not stage.leftovers(store)
            if sound_contents(stage.backup_path(path)) is None:
                job()
        if store is not None:
            store.close()
        scene.check(path, has_returned=True)

    for step in itertools.count():
        yield outcome(f"{name}, step {step}", check, step, scene.fresh())
        if len(faults) <= step:
            return


def _commits_failing_like_lmdb() -> AbstractContextManager[object]:
    """Raises the injected error from within the database's own handling of errors."""
    write = Database.write

    def handled(database: Database, *args: object) -> None:
        try:
            write(database, *args)
        except OSError as error:
            database._retrying(mock.Mock(side_effect=lmdb.DiskError(error.strerror)))

    return mock.patch.object(Database, "write", handled)


def _turn(number: int) -> tuple[list[int], list[int]]:
    """The ids that a numbered transaction upserts, and those that it deletes."""
    rng = random.Random(number)
    chosen = rng.sample(range(_IDS), rng.choice([2, 10, 200]))
    return chosen[: -len(chosen) // 4], chosen[-len(chosen) // 4 :]


def _apply(model: Contents, number: int) -> Contents:
    upserted, deleted = _turn(number)
    row = np.full(DIM, number, np.float32).tobytes(), {"turn": number}
    return {id: old for id, old in model.items() if id not in deleted} | dict.fromkeys(
        upserted, row
    )


def _write_until_killed(path: Path, first: int, acknowledgements: int) -> None:
    rng = random.Random(first)
    upkeep._QUIET_SECONDS, freshness._LEAST_GARBAGE_BYTES = 0.001, 0
    with stage.small_tail(), vstore.open(path) as store:
        chores = [store.compact, store.maintain, store.rebuild, lambda: time.sleep(0.005)]
        for number in itertools.count(first):
            upserted, deleted = _turn(number)
            with store.transaction() as txn:
                vectors = np.full((len(upserted), DIM), number)
                txn.upsert(upserted, vectors, [{"turn": number}] * len(upserted))
                txn.delete(deleted)
            os.write(acknowledgements, b".")
            if rng.random() < 0.3:
                rng.choice(chores)()


def kill_at_random(scratch: Path, count: int, seed: int = 0) -> Outcomes:
    """One store outlives writer after writer, with upkeep in the background."""
    rng, path, model, number = random.Random(seed), scratch / "killed", {}, 0
    stage.fill(scratch / "rehearsal")
    with vstore.open(path, dim=DIM) as store:
        store.build("flat")

    def check() -> None:
        nonlocal model, number
        reading, writing = os.pipe()
        child = stage.start_child(_write_until_killed, path, number, writing)
        os.close(writing)
        with open(reading, "rb") as pipe:
            acknowledged = pipe.read(1)
            time.sleep(rng.uniform(0, _LONGEST_LIFE_SECONDS))
            os.kill(child, signal.SIGKILL)
            acknowledged += pipe.read()
        assert stage.status_of(child) == -signal.SIGKILL
        for _ in acknowledged:
            model, number = _apply(model, number), number + 1
        found = sound_contents(path)
        assert found in (model, _apply(model, number))
        model, number = found, number + 1

    for trial in range(count):
        yield outcome(f"kill {trial}", check)
