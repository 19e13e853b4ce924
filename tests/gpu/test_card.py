"""The code that only a real GPU runs, as far as that can be checked without one."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import vstore

KERNELS = {"encode", "sift", "merge", "settle", "measure", "scan_lists", "scan_codes", "walk"}


def run(*arguments):
    """In a process without the simulator."""
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "0"}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_kernel_compiles_for_an_h100():
    pytest.importorskip("numba_cuda")
    kernels = json.loads(run(Path(__file__).with_name("to_ptx.py"), 9, 0))
    assert kernels.keys() == KERNELS
    for kernel in kernels.values():
        assert kernel["cubin"] == b"\x7fELF".hex()
        assert kernel["taken"] == kernel["given"]
        assert re.search(r"\.maxntid 128\b", kernel["ptx"])
        assert not re.search(r"\.local|\.func", kernel["ptx"])
    for name in ("sift", "scan_lists", "scan_codes", "walk"):
        assert ".f64" not in kernels[name]["ptx"]
    assert "ld.global.v4" in kernels["walk"]["ptx"]


def test_the_card_calls_cupy_as_it_should_and_names_its_failures(tmp_path):
    pytest.importorskip("numba_cuda")
    assert run(Path(__file__).with_name("with_mock_cupy.py"), tmp_path) == "passed\n"


def test_without_the_extra_nothing_is_created(tmp_path, monkeypatch):
    from vstore.gpu import device

    monkeypatch.setattr("vstore.api.devices.open_device", device.open_device.__wrapped__)
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(vstore.MissingExtraError, match=r"GPU needs the gpu extra.*\[gpu\]"):
        vstore.open(tmp_path / "store", dim=2, device="cuda")
    assert not os.listdir(tmp_path)
