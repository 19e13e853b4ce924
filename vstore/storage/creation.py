"""Makes a folder into a store. It counts as one only once it is complete."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from vstore.errors import InvalidInputError
from vstore.storage import files
from vstore.storage.database import DATA_FILE, LOCK_FILE
from vstore.storage.folder import INDEX_FILES, NEW_MARKER_FILE, ROW_FILES, is_store
from vstore.storage.journal import write_first_commit
from vstore.storage.locks import file_lock
from vstore.storage.manifest import Manifest
from vstore.storage.marker import MARKER_FILE, write_marker
from vstore.storage.spare import SPARE_FILE

_FIXED_NAMES = {NEW_MARKER_FILE, DATA_FILE, LOCK_FILE, SPARE_FILE}
# Present at the root of a volume that is otherwise empty.
_IGNORED_NAMES = {"lost+found"}


def create_store(folder: str, manifest: Manifest, timeout: float) -> None:
    """Returns once a store is there: this one, or that of a creator who came first."""
    with creating(folder, timeout) as is_vacant:
        if is_vacant:
            finish_creation(folder, manifest, ())


@contextmanager
def creating(folder: str, timeout: float, mode: int = 0o777) -> Iterator[bool]:
    """The turn to fill a new store's folder; False if a store is there. A failure empties it."""
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise InvalidInputError(f"expected a store or an empty folder; {folder} is a file")
    with files.storage_errors("create", folder):
        _make_folders(folder, mode)
        with file_lock(folder, timeout, "creation"):
            if is_store(folder):
                yield False
                return
            _clear_unfinished_creation(folder)
            new_marker = os.path.join(folder, NEW_MARKER_FILE)
            try:
                write_marker(new_marker)
                files.sync(folder)
                yield True
            finally:
                if os.path.exists(new_marker):
                    with suppress(OSError, InvalidInputError):
                        _clear_unfinished_creation(folder)
                        os.remove(new_marker)


def finish_creation(folder: str, manifest: Manifest, tail: Sequence[bytes]) -> None:
    """The files that the manifest lists are synced already."""
    write_first_commit(folder, 0, manifest, tail)
    files.sync(folder)
    os.rename(os.path.join(folder, NEW_MARKER_FILE), os.path.join(folder, MARKER_FILE))
    files.sync(folder)


def _make_folders(folder: str, mode: int = 0o777) -> None:
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        _make_folders(parent)
        with suppress(FileExistsError):
            os.mkdir(folder, mode)
        files.sync(parent)


def _clear_unfinished_creation(folder: str) -> None:
    names = set(os.listdir(folder)) - _IGNORED_NAMES
    for name in sorted(names):
        is_ours = name in _FIXED_NAMES or ROW_FILES.fullmatch(name) or INDEX_FILES.fullmatch(name)
        if not (is_ours and NEW_MARKER_FILE in names):
            raise InvalidInputError(f"expected a store or an empty folder; {folder} holds {name!r}")
    for name in names - {NEW_MARKER_FILE}:
        os.remove(os.path.join(folder, name))
