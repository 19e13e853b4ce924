"""Drives `Card` over a stand-in for CuPy, whose cuBLAS reads host memory by the BLAS's rules."""

import ctypes
import os
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import vstore
from vstore.gpu import compiling
from vstore.gpu.card import Card
from vstore.gpu.rescoring import merge


class OutOfMemoryError(MemoryError):
    pass


class Held(np.ndarray):
    data = property(lambda self: SimpleNamespace(ptr=self.ctypes.data))


def by_columns(address, dtype, leading, rows, columns):
    memory = (ctypes.c_byte * (leading * columns * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memory, dtype).reshape(columns, leading).T[:rows]


def gemm(handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, *rest):
    beta, c, c_type, ldc, compute, _ = rest
    left = by_columns(a, a_type, lda, *((k, m) if op_a else (m, k))).astype(compute)
    right = by_columns(b, b_type, ldb, *((n, k) if op_b else (k, n))).astype(compute)
    alpha, beta = (by_columns(factor, compute, 1, 1, 1) for factor in (alpha, beta))
    out = by_columns(c, c_type, ldc, m, n)
    out[:] = alpha * ((left.T if op_a else left) @ (right.T if op_b else right)) + beta * out


def mock_cupy(free=2**33, capability=(9, 0)):
    cupy = mock.MagicMock()
    cupy.cuda.memory.OutOfMemoryError = OutOfMemoryError
    for context in (cupy.cuda.Device(), cupy.cuda.Stream()):
        context.__exit__.return_value = False
    cupy.cuda.cublas.configure_mock(
        gemmEx=gemm, CUBLAS_OP_N=0, CUBLAS_OP_T=1, CUBLAS_COMPUTE_32F=np.float32
    )
    runtime, pool = cupy.cuda.runtime, cupy.get_default_memory_pool()
    runtime.CUDA_R_16F, runtime.CUDA_R_32F = np.float16, np.float32
    runtime.getDeviceCount.return_value = 1
    runtime.memGetInfo.return_value = free, 2**34
    facts = {"name": b"Mock", "major": capability[0], "minor": capability[1]}
    runtime.getDeviceProperties.return_value = facts
    pool.free_bytes.return_value = pool.get_limit.return_value = 0
    return cupy


card = Card(cupy := mock_cupy(), 0)

rng = np.random.default_rng(0)
queries, rows = (rng.integers(9, size=(count, 8)).astype(np.float16) for count in (3, 20))
products = np.ones((3, 16), np.float32)
card.multiply(queries.view(Held), rows[8:19].view(Held), products.view(Held))
assert products[:, :11].tolist() == (queries @ rows[8:19].T).tolist()
assert (products[:, 11:] == 1).all()

cupy.cuda.Stream().attach_mock(target := mock.Mock(), "target")
card.write(target, rows[::2])
assert [call[0] for call in cupy.cuda.Stream().mock_calls[-2:]] == ["target.set", "synchronize"]

# The second card finds the first one's machine code on disk.
keys, binary = np.zeros(4, np.int64), compiling.Binary("entry", b"code")
with (
    mock.patch("numba.core.config.CACHE_DIR", sys.argv[1]),
    mock.patch.object(compiling, "to_ptx") as to_ptx,
    mock.patch.object(compiling, "assemble", return_value=binary),
):
    for each in (card, Card(cupy, 0)):
        each.launch(merge, (2, 1), 64, keys, 2, 1, keys)
to_ptx.assert_called_once_with(merge, (9, 0))
cupy.cuda.Module().load.assert_called_with(b"code")
launched = cupy.cuda.Module().get_function("entry").call_args
assert (*launched.args[:2], launched.kwargs) == ((2, 1), (128,), {"shared_mem": 64})
assert list(map(type, launched.args[2])) == [np.ndarray, np.int64, np.int64, np.ndarray]
with pytest.raises(TypeError, match="int64"):
    card.launch(merge, (1, 1), 0, keys.astype(np.int32), 2, 1, keys)

no_driver = mock_cupy()
no_driver.cuda.runtime.getDeviceCount.side_effect = RuntimeError("cudaErrorInsufficientDriver")
for given, number, message in (
    (no_driver, 0, "no GPU with a driver.*InsufficientDriver"),
    (cupy, 1, "no GPU cuda:1"),
    (mock_cupy(free=2**20), 0, r"GPU cuda:0 \(Mock\) has too little memory"),
    (mock_cupy(capability=(7, 0)), 0, r"GPU cuda:0 \(Mock\) is older"),
):
    with pytest.raises(vstore.DeviceError, match=message):
        Card(given, number)
for error, message in ((OutOfMemoryError(), "too little memory"), (RuntimeError("x"), "failed: x")):
    with pytest.raises(vstore.DeviceError, match=rf"GPU cuda:0 \(Mock\) .*{message}"), card.turn():
        raise error

if os.fork() == 0:
    card.release()
    try:
        with card.turn():
            os._exit(1)
    except vstore.DeviceError as error:
        os._exit("spawn" not in str(error))
assert os.wait()[1] == 0
print("passed")
