"""What a store's folder holds, and clearing it of what no commit refers to."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress

from vstore.errors import CorruptionError, StorageError
from vstore.storage import files
from vstore.storage.database import DATA_FILE
from vstore.storage.manifest import COLUMNS, Manifest
from vstore.storage.marker import MARKER_FILE
from vstore.storage.spare import SPARE_FILE

# The marker has this name until the store is complete.
NEW_MARKER_FILE = MARKER_FILE + ".new"
# The holder of the maintenance lock prepares files here, out of the way of writers' sweeps.
WORK_FOLDER = "vstore.work"
# The files that are put in place under the write lock, and those made under the maintenance lock.
ROW_FILES = re.compile(rf"\d+\.({'|'.join(COLUMNS)})(\.sums)?|[0-9a-f]{{16}}\.(lookup|postings)")
INDEX_FILES = re.compile(r"[0-9a-f]{16}\.index")


def has_store_files(folder: str) -> bool:
    """Whether a store is there, sound or not."""
    with suppress(OSError):
        names = set(os.listdir(folder))
        if {DATA_FILE, SPARE_FILE} <= names and NEW_MARKER_FILE not in names:
            return True
    # Asked last, since a creator may have renamed its marker during the listing.
    return os.path.isfile(os.path.join(folder, MARKER_FILE))


def is_store(folder: str) -> bool:
    marker = os.path.join(folder, MARKER_FILE)
    if os.path.isfile(marker):
        return True
    if not has_store_files(folder):
        return False
    if not os.path.isfile(marker):  # A creator may have just put it there.
        raise CorruptionError(f"{marker} is missing")
    return True


def has_listed_files(folder: str, manifest: Manifest) -> bool:
    """Whether each is there, with all its committed bytes."""
    with suppress(OSError):
        sizes = manifest.file_sizes().items()
        return all(os.stat(f"{folder}/{name}").st_size >= size for name, size in sizes)
    return False


def clear_work(folder: str) -> None:
    shutil.rmtree(os.path.join(folder, WORK_FOLDER), ignore_errors=True)


def new_work_folder(folder: str) -> str:
    """An empty folder that lasts until `clear_work`. The caller holds the maintenance lock."""
    path = os.path.join(folder, WORK_FOLDER, files.unique_name(""))
    with files.storage_errors("create", path):
        os.makedirs(path)
    return path


def move_files(source: str, folder: str, names: Sequence[str]) -> None:
    """The files are synced already. Their new names are when this returns."""
    with files.storage_errors("move files into", folder):
        for name in names:
            os.rename(os.path.join(source, name), os.path.join(folder, name))
    files.sync(folder)


def remove_files(folder: str, names: set[str]) -> None:
    for name in sorted(names):
        with suppress(OSError):  # A later sweep tries again.
            os.remove(os.path.join(folder, name))


def remove_unlisted(folder: str, listed: set[str], pattern: re.Pattern[str]) -> None:
    """The caller holds the lock under which such files are made."""
    with suppress(OSError):
        names = set(filter(pattern.fullmatch, os.listdir(folder)))
        remove_files(folder, names - listed)


def trim_columns(folder: str, manifest: Manifest) -> None:
    """Gives back the space past the committed lengths. The caller holds the write lock."""
    with suppress(OSError, StorageError):
        committed, prefix = manifest.column_sizes(), manifest.column_file("")
        for name, size in files.file_sizes(folder).items():
            is_column = name.startswith(prefix) and ROW_FILES.fullmatch(name)
            if is_column and size > (length := committed.get(name, 0)):
                os.truncate(os.path.join(folder, name), length)
