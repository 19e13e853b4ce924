"""Compiles every kernel for a GPU that is not there, and prints what came of each as JSON."""

import importlib
import json
import pkgutil
import re
import sys
from types import SimpleNamespace

from numba.cuda import dispatcher

import vstore.gpu
from vstore.gpu import compiling
from vstore.gpu.language import Kernel

CAPABILITY = tuple(map(int, sys.argv[1:3]))
# numba asks the driver which GPU it compiles a device function for.
dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=CAPABILITY)


def kernels():
    for found in pkgutil.iter_modules(vstore.gpu.__path__):
        module = importlib.import_module(f"vstore.gpu.{found.name}")
        yield from (value for value in vars(module).values() if isinstance(value, Kernel))


def compiled(kernel):
    ptx = compiling.to_ptx(kernel, CAPABILITY)
    binary = compiling.assemble(ptx, CAPABILITY)
    declared = ptx.partition(binary.entry + "(")[2].partition(")")[0]
    return {
        "ptx": ptx,
        "cubin": binary.cubin[:4].hex(),
        "taken": [int(bits) // 8 for bits in re.findall(r"\.param \.[bsuf](\d+)", declared)],
        "given": [4 if kind is float else 8 for kind in kernel.parameters],
    }


print(json.dumps({kernel.function.__name__: compiled(kernel) for kernel in set(kernels())}))
