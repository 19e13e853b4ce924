"""The few system calls through which every store file is read and written."""

import ctypes
import fcntl
import mmap
import os
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from vstore.errors import CorruptionError, StorageError
from vstore.vectors import Array

NO_BYTES: Array = np.frombuffer(b"", np.uint8)

# Python's mmap keeps a descriptor for each map and cannot reach past the end of a file.
libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64)
libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
libc.mincore.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p)
_MAP_FAILED = ctypes.c_void_p(-1).value
_SYNC_FILE_RANGE_WRITE = 2
_HAS_WRITE_BACK = hasattr(libc, "sync_file_range")


def _storage_error(action: str, path: str, error: OSError) -> StorageError:
    return StorageError(f"cannot {action} {path}: {error.strerror or error}")


@contextmanager
def storage_errors(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _storage_error(action, path, error) from error


@contextmanager
def opened(path: str, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


class _Map:
    """A read-only map that lasts as long as any array made from it."""

    def __init__(self, descriptor: int, size: int) -> None:
        address = libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
        if address == _MAP_FAILED:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        weakref.finalize(self, libc.munmap, address, size).atexit = False
        self.__array_interface__ = {
            "version": 3,
            "data": (address, True),
            "shape": (size,),
            "typestr": "|u1",
        }


def map_open(descriptor: int, size: int) -> Array:
    return np.asarray(_Map(descriptor, size))


def require_size(path: str, length: int) -> os.stat_result:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        raise CorruptionError(f"{path} is missing") from None
    except OSError as error:
        raise _storage_error("read", path, error) from error
    if status.st_size < length:
        raise CorruptionError(
            f"{path} is truncated: expected {length} bytes, found {status.st_size}"
        )
    return status


def map_file(path: str, length: int, *, spare: int = 0, reuse: Array = NO_BYTES) -> Array:
    """At least `length` mapped bytes. Touching more than the file holds kills the process.

    `spare` reserves addresses, so that a file that grows can keep its map through `reuse`.
    """
    if length == 0:
        return reuse
    require_size(path, length)
    if len(reuse) >= length:
        return reuse
    with storage_errors("map", path):
        try:
            with opened(path, os.O_RDONLY) as descriptor:
                return map_open(descriptor, length + spare)
        except FileNotFoundError:
            raise CorruptionError(f"{path} is missing") from None


def write_at(path: str, offset: int, data: bytes | bytearray | memoryview) -> None:
    """Writes without syncing, and creates the file if need be."""
    with storage_errors("write", path), opened(path, os.O_WRONLY | os.O_CREAT) as descriptor:
        write_all(descriptor, offset, memoryview(data))


def write_all(descriptor: int, offset: int, rest: memoryview) -> None:
    while rest:
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written


def bytes_of(array: Array) -> memoryview:
    return array.ravel().view(np.uint8).data


def sync(path: str) -> None:
    """Makes a file's bytes, or a folder's names, survive a power cut."""
    with storage_errors("sync", path), opened(path, os.O_RDONLY) as descriptor:
        if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, fsync stops at the drive's cache.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        else:
            os.fsync(descriptor)


def sync_all(folder: str, names: Iterable[str]) -> None:
    """The disk takes all the files at once, so that each sync has little left to wait for."""
    paths = [os.path.join(folder, name) for name in sorted(names)]
    for path in paths:
        start_writing_back(path)
    for path in paths:
        sync(path)


def start_writing_back(path: str) -> None:
    """Only a hint, which promises nothing. The sync that follows reports any failure."""
    if _HAS_WRITE_BACK:
        with suppress(OSError), opened(path, os.O_RDONLY) as descriptor:
            whole = ctypes.c_int64(0)
            libc.sync_file_range(descriptor, whole, whole, _SYNC_FILE_RANGE_WRITE)


def unique_name(suffix: str) -> str:
    return os.urandom(8).hex() + suffix


def file_sizes(folder: str) -> dict[str, int]:
    sizes = {}
    with storage_errors("list", folder):
        for name in os.listdir(folder):
            try:
                sizes[name] = os.stat(os.path.join(folder, name)).st_size
            except FileNotFoundError:  # Another process has just removed it.
                continue
    return sizes
