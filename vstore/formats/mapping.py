"""Maps an input file."""

import mmap
import stat
from pathlib import Path

from vstore.errors import InvalidInputError


def map_file(path: Path) -> mmap.mmap:
    """A read-only map, which lasts as long as any array made from it."""
    try:
        # Opening a named pipe would block, so look before opening.
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InvalidInputError(f"{path}: expected a regular file")
        if status.st_size == 0:
            raise InvalidInputError(f"{path}: the file is empty")
        with path.open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from error
