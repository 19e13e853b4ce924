"""A spare copy of the manifest, from which `repair` can make LMDB again. Nothing else reads it.

 0  checksum of all that follows, up to the manifest's end
 8  the number of the commit that wrote the manifest, the manifest's length
24  the manifest
"""

import os
import struct
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_64_digest

from vstore.storage import files

SPARE_FILE = "manifest.spare"

_SUM_BYTES = 8
_HEADER = struct.Struct("<QQ")


def write_spare(folder: str, commit: int, manifest: bytes) -> None:
    path, body = os.path.join(folder, SPARE_FILE), _HEADER.pack(commit, len(manifest)) + manifest
    files.write_at(path, 0, xxh3_64_digest(body) + body)
    files.sync(path)


def read_spare(folder: str) -> tuple[int, bytes] | None:
    """The commit's number and the encoded manifest; None if the copy is missing or damaged."""
    with suppress(OSError, struct.error):
        data = Path(folder, SPARE_FILE).read_bytes()
        commit, length = _HEADER.unpack_from(data, _SUM_BYTES)
        body = data[_SUM_BYTES:][: _HEADER.size + length]
        if xxh3_64_digest(body) == data[:_SUM_BYTES]:
            return commit, body[_HEADER.size :]
    return None
