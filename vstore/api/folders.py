"""The calls that take a store's folder and need no handle."""

import os
from typing import Any, Final

from vstore.api import options
from vstore.engine import integrity
from vstore.errors import InvalidInputError, StoreNotFoundError
from vstore.kernels.workers import Workers, available_cores
from vstore.progress import ProgressOption, check_progress
from vstore.records import Repair, Verification
from vstore.storage.folder import has_store_files
from vstore.tuning import repairing

# Marks the folder of a sharded store.
SHARDS_FILE: Final = "shards.json"


def verify(
    path: str | os.PathLike[str], *, progress: ProgressOption = None, timeout: float = 60.0
) -> Verification:
    """`Store.verify`, also for a store that is too damaged to open."""
    workers = Workers(1, check_progress(progress))
    findings = integrity.examine(_check_store(path), options.check_timeout(timeout), workers)
    return Verification(not findings.all_problems(), findings.all_problems())


def repair(
    path: str | os.PathLike[str],
    *,
    progress: ProgressOption = None,
    threads: int | None = None,
    timeout: float = 60.0,
) -> Repair:
    """`Store.repair`, also for a store that is too damaged to open."""
    workers = Workers(check_threads(threads), check_progress(progress))
    return repairing.repair(_check_store(path), options.check_timeout(timeout), workers)


def check_folder(path: Any) -> str:
    if not isinstance(path, str | bytes | os.PathLike) or "\0" in os.fsdecode(path) or not path:
        raise InvalidInputError(f"path must name a folder; got {path!r}")
    return os.path.realpath(os.path.expanduser(os.fsdecode(path)))


def _check_store(path: object) -> str:
    if not has_store_files(folder := check_folder(path)):
        raise StoreNotFoundError(f"there is no store at {folder}")
    return folder


def check_threads(threads: int | None) -> int:
    return available_cores() if threads is None else options.check_count(threads, "threads")
