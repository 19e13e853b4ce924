"""Makes Ctrl-C end a build promptly, even while a thread is compiling or inside a kernel."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

INTERRUPTED_STATUS: Final = 130  # as a shell reports SIGINT
INTERRUPTED_MESSAGE: Final = "Interrupted."

_GRACE_S: Final = 0.4
_SHOW_CURSOR: Final = "\x1b[?25h\n"
_STDERR: Final = 2


@contextmanager
def prompt_interrupts() -> Iterator[None]:
    """Ends the process if the block is still running shortly after Ctrl-C.

    A store survives that as it does a kill, and the next build removes the unfinished file.
    Python's own handler would wait for the main thread to return from native code.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    ended = threading.Event()
    watcher = threading.Thread(target=_watch, args=(signals, ended), daemon=True)
    watcher.start()
    earlier = signal.set_wakeup_fd(wakeup)
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        ended.set()
        os.close(wakeup)


def _watch(signals: int, ended: threading.Event) -> None:
    with open(signals, "rb", buffering=0) as pipe:
        while number := pipe.read(1):
            if number[0] == signal.SIGINT and not ended.wait(_GRACE_S):
                try:
                    restore = _SHOW_CURSOR if os.isatty(_STDERR) else ""
                    os.write(_STDERR, f"{restore}{INTERRUPTED_MESSAGE}\n".encode())
                finally:
                    os._exit(INTERRUPTED_STATUS)
