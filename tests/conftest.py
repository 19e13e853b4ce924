"""Tests of the GPU run in numba's simulator, or with NUMBA_ENABLE_CUDASIM=0 on a real one."""

import os
import time

import pytest

os.environ.setdefault("NUMBA_ENABLE_CUDASIM", "1")

# Left to the end, each of these would keep one core busy while the other had nothing to do.
SLOWEST_FILES = ("test_cpus.py", "test_trials.py", "test_ray.py", "test_calibration.py")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)


@pytest.fixture
def is_simulated(monkeypatch):
    """Skips the test without numba-cuda. A real GPU that is missing fails it."""
    if os.environ["NUMBA_ENABLE_CUDASIM"] == "0":
        return False
    pytest.importorskip("numba_cuda")
    from numba.cuda.simulator.kernel import BlockThread

    from vstore.gpu import simulated

    def is_alive(thread):
        # The simulator polls its threads, and would hold the GIL that they wait for.
        thread.join() if simulated.THREADS == 1 else time.sleep(0)
        return super(BlockThread, thread).is_alive()

    monkeypatch.setattr(BlockThread, "is_alive", is_alive)
    return True
