"""Kernels are cached as plain machine code, which a later process runs without numba."""

import os
import subprocess
import sys

import numpy as np
import pytest

import vstore
from vstore.kernels.compiler import kernel
from vstore.kernels.pointers import Longs
from vstore.kernels.scratch import close_scratch, open_scratch, reserve

_PROBE = """
import sys
from vstore.kernels.compiler import kernel

@kernel
def scaled(number: int) -> int:
    return {factor} * number

print(scaled(7), "numba" in sys.modules)
"""


def output_of(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | environment, text=True).split()


def test_a_kernel_is_compiled_again_only_if_its_source_or_its_file_has_changed(tmp_path):
    script, cache = tmp_path / "probe.py", tmp_path / "cache"

    def run(factor):
        script.write_text(_PROBE.format(factor=factor))
        return output_of(script, NUMBA_CACHE_DIR=str(cache))

    assert run(2) == ["14", "True"]
    assert run(2) == ["14", "False"]
    assert run(3) == ["21", "True"]
    (file,) = cache.iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert run(3) == ["21", "True"]


def test_a_later_process_searches_a_graph_without_numba(tmp_path):
    vectors = np.random.default_rng(0).standard_normal((2000, 8))
    with vstore.open(tmp_path, dim=8) as store:
        store.add(range(2000), vectors)
        store.build("qgraph", ef_search=20)
        nearest = store.search([0] * 8)[0].id
    code = (
        "import sys, vstore; hits = vstore.open(sys.argv[1]).search([0] * 8);"
        "print(hits[0].id, hits.plan.split()[0], 'numba' in sys.modules)"
    )
    assert output_of("-c", code, tmp_path) == [str(nearest), "qgraph", "False"]


@kernel
def _count_in_scratch(count: int, out: Longs) -> None:
    scratch = open_scratch()
    values = reserve(scratch, np.int64, count)
    for i in range(out[0]):
        values[i] = i
    out[0] = values[out[1]]
    close_scratch(scratch)


def test_a_kernel_raises_pythons_exceptions():
    out = np.array([5, 3])
    assert _count_in_scratch(5, out) is None
    assert out[0] == 3
    with pytest.raises(MemoryError):
        _count_in_scratch(2**58, out)
    with pytest.raises(TypeError):
        _count_in_scratch.unchecked(None, out)
    with pytest.raises(TypeError, match="2 arguments"):
        _count_in_scratch.unchecked(5)
