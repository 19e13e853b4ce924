"""Fills a new store beside its place, and moves it there only when it is complete."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Final

from vstore.storage import files
from vstore.storage.locks import file_lock

_CREATION_TIMEOUT_S: Final = 60.0


@contextmanager
def staging_folder(folder: Path) -> Iterator[Path]:
    """Where to fill a new store, so that a refused file leaves none behind.

    That is the folder itself only if it cannot be swapped for another.
    """
    with files.storage_errors("create", str(folder)):
        is_fixed = folder.exists() and (
            not folder.is_dir()
            or any(folder.iterdir())
            or folder.is_mount()
            or folder == Path.cwd()
            or not os.access(folder.parent, os.W_OK)
        )
        if not is_fixed:
            folder.parent.mkdir(parents=True, exist_ok=True)
            scratch = tempfile.mkdtemp(prefix=".vstore-import-", dir=folder.parent)
    if is_fixed:
        yield folder
        return
    try:
        yield Path(scratch, "store")
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def publish(staging: Path, folder: Path) -> bool:
    if staging == folder:
        return True
    with files.storage_errors("create", str(folder)):
        with suppress(FileExistsError):
            folder.mkdir()
        with file_lock(str(folder), _CREATION_TIMEOUT_S, "creation"):
            if any(folder.iterdir()):
                return False
            shutil.copymode(folder, staging)
            try:
                staging.replace(folder)
            except OSError:
                if any(folder.iterdir()):  # Another import took the place of the locked folder.
                    return False
                raise
        files.sync(str(folder.parent))
    return True
