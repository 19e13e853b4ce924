"""Kernels' machine code on disk, keyed on every source that it came from. It never fails a call.

A file holds a checksum, and then an object file. The checksum covers the sources too, so a stale
file and a damaged one are both compiled again.
"""

import contextlib
import functools
import mmap
import os
import re
import time
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import Any, Final

from xxhash import xxh3_64_hexdigest, xxh3_128_digest

from vstore.kernels.cpu import TARGET
from vstore.kernels.pointers import CHECKED

_PACKAGE_PARENT: Final = Path(__file__).parents[2]
_IMPORT: Final = re.compile(rb"\nfrom (vstore[\w.]*) import")
_COMPILER: Final = ("vstore.kernels.compiler", "vstore.kernels.pipeline")
_SUM_BYTES: Final = 16
# The suffix names Python's ABI, which a free-threaded build does not share.
_PLATFORM: Final = TARGET, CHECKED, EXTENSION_SUFFIXES[0], mmap.PAGESIZE
_IMPORTED_AT: Final = time.time()


@functools.cache
def _source(path: Path) -> bytes | None:
    """None for a file that has changed under this process, as in an upgrade."""
    if not path.is_file():
        return b""
    source = path.read_bytes()
    return None if _IMPORTED_AT < path.stat().st_ctime <= time.time() else source


@functools.cache
def _path_of(module: str) -> Path:
    return _PACKAGE_PARENT / (module.replace(".", "/") + ".py")


@functools.cache
def _imports(path: Path) -> list[Path]:
    return [_path_of(name.decode()) for name in _IMPORT.findall(_source(path) or b"")]


@functools.cache
def _sources_digest(first: Path) -> bytes | None:
    """Covers the module and all that it imports. None unless the files hold the running code."""
    paths = [first, *map(_path_of, _COMPILER)]
    seen = set(paths)
    for path in paths:
        paths += [other for other in _imports(path) if other not in seen]
        seen.update(_imports(path))
    sources = list(map(_source, paths))
    if not sources[0] or None in sources:
        return None
    return xxh3_128_digest(b"".join(filter(None, sources)))


def _folders(source: Path) -> list[Path]:
    """As numba has them: the one that was asked for, beside the source, or the user's own."""
    own = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    asked = os.environ.get("NUMBA_CACHE_DIR")
    usual = [source.parent / "__pycache__", Path(own, "vstore")]
    return [Path(asked), *usual] if asked else usual


def _save(path: Path, contents: bytes) -> None:
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        draft.write_bytes(contents)
        draft.replace(path)
    except OSError:
        with contextlib.suppress(OSError):
            draft.unlink()


def cached_code(function: Callable[..., Any], compile: Callable[[], bytes]) -> bytes:
    source = Path(function.__code__.co_filename)
    if not (stamp := _sources_digest(source)):
        return compile()
    # A file for each CPU and install, so that those sharing a folder never overwrite each other's.
    variant = repr((_PLATFORM, source)).encode()
    name = f"{source.stem}.{function.__name__}.{xxh3_64_hexdigest(variant)}.kernel"
    for folder in _folders(source):
        with contextlib.suppress(OSError):
            contents = (folder / name).read_bytes()
            if contents[:_SUM_BYTES] == xxh3_128_digest(stamp + contents[_SUM_BYTES:]):
                return contents[_SUM_BYTES:]
        # A folder that can take the code is the only one to ask, so that `warmup` fills it.
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            code = compile()
            _save(folder / name, xxh3_128_digest(stamp + code) + code)
            return code
    return compile()
