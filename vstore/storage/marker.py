"""The small file that marks a folder as a store, and notes its commits outside LMDB.

 0  magic, format version, checksum of both
24  the last commit begun: readers map this to learn, with one load, that nothing is new
32  the last commit finished, the size of LMDB's file by then, checksum of both
"""

import os
import struct
import sys

from xxhash import xxh3_64_intdigest

from vstore.errors import CorruptionError, FormatVersionError, StorageError
from vstore.storage import files

MARKER_FILE = "vstore"
FORMAT_VERSION = 1

_MAGIC = b"\x89vstore\n"
_WORD = struct.Struct("<Q")
_TWO_WORDS = struct.Struct("<QQ")
_BEGUN, _FINISHED, _SIZE = 24, 32, 56


def _sealed(data: bytes) -> bytes:
    return data + _WORD.pack(xxh3_64_intdigest(data))


def _is_sealed(data: bytes) -> bool:
    return _sealed(data[: -_WORD.size]) == data


def require_format(version: object, folder: str) -> None:
    if version != FORMAT_VERSION:
        raise FormatVersionError(
            f"{folder} has format {version}; this release reads format {FORMAT_VERSION}"
        )


def _require_fitting_machine() -> None:
    """Arrays, and LMDB's pages, are written and mapped as they lie in memory."""
    if sys.byteorder != "little" or sys.maxsize < 2**63 - 1:
        raise StorageError("a store needs a 64-bit little-endian machine; this is not one")


def write_marker(path: str) -> None:
    _require_fitting_machine()
    header = _sealed(_MAGIC + _WORD.pack(FORMAT_VERSION))
    files.write_at(path, 0, header + _WORD.pack(0) + _sealed(_TWO_WORDS.pack(0, 0)))
    files.sync(path)


class Marker:
    def __init__(self, folder: str) -> None:
        _require_fitting_machine()
        self.path = os.path.join(folder, MARKER_FILE)
        # Every version starts with the same header, whatever follows it.
        self._bytes = files.map_file(self.path, _BEGUN, spare=_SIZE - _BEGUN).data
        header = bytes(self._bytes[:_BEGUN])
        if not header.startswith(_MAGIC) or not _is_sealed(header):
            raise CorruptionError(f"{self.path} is damaged, or not a vstore file")
        require_format(_WORD.unpack_from(header, len(_MAGIC))[0], folder)
        status = files.require_size(self.path, _SIZE)
        self.begun = self._bytes[_BEGUN:_FINISHED].cast("Q")
        # The map pins the inode, so no other store can get this identity while we live.
        self.identity = (status.st_dev, status.st_ino)

    def require_same(self, status: os.stat_result) -> None:
        """`status` is of the file that now has the marker's path."""
        if (status.st_dev, status.st_ino) != self.identity:
            folder = os.path.dirname(self.path)
            raise StorageError(f"{folder} was replaced by another store; open it again")

    def finished(self) -> tuple[int, int]:
        """Lower bounds on LMDB's commit number and file size."""
        note = bytes(self._bytes[_FINISHED:])
        # A note that is being written as we read fails its checksum, and says nothing.
        return _TWO_WORDS.unpack_from(note) if _is_sealed(note) else (0, 0)

    def note_begun(self, commit: int) -> None:
        files.write_at(self.path, _BEGUN, _WORD.pack(commit))

    def note_finished(self, commit: int, database_bytes: int) -> None:
        files.write_at(self.path, _FINISHED, _sealed(_TWO_WORDS.pack(commit, database_bytes)))
