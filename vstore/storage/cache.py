"""Tells the kernel how mapped files will be read. A refusal only costs speed."""

import ctypes
import mmap
import os
import resource
from contextlib import suppress
from typing import Final

from vstore.storage.files import libc, opened
from vstore.vectors import MOST_FETCHED_BYTES, Array

_SAMPLED_PAGES: Final = 64


def advise(data: Array, is_scattered: bool, huge_pages: bool) -> None:
    """A fault in a scattered map reads one page, where others read up to 4 MiB around it."""
    _advise(data, 0, len(data), mmap.MADV_RANDOM if is_scattered else mmap.MADV_NORMAL)
    if huge_pages and hasattr(mmap, "MADV_HUGEPAGE"):
        _advise(data, 0, len(data), mmap.MADV_NOHUGEPAGE if is_scattered else mmap.MADV_HUGEPAGE)


def fetch(data: Array, start: int, stop: int) -> None:
    """Starts reading some bytes of a map, and does not wait for them."""
    stop = min(stop, len(data))
    for first in range(start - start % mmap.PAGESIZE, stop, MOST_FETCHED_BYTES):
        _advise(data, first, min(stop - first, MOST_FETCHED_BYTES), mmap.MADV_WILLNEED)


def evict(data: Array, path: str) -> None:
    """Drops a file from the page cache, but for the pages that other maps hold."""
    if hasattr(os, "posix_fadvise"):
        _advise(data, 0, len(data), mmap.MADV_DONTNEED)
        with suppress(OSError), opened(path, os.O_RDONLY) as descriptor:
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def cached_share(data: Array) -> float:
    """About how much of a map is in the page cache. Linux says all, of a file we may not write."""
    pages, flag, cached = len(data) // mmap.PAGESIZE, ctypes.c_ubyte(1), 0
    for sample in range(_SAMPLED_PAGES):
        page = (2 * sample + 1) * pages // (2 * _SAMPLED_PAGES)
        libc.mincore(data.ctypes.data + page * mmap.PAGESIZE, 1, ctypes.byref(flag))
        cached += flag.value & 1
    return cached / _SAMPLED_PAGES


def disk_reads() -> int:
    """Grows whenever this process reads from a disk."""
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_inblock + usage.ru_majflt


def _advise(data: Array, start: int, count: int, advice: int) -> None:
    libc.madvise(data.ctypes.data + start, count, advice)
