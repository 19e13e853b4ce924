"""Writes a user's file so that it appears whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vstore.storage import files


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An empty draft with the same suffix, which replaces `path` if the block succeeds."""
    with files.storage_errors("write", str(path)):
        target = Path(os.path.realpath(path))
        draft = target.with_name(".vstore-draft-" + files.unique_name(path.suffix))
        mode = target.stat().st_mode if os.path.lexists(target) else None
        if mode is not None and not stat.S_ISREG(mode):
            raise OSError("it is a folder, a pipe or a device, not a plain file")
        # No more readable than the file that it replaces, even while it is written.
        draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
        try:
            yield draft
            if mode is not None:
                draft.chmod(mode)
            files.sync(str(draft))
            draft.replace(target)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
        files.sync(str(target.parent))
