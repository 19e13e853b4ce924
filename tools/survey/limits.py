"""What this machine allows: its memory, arithmetic and disk, and Python. And what calls need."""

import math
import os
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import lmdb
import numpy as np

from bench.contender import timed
from survey.data import Scenario

_BYTES = 256 << 20
_SIDE = 1024
_CALLS = 10_000
MEMORY, DISK, COMMIT, PROCESS = "memory", "disk", "commit", "process"
MATMUL, CALL = "matmul", "python"


@dataclass(frozen=True)
class Needs:
    """What a call takes at least: some limits, each with its count for a scenario and a size."""

    parts: tuple[tuple[str, Callable[[Scenario, int], float]], ...]

    def __add__(self, other: "Needs") -> "Needs":
        return Needs(self.parts + other.parts)

    def least_time(
        self, scenario: Scenario, rows: int, limits: Mapping[str, float]
    ) -> tuple[float, str]:
        """With the name of its largest part."""
        costs = [(count(scenario, rows) * limits[name], name) for name, count in self.parts]
        return sum(seconds for seconds, _ in costs), max(costs)[1]


def _needs(limit: str, count: Callable[[Scenario, int], float]) -> Needs:
    return Needs(((limit, count),))


commits = _needs(COMMIT, lambda *_: 1)
process = _needs(PROCESS, lambda *_: 1)


def reads(share: float = 1.0, vectors_only: bool = False) -> Needs:
    if vectors_only:
        return _needs(MEMORY, lambda scenario, rows: share * rows * scenario.vector_bytes)
    return _needs(MEMORY, lambda scenario, rows: share * rows * scenario.row_bytes)


def writes(share: float = 1.0) -> Needs:
    return _needs(DISK, lambda scenario, rows: share * rows * scenario.row_bytes) + commits


def hits(count: int) -> Needs:
    """To hand over some rows, without finding them."""
    copies = _needs(MEMORY, lambda scenario, rows: min(count, rows) * scenario.row_bytes)
    return copies + _needs(CALL, lambda _, rows: min(count, rows))


def products(count: int, most_rows: float = math.inf) -> Needs:
    """Of every row with some vectors. Codes and pruning may take less."""
    return _needs(MATMUL, lambda scenario, rows: count * min(rows, most_rows) * scenario.dim)


def measure_limits(scratch: Path) -> dict[str, float]:
    """Seconds for one of each, such as a byte read by one core, or a byte written and synced."""
    block = np.ones(_BYTES // 4, np.float32)
    square = block[: _SIDE**2].reshape(_SIDE, _SIDE)

    def row(id: int) -> object:
        return id, {"tenant": id, "day": id, "price": id, "text": id}

    def write() -> None:
        with (scratch / "bare").open("wb") as file:
            file.write(block.data)
            file.flush()
            os.fsync(file.fileno())
        (scratch / "bare").unlink()

    def commit() -> None:
        with database.begin(write=True) as transaction:
            transaction.put(b"key", os.urandom(512))

    def least(work: Callable[[], object], repeats: int) -> float:
        return min(timed(work)[1] for _ in range(repeats))

    with lmdb.open(str(scratch / "lmdb")) as database:
        return {
            MEMORY: least(block.max, 5) / _BYTES,
            MATMUL: least(lambda: square @ square, 5) / _SIDE**3,
            CALL: least(lambda: deque(map(row, range(_CALLS)), 0), 5) / _CALLS,
            DISK: least(write, 3) / _BYTES,
            COMMIT: least(commit, 100),
            PROCESS: least(lambda: subprocess.run([sys.executable, "-c", ""], check=True), 7),
        }
