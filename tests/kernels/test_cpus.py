"""Each family of instructions gives the same answers. Each needs a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from vstore.kernels.cpu import FEATURES

AVX2 = ["avx", "avx2", "fma", "f16c", "bmi", "bmi2", "popcnt"]
AVX512 = [*AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl"]


def run_script(name, *args, **environment):
    here = Path(__file__).parent
    paths = os.pathsep.join([str(here.parents[1]), str(here)])
    finished = subprocess.run(
        [sys.executable, here / name, *args],
        env={**os.environ, "PYTHONPATH": paths, **environment},
        capture_output=True,
        text=True,
        check=False,
    )
    assert finished.returncode == 0, finished.stderr[-3000:]
    return finished.stdout


def cpu(features):
    return {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ",".join(f"+{f}" for f in features)}


@pytest.mark.parametrize(
    ("family", "features", "kinds"),
    [
        ("portable", [], ["flat"]),
        ("avx2", AVX2, ["flat", "ivf_pq", "qgraph"]),
        ("avx2", [*AVX2, "avxvnni"], []),
        ("avx512", AVX512, []),
        ("avx512", [*AVX512, "avx512vnni"], []),
    ],
)
def test_each_family_that_runs_here_agrees_with_numpy(family, features, kinds):
    if not FEATURES.issuperset(features):
        pytest.skip("this CPU lacks the instructions")
    run_script("on_this_cpu.py", family, *kinds, **cpu(features))


def test_no_kernel_leaves_its_arrays():
    kinds = ["flat", "ivf_flat", "ivf_pq", "ivf_rabitq", "qgraph"]
    run_script("on_this_cpu.py", "any", *kinds, NUMBA_BOUNDSCHECK="1")


def test_the_arm_instructions_compile():
    assembly = run_script("for_arm.py", **cpu(["neon", "dotprod"]))
    assert "sdot" in assembly
    assert "tbl" in assembly
