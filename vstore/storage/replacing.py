"""Writes a user's file so that it appears whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vstore.storage import files


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft of the same name, which takes the place of `path` if the block succeeds."""
    with files.storage_errors("write", str(path)):
        target = path.resolve()
        with tempfile.TemporaryDirectory(prefix=".vstore-draft-", dir=target.parent) as scratch:
            draft = Path(scratch, path.name)
            yield draft
            if target.is_file():
                draft.chmod(target.stat().st_mode)
            files.sync(str(draft))
            draft.replace(target)
        files.sync(str(target.parent))
