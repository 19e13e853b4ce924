"""numba's disk cache, keyed on every source that a kernel can call. It never fails a call."""

import contextlib
import functools
import hashlib
import re
from pathlib import Path
from typing import Any

from numba.core import caching

from vstore.kernels.pointers import CHECKED

_PACKAGE_PARENT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (vstore[\w.]*) import", re.MULTILINE)


@functools.cache
def _source(module: str) -> bytes:
    path = _PACKAGE_PARENT.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_bytes() if path.is_file() else b""


@functools.cache
def _sources_digest(module: str) -> str:
    """Covers the module and all that it imports, where numba looks at one file alone."""
    modules = [module, "vstore.kernels.compiler"]
    for name in modules:
        imported = (found.decode() for found in _IMPORT.findall(_source(name)))
        modules.extend(other for other in imported if other not in modules)
    return hashlib.sha256(b"".join(map(_source, modules))).hexdigest()


class KernelCache(caching.FunctionCache):
    def __init__(self, function: Any, target: Any) -> None:
        super().__init__(function)
        variant = repr((target.codegen().magic_tuple(), CHECKED)).encode()
        stamp = _sources_digest(function.__module__), self._impl.locator.get_source_stamp()
        # A file for each CPU, so that machines sharing a folder never overwrite each other's.
        name = f"{self._impl.filename_base}.{hashlib.sha256(variant).hexdigest()[:12]}"
        self._cache_file = caching.IndexDataCacheFile(self._cache_path, name, stamp)

    def load_overload(self, signature: Any, target: Any) -> Any:
        # This skips numba's loading of all its typing rules, which only compiling needs.
        with contextlib.suppress(Exception):
            return self._load_overload(signature, target)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            self.flush()
            super().save_overload(signature, compiled)


def open_cache(function: Any, target: Any) -> Any:
    try:
        return KernelCache(function, target)
    except RuntimeError:  # no folder is writable
        return caching.NullCache()
