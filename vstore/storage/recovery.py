"""Checks the marker and LMDB, and makes both again from what is left of them."""

import mmap
import os
import shutil
import sys
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path
from typing import Final

import msgpack
from lmdb.verify import VerifyError, verify

from vstore.errors import CorruptionError
from vstore.storage import files
from vstore.storage.database import DATA_FILE, LOCK_FILE, checked_value
from vstore.storage.folder import move_files, new_work_folder, remove_files
from vstore.storage.journal import (
    MANIFEST_KEY,
    Head,
    Journal,
    News,
    read_head,
    tail_key,
    write_first_commit,
)
from vstore.storage.locks import file_lock
from vstore.storage.manifest import Manifest
from vstore.storage.marker import MARKER_FILE, Marker, write_marker
from vstore.storage.spare import SPARE_FILE, read_spare, write_spare

SET_ASIDE_PREFIX: Final = "damaged-"

_DUMP_SECONDS: Final = 20
# The new commit number must be one that no open handle has seen, though the last may be unknown.
_COMMIT_LEAP: Final = 1 << 32


def write_turn(folder: str, timeout: float) -> AbstractContextManager[object]:
    """Without a marker there is no lock, and nobody can write."""
    path = os.path.join(folder, MARKER_FILE)
    return file_lock(path, timeout, "transaction") if os.path.exists(path) else nullcontext()


def read_checked(folder: str, timeout: float) -> News:
    """The whole committed state. LMDB reads its pages only once they have passed a check."""
    Marker(folder)
    path = os.path.join(folder, DATA_FILE)
    files.require_size(path, 1)
    if _page_problems(path):
        with write_turn(folder, timeout):  # Commits during the check may have confused it.
            if problems := _page_problems(path):
                raise CorruptionError(f"{path} is damaged: {problems[0]}")
    journal = Journal(folder)
    try:
        return journal.read(None)
    finally:
        journal.close()


def _page_problems(path: str) -> list[str]:
    with files.storage_errors("read", path):
        try:
            return list(verify(path))  # type: ignore[no-untyped-call]
        except VerifyError as error:
            return [str(error)]


def rebuild_journal(folder: str) -> list[str]:
    """Says what was lost. The caller holds both locks. Handles that are open stop working."""
    marker = None
    with suppress(CorruptionError):
        marker = Marker(folder)
    noted = marker.finished()[0] if marker else 0
    last, manifest, tail, is_whole = _rescue(folder)
    commit, work = max(noted, last) + _COMMIT_LEAP, new_work_folder(folder)
    has_lost = not is_whole or last < noted
    write_first_commit(work, commit, manifest.unindexed() if has_lost else manifest, tail)
    write_marker(os.path.join(work, MARKER_FILE))
    notes = []
    if has_lost:
        notes.append(
            f"the writes after the last large one were kept in {DATA_FILE}: {len(tail)} of them "
            f"could be read, and any later ones are undone{_keep_copy(folder)}"
        )
    if marker:
        marker.note_begun(commit)
        marker.note_finished(commit, 0)
    remove_files(folder, {LOCK_FILE})
    move_files(work, folder, [DATA_FILE, SPARE_FILE, MARKER_FILE])
    return notes


def renew_spare(folder: str, timeout: float) -> None:
    """A power cut may leave it old or torn, so that is not damage for `verify` to report."""
    head, manifest, _ = read_checked(folder, timeout)
    if (spare := read_spare(folder)) is None or spare[0] < head.manifest_commit:
        with write_turn(folder, timeout), closing(Journal(folder)) as journal:
            head, manifest, _ = journal.read(None)
            assert manifest
            write_spare(folder, head.manifest_commit, manifest.encode())
            files.sync(folder)


def _keep_copy(folder: str) -> str:
    path = os.path.join(folder, DATA_FILE)
    if not os.path.exists(path):
        return ""
    copy = os.path.join(folder, SET_ASIDE_PREFIX + files.unique_name(".mdb"))
    with files.storage_errors("write", copy):
        shutil.copyfile(path, copy)
    return f"; the damaged file is now {copy}"


def _rescue(folder: str) -> tuple[int, Manifest, list[bytes], bool]:
    """The last commit's number, its manifest, its tail up to any gap, and whether that is all."""
    entries, spare = _readable_entries(os.path.join(folder, DATA_FILE)), read_spare(folder)
    has_headers = bool(entries)
    entries = entries or _entries_by_one_header(folder)
    head: Head | None = None
    with suppress(KeyError):
        head = read_head(entries.__getitem__)
    if spare and head and spare[0] == head.manifest_commit:
        entries[MANIFEST_KEY] = spare[1]
    # A tail's row numbers hold only for the manifest that it was written under.
    if spare and (MANIFEST_KEY not in entries or (head and head.manifest_commit < spare[0])):
        return spare[0], Manifest.decode(spare[1], folder), [], False
    if MANIFEST_KEY not in entries:
        raise CorruptionError(
            f"{folder} has lost both {DATA_FILE} and {SPARE_FILE}; restore it from a backup"
        )
    tail: list[bytes] = []
    while tail_key(len(tail)) in entries:
        tail.append(entries[tail_key(len(tail))])
    is_whole = has_headers and head is not None and len(tail) == head.tail_length
    manifest = Manifest.decode(entries[MANIFEST_KEY], folder)
    return head.commit if head else 0, manifest, tail, is_whole


def _entries_by_one_header(folder: str) -> dict[bytes, bytes]:
    """LMDB needs both of its first two pages. One has the last commit, and one that before it."""
    path, page = os.path.join(new_work_folder(folder), DATA_FILE), mmap.PAGESIZE
    with suppress(OSError):
        data = Path(folder, DATA_FILE).read_bytes()
        for header in (data[:page], data[page : 2 * page]):
            Path(path).write_bytes(2 * header + data[2 * page :])
            if entries := _readable_entries(path):
                return entries
    return {}


def _readable_entries(path: str) -> dict[bytes, bytes]:
    import subprocess  # Only a repair waits for this import.

    command = [sys.executable, "-P", str(Path(__file__).with_name("dump.py")), path]
    with files.storage_errors("read", path):
        try:
            output = subprocess.run(
                command, capture_output=True, timeout=_DUMP_SECONDS, check=False
            ).stdout
        except subprocess.TimeoutExpired as late:
            output = late.stdout or b""
    entries, pairs = {}, msgpack.Unpacker(max_buffer_size=len(output))
    pairs.feed(output)
    for key, stored in pairs:
        with suppress(CorruptionError):
            entries[key] = checked_value(path, key, stored)
    return entries
