"""Power cuts: whatever was not synced may be lost, in part or in whole."""

import itertools
import os
import random
import shutil
import stat
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import vstore
from trials import stage
from trials.crashes import Scene, run_job, was_killed
from trials.stage import Outcomes, outcome
from vstore.storage.database import LOCK_FILE, Database

_SECTOR_BYTES = 512
_IMAGE_BYTES = 16 << 20


class Disk:
    """Remembers each file's bytes and each folder's names as they were when last synced."""

    def __init__(self, root: Path, pins: ExitStack) -> None:
        self._pins = pins
        # By inode. An open descriptor keeps a removed file's number from being used again.
        self._descriptors: dict[int, int] = {}
        self._synced: dict[int, bytes | dict[str, int]] = {}
        self._root = self._pin(root)
        for path in (root, *root.rglob("*")):
            if path.name != LOCK_FILE:
                self._note_synced(self._pin(path))

    @contextmanager
    def watching(self) -> Iterator[None]:
        fsync, commit = os.fsync, Database.write

        def synced(descriptor: int) -> None:
            fsync(descriptor)
            self._note_synced(self._pin(f"/dev/fd/{descriptor}"))

        def committed(database: Database, *args: object) -> None:
            commit(database, *args)
            self._note_synced(self._pin(database.path))

        with (
            mock.patch.object(os, "fsync", synced),
            mock.patch.object(Database, "write", committed),
        ):
            yield

    def after_a_cut(self, rng: random.Random) -> dict[str, bytes | None]:
        """Each path's bytes, or None for a folder. A random share of unsynced changes survives."""
        share, survives = rng.choice([0, 0.5, 0.9]), {}

        def walk(inode: int, path: str) -> Iterator[tuple[str, bytes | None]]:
            now = self._read(inode)
            if isinstance(now, bytes):
                yield path, _torn(self._synced.get(inode, b""), now, share, rng)
                return
            yield path, None
            then = self._synced.get(inode, {})
            for child in [*then.values(), *now.values()]:
                # One choice for each file keeps a rename whole.
                survives.setdefault(child, rng.random() < share)
            names = {name: child for name, child in then.items() if not survives[child]}
            names |= {name: child for name, child in now.items() if survives[child]}
            for name, child in names.items():
                yield from walk(child, f"{path}/{name}")

        return dict(walk(self._root, "."))

    def _pin(self, path: Path | str, folder: int | None = None) -> int:
        inode = os.stat(path, dir_fd=folder).st_ino
        if inode not in self._descriptors:
            self._descriptors[inode] = os.open(path, os.O_RDONLY, dir_fd=folder)
            self._pins.callback(os.close, self._descriptors[inode])
        return inode

    def _read(self, inode: int) -> bytes | dict[str, int]:
        descriptor = self._descriptors[inode]
        status = os.fstat(descriptor)
        if not stat.S_ISDIR(status.st_mode):
            return os.pread(descriptor, status.st_size, 0)
        names = sorted(os.listdir(descriptor)) if status.st_nlink else []
        return {name: self._pin(name, descriptor) for name in names if name != LOCK_FILE}

    def _note_synced(self, inode: int) -> None:
        self._synced[inode] = self._read(inode)


def _torn(then: bytes, now: bytes, share: float, rng: random.Random) -> bytes:
    if then == now:
        return now
    size = len(now if rng.random() < share else then)
    torn = bytearray(then.ljust(size, b"\0")[:size])
    for start in range(0, min(size, len(now)), _SECTOR_BYTES):
        if rng.random() < share:
            sector = now[start : min(start + _SECTOR_BYTES, size)]
            torn[start : start + len(sector)] = sector
    return bytes(torn)


def simulated_cuts(scratch: Path, name: str, every: int = 1) -> Outcomes:
    """Cuts before one in `every` of a job's steps, and just after it has returned."""
    scene, rng, steps, cuts = Scene(scratch, name), random.Random(name), itertools.count(), []
    path = scene.fresh()
    with ExitStack() as pins:
        disk = Disk(path.parent, pins)

        def cut() -> None:
            if next(steps) % every == 0:
                cuts.append((disk.after_a_cut(rng), False))

        with disk.watching(), stage.before_each_step(cut):
            run_job(name, path)
        cuts += [(disk.after_a_cut(rng), True) for _ in range(4)]
    for number, (image, has_returned) in enumerate(cuts):
        shutil.rmtree(path.parent)
        for relative, content in image.items():
            target = path.parent / relative
            target.mkdir() if content is None else target.write_bytes(content)
        yield outcome(f"{name}, cut {number}", scene.check, path, has_returned)


@contextmanager
def mounted(source: Path | str, folder: Path, *options: str) -> Iterator[Path]:
    """Only for a process with a mount namespace of its own."""
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", *options, source, folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def real_cuts(scratch: Path, name: str, count: int) -> Outcomes:
    """Kills a job on a loop-mounted ext4 image, and copies what has reached the image by then."""
    scene, image, cut = Scene(scratch, name), scratch / "disk.img", scratch / "cut.img"
    steps = []
    path = scene.fresh()
    with stage.before_each_step(lambda: steps.append(None)):
        run_job(name, path)
    for step in {len(steps) * (n + 1) // count for n in range(count)}:
        image.write_bytes(b"")
        os.truncate(image, _IMAGE_BYTES)
        subprocess.run(["mkfs.ext4", "-q", "-b", "4096", image], check=True)
        with mounted(image, scratch / "disk", "-o", "loop,commit=600") as disk:
            path = scene.fresh(disk / "scene")
            subprocess.run(["sync", "--file-system", disk], check=True)
            killed = was_killed(step, name, path)
            shutil.copyfile(image, cut)
        with mounted(cut, scratch / "disk", "-o", "loop"):
            yield outcome(f"{name}, step {step}", scene.check, path, not killed)


def real_full_disks(scratch: Path, name: str) -> Outcomes:
    """Gives a job ever more room on a small tmpfs, until it succeeds."""
    scene, finished = Scene(scratch, name), []

    def check(disk: Path, pages: int) -> None:
        path, filler = scene.fresh(disk / "scene"), disk / "filler"
        with vstore.open(path) as store:
            filler.write_bytes(bytes(shutil.disk_usage(disk).free - pages * 4096))
            try:
                finished.append(stage.JOBS[name](store))
            except vstore.StorageError:
                assert stage.contents_of(store) == scene.before
            finally:
                filler.unlink()
            if not finished:
                stage.JOBS[name](store)
        scene.check(path, has_returned=True)

    with mounted("tmpfs", scratch / "small", "-t", "tmpfs", "-o", "size=2m") as disk:
        for pages in itertools.takewhile(lambda _: not finished, range(0, 256, 2)):
            yield outcome(f"{name}, {pages} free pages", check, disk, pages)
