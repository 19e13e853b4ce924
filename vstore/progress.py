"""The `progress` argument of long calls."""

import sys
from collections.abc import Callable
from typing import Final

from vstore.errors import InvalidInputError

_BAR_CELLS: Final = 25

# True for a bar on standard error, or a function of (phase, done, total).
ProgressOption = Callable[[str, int, int], None] | bool | None


def check_progress(progress: object) -> Callable[[str, int, int], None] | None:
    if progress is None or progress is False:
        return None
    if progress is True:
        return _ProgressLine()
    if not callable(progress):
        raise InvalidInputError(
            f"progress must be True, None or a function of (phase, done, total); got {progress!r}"
        )
    return progress


class _ProgressLine:
    """One line a phase, redrawn with a carriage return, which notebooks honour too."""

    def __init__(self) -> None:
        self._phase = ""
        self._percent = 100

    def __call__(self, phase: str, done: int, total: int) -> None:
        percent = min(100 * done // total, 100) if total else 100
        if (phase, percent) == (self._phase, self._percent):
            return
        start = "\n" if phase != self._phase and self._percent < 100 else "\r"
        self._phase, self._percent = phase, percent
        bar = "#" * (_BAR_CELLS * percent // 100)
        line = f"{start}{phase} [{bar:{_BAR_CELLS}}] {percent:3}%"
        print(line, end="\n" if percent == 100 else "", file=sys.stderr, flush=True)
