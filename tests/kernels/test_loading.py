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


def test_a_process_that_outlives_an_upgrade_neither_fills_the_cache_nor_reads_it(tmp_path):
    script, cache = tmp_path / "probe.py", str(tmp_path / "cache")
    upgrade = (
        "import pathlib, time; time.sleep(0.05); own = pathlib.Path(__file__)\n"
        f"own.write_text({_PROBE.format(factor=3)!r})\n"
    )
    for _ in range(2):
        script.write_text(_PROBE.format(factor=2).replace("print(", upgrade + "print("))
        assert output_of(script, NUMBA_CACHE_DIR=cache)[0] == "14"
        assert output_of(script, NUMBA_CACHE_DIR=cache)[0] == "21"


_FORK = """
import os, signal, sys, threading, time
from vstore.kernels.compiler import kernel

@kernel
def doubled(number: int) -> int:
    return 2 * number

threading.Thread(target=doubled, args=[1]).start()
while "numba" not in sys.modules:
    time.sleep(0.001)
if os.fork() == 0:
    signal.alarm(30)
    os._exit(doubled(21))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


def test_a_child_forked_while_another_thread_compiles_can_run_kernels():
    assert output_of("-c", _FORK) == ["42"]


def test_kernels_compile_where_numbas_jit_is_disabled():
    code = (
        "from vstore.kernels.compiler import kernel\n"
        "@kernel\n"
        "def clamped(number: int) -> int: return max(min(number, 5), 0)\n"
        "print(clamped(7)); import numba; print(numba.config.DISABLE_JIT)"
    )
    assert output_of("-c", code, NUMBA_DISABLE_JIT="1") == ["5", "1"]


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
