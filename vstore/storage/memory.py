"""How much memory this process may still use, by the machine's, its cgroups' and its own limits."""

import os
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Final, NamedTuple

PROC = Path("/proc")
CGROUPS = Path("/sys/fs/cgroup")


class _Hierarchy(NamedTuple):
    folder: str
    limits: tuple[str, ...]
    # The entries of memory.stat that count what cannot be given back, as cached files can.
    held: tuple[str, ...]


# By the controller's name in /proc/self/cgroup: none in version 2.
_HIERARCHIES: Final = {
    "": _Hierarchy("", ("memory.max", "memory.high"), ("anon", "shmem")),
    "memory": _Hierarchy("memory", ("memory.limit_in_bytes",), ("total_rss", "total_shmem")),
}
_OWN_LIMITS: Final = {resource.RLIMIT_AS: "VmSize:", resource.RLIMIT_DATA: "VmData:"}


_sharers = 1


def share_among(processes: int) -> None:
    """From now on this process takes only its share of the free memory, as one of so many."""
    global _sharers  # noqa: PLW0603
    _sharers = processes


def free_memory() -> int:
    """The bytes left for new private memory and cached files together."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    available = _amounts(PROC / "meminfo").get("MemAvailable:", installed)
    return max(min([available, *_left_in_cgroups()]), 0) // _sharers


def free_private_memory() -> int:
    used = _amounts(PROC / "self/status")
    left = [
        limit - used.get(entry, 0)
        for kind, entry in _OWN_LIMITS.items()
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY
    ]
    return max(min([free_memory(), *left]), 0)


def _left_in_cgroups() -> Iterator[int]:
    """Each ancestor's limit binds too. A container may see only the last few of them."""
    for line in _text(PROC / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        own = PurePosixPath(path.lstrip("/"))
        for hierarchy in filter(None, map(_HIERARCHIES.get, controllers.split(","))):
            for group in (own, *own.parents):
                folder = CGROUPS / hierarchy.folder / group
                texts = (_text(folder / name).strip() for name in hierarchy.limits)
                if limits := [int(text) for text in texts if text.isdigit()]:
                    stats = _amounts(folder / "memory.stat")
                    yield min(limits) - sum(stats.get(name, 0) for name in hierarchy.held)


def _amounts(path: Path) -> dict[str, int]:
    """From lines of a name and a number, which counts bytes unless `kB` follows."""
    lines = (line.split() for line in _text(path).splitlines())
    return {
        words[0]: int(words[1]) * (1024 if words[-1] == "kB" else 1)
        for words in lines
        if len(words) > 1 and words[1].isdigit()
    }


def _text(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""
