"""From a kernel to PTX, and from that to one GPU's machine code, which is cached on disk."""

import contextlib
import functools
import hashlib
import re
from pathlib import Path
from typing import Any, Final, NamedTuple

import numba_cuda
import numpy as np
from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda
from numba.core import caching
from numba.cuda import types
from numba.cuda.np.numpy_support import from_dtype

from vstore.gpu.language import Kernel, cu

# A GPU's compute capability.
Capability = tuple[int, int]
# Registers are rationed so that a multiprocessor runs this many blocks, which hide each other's
# waits for memory. An H100 then walks a batch of 1,024 in one wave.
_RESIDENT_BLOCKS: Final = 8


class Binary(NamedTuple):
    entry: str
    cubin: bytes


def _numba_type(annotation: Any) -> Any:
    if annotation in (int, float):
        return types.int64 if annotation is int else types.float32
    if hasattr(annotation, "_fields"):
        members = list(map(_numba_type, annotation.__annotations__.values()))
        return types.BaseTuple.from_types(members, annotation)
    dtype = annotation.__metadata__[0]
    return types.CPointer(types.uint16 if dtype == np.float16 else from_dtype(dtype))


def to_ptx(kernel: Kernel, capability: Capability) -> str:
    # numba-cuda 0.30 refers to this alias when it first compiles, but NumPy 2.5 has dropped it.
    vars(np).setdefault("row_stack", np.vstack)
    signature = tuple(map(_numba_type, kernel.annotations))
    bounds = cu.THREADS, _RESIDENT_BLOCKS
    # NUMBA_CUDA_DEBUGINFO would add error handling that only numba's own launcher knows.
    options = {"cc": capability, "launch_bounds": bounds, "debug": False, "opt": True}
    ptx: str = cuda.compile_ptx(kernel.function, signature, **options)[0]
    return ptx


def assemble(ptx: str, capability: Capability) -> Binary:
    """A driver refuses PTX from a toolkit newer than itself, but takes its machine code."""
    options = LinkerOptions(arch="sm_{}{}".format(*capability))
    cubin = Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code
    (entry,) = re.findall(r"\.entry\s+([\w$]+)", ptx)
    return Binary(entry, bytes(cubin))


@functools.cache
def _stamp() -> str:
    """Covers every module that a kernel takes a step or a constant from."""
    package = Path(__file__).parents[1]
    folders = ("gpu", "kernels", "codes", "graphs")
    sources = sorted(path for folder in folders for path in (package / folder).glob("*.py"))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
    return f"{numba_cuda.__version__} {digest}"


def binary_of(kernel: Kernel, capability: Capability) -> Binary:
    """Cached where the CPU's kernels are. The cache never fails a call."""
    cache = None
    with contextlib.suppress(Exception):
        place = caching.CompileResultCacheImpl(kernel.function)
        name = "{}.sm_{}{}".format(place.filename_base, *capability)
        cache = caching.IndexDataCacheFile(place.locator.get_cache_path(), name, _stamp())
        if saved := cache.load(capability):
            return Binary(*saved)
    binary = assemble(to_ptx(kernel, capability), capability)
    with contextlib.suppress(Exception):
        if cache:
            cache.save(capability, tuple(binary))
    return binary
