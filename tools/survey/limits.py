"""What this machine allows: its memory, its disk, a synced commit and a bare interpreter."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import lmdb
import numpy as np

from bench.contender import timed

_BYTES = 256 << 20
MEMORY, DISK, COMMIT, PROCESS = "memory", "disk", "commit", "process"


def measure_limits(scratch: Path) -> dict[str, float]:
    """Seconds for a byte read by one core, a byte written and synced, a commit and a process."""
    block = np.ones(_BYTES // 4, np.float32)

    def write() -> None:
        with (scratch / "bare").open("wb") as file:
            file.write(block.data)
            file.flush()
            os.fsync(file.fileno())
        (scratch / "bare").unlink()

    def commit() -> None:
        with database.begin(write=True) as transaction:
            transaction.put(b"key", os.urandom(512))

    def median(work: Callable[[], object], repeats: int) -> float:
        return statistics.median(timed(work)[1] for _ in range(repeats))

    with lmdb.open(str(scratch / "lmdb")) as database:
        return {
            MEMORY: median(block.max, 5) / _BYTES,
            DISK: median(write, 3) / _BYTES,
            COMMIT: median(commit, 100),
            PROCESS: median(lambda: subprocess.run([sys.executable, "-c", ""], check=True), 7),
        }
