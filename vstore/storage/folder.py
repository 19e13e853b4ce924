"""Creating a store's folder, and clearing it of what no commit refers to."""

import os
from contextlib import suppress

from vstore.errors import CorruptionError, InvalidInputError, StorageError
from vstore.storage import files
from vstore.storage.blocks import SUM_BYTES, Extent
from vstore.storage.columns import SUMS_SUFFIX
from vstore.storage.database import DATA_FILE, LOCK_FILE
from vstore.storage.journal import write_first_commit
from vstore.storage.locks import file_lock
from vstore.storage.manifest import Manifest
from vstore.storage.marker import MARKER_FILE, write_marker

# The marker has this name until the store is complete.
_NEW_MARKER_FILE = MARKER_FILE + ".new"
# Present at the root of a volume that is otherwise empty.
_IGNORED_NAMES = {"lost+found"}


def is_store(folder: str) -> bool:
    if os.path.isfile(os.path.join(folder, MARKER_FILE)):
        return True
    with suppress(OSError):
        names = os.listdir(folder)
        if MARKER_FILE in names:
            return os.path.isfile(os.path.join(folder, MARKER_FILE))
        if DATA_FILE in names and any(name.endswith(".vectors") for name in names):
            raise CorruptionError(f"{os.path.join(folder, MARKER_FILE)} is missing")
    return False


def create_store(folder: str, manifest: Manifest, timeout: float) -> None:
    """Returns once a store is there: this one, or that of a creator who came first."""
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise InvalidInputError(f"expected a store or an empty folder; {folder} is a file")
    with files.storage_errors("create", folder):
        _make_folders(folder)
        with file_lock(folder, timeout, "creation"):
            if is_store(folder):
                return
            _clear_unfinished_creation(folder)
            new_marker = os.path.join(folder, _NEW_MARKER_FILE)
            write_marker(new_marker)
            files.sync(folder)
            write_first_commit(folder, manifest)
            files.sync(folder)
            os.rename(new_marker, os.path.join(folder, MARKER_FILE))
            files.sync(folder)


def _make_folders(folder: str) -> None:
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        _make_folders(parent)
        with suppress(FileExistsError):
            os.mkdir(folder)
        files.sync(parent)


def _clear_unfinished_creation(folder: str) -> None:
    names = set(os.listdir(folder)) - _IGNORED_NAMES
    ours = {_NEW_MARKER_FILE, DATA_FILE, LOCK_FILE} if _NEW_MARKER_FILE in names else set()
    if names - ours:
        raise InvalidInputError(
            f"expected a store or an empty folder; {folder} holds {min(names - ours)!r}"
        )
    for name in names - {_NEW_MARKER_FILE}:
        os.remove(os.path.join(folder, name))


def remove_files(folder: str, names: set[str]) -> None:
    for name in names:
        with suppress(OSError):  # A later sweep tries again.
            os.remove(os.path.join(folder, name))


def remove_unlisted(folder: str, manifest: Manifest, suffix: str) -> None:
    """The caller holds the lock under which files with this suffix are made."""
    with suppress(OSError):
        names = {name for name in os.listdir(folder) if name.endswith(suffix)}
        remove_files(folder, names - manifest.array_files())


def trim_columns(folder: str, manifest: Manifest, columns: tuple[str, ...]) -> None:
    """Gives back the space past the committed lengths. The caller holds the write lock."""
    with suppress(OSError, StorageError):
        sizes = files.file_sizes(folder)
        for column in columns:
            extent = manifest.columns.get(column, Extent())
            data_file = manifest.column_file(column)
            for name, length in (
                (data_file, extent.length),
                (data_file + SUMS_SUFFIX, extent.full_blocks * SUM_BYTES),
            ):
                if name in sizes and not length:
                    os.remove(os.path.join(folder, name))
                elif sizes.get(name, 0) > length:
                    os.truncate(os.path.join(folder, name), length)
