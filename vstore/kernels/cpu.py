"""Which vector instructions the kernels may use, decided once.

NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override the host's, as they do for numba itself.
"""

from typing import Final, Literal

from numba.core import config
from numba.core.codegen import get_host_cpu_features

Family = Literal["avx512", "avx2", "neon", "portable"]

_listed = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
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
