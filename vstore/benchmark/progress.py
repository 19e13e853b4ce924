"""Best-effort progress for the benchmark: a broken stream never stops the run."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Final, TextIO

_PERCENTAGES: Final = (0, 25, 50, 75, 100)


class Milestones:
    """Writes each milestone on its own line, or redraws one line on a terminal."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream

    def note(self, phase: str, state: str) -> None:
        self._write(f"{phase}: {state}", last=True)

    def count(self, phase: str, total: int) -> Iterator[slice]:
        """Yields range(total) in quarters, and reports each once the caller has finished it."""
        done = 0
        for percent in _PERCENTAGES:
            stop = -(-total * percent // 100)
            if stop > done:
                yield slice(done, stop)
            done = stop
            self._write(f"{phase}: {percent}% ({done}/{total})", last=percent == 100)

    def _write(self, text: str, last: bool) -> None:
        stream = self._stream
        if stream is None:
            return
        try:
            redraws = stream.isatty()
            stream.write(("\r" if redraws else "") + text + ("\n" if last or not redraws else ""))
            stream.flush()
        except (OSError, ValueError):
            self._stream = None
            # Python would flush the unwritten bytes again at exit, and fail the process for it.
            with suppress(OSError):
                stream.close()
