import subprocess
import sys
import threading

import numpy as np
import pytest

import vstore
from vstore.kernels.workers import Workers

LATE_WORK = """
import atexit, sys, threading
import numpy as np, vstore

def work():
    threading.main_thread().join() if sys.argv[1] == "thread" else None
    vectors = np.load("rows.npy")
    with vstore.open("written", dim=32) as store:
        store.add(range(20_000), vectors, [{"text": f"row {n} " * 10} for n in range(20_000)])
        assert store.search_many(vectors[:500], 1).ids.ravel().tolist() == list(range(500))
        store.export("rows.parquet")
    vstore.import_file("imported", "rows.parquet")

threading.Thread(target=work).start() if sys.argv[1] == "thread" else atexit.register(work)
"""


def test_every_slice_runs_once_and_threads_share_them():
    both, slices = threading.Barrier(2, timeout=60), []

    def job(start, stop):
        both.wait()
        slices.append((start, stop))

    Workers(2).run(job, 10, 3)

    assert sorted(slices) == [(0, 3), (3, 6), (6, 9), (9, 10)]


@pytest.mark.parametrize("where", ["thread", "atexit"])
def test_work_goes_on_after_the_main_thread_has_ended(tmp_path, where):
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).random((20_000, 32), np.float32))

    done = subprocess.run(
        [sys.executable, "-c", LATE_WORK, where], cwd=tmp_path, capture_output=True, check=True
    )

    assert not done.stderr
    with vstore.open(tmp_path / "imported") as store:
        assert len(store) == 20_000
