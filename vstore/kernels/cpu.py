"""Which vector instructions the kernels may use, decided once.

NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override the host's, as they do for numba itself.
"""

import os
from typing import Any, Final, Literal

from llvmlite import binding as llvm

Family = Literal["avx512", "avx2", "neon", "portable"]


def _host_features() -> str:
    try:
        return llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list them on every system, and then goes by the CPU's name.
        return ""


_name = os.environ.get("NUMBA_CPU_NAME", llvm.get_host_cpu_name())
_listed = os.environ.get("NUMBA_CPU_FEATURES", "" if _name == "generic" else _host_features())
# All that machine code depends on, beside its source.
TARGET: Final = (llvm.get_process_triple(), _name, _listed, llvm.llvm_version_info)
FEATURES: Final = frozenset(name[1:] for name in _listed.split(",") if name.startswith("+"))


def _family() -> Family:
    if {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= FEATURES:
        return "avx512"
    if "avx2" in FEATURES:
        return "avx2"
    return "neon" if "neon" in FEATURES else "portable"


FAMILY: Final = _family()
REGISTER_BYTES: Final = {"avx512": 64, "avx2": 32}.get(FAMILY, 16)
CACHE_LINE: Final = 64


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(TARGET[0])
    reloc = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(_name, _listed, opt=3, reloc=reloc, jit=True)
