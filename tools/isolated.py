"""Runs a command where the only network is loopback: `python tools/isolated.py COMMAND...`.

Ray contacts outside addresses to learn its own, to ask for cloud metadata and to report usage.
Here it reaches none. The command also gets its own processes and mounts, so nothing outlives it.
It needs Linux, and the right to make user namespaces.
"""

import fcntl
import os
import secrets
import socket
import struct
import subprocess
import sys
import tempfile

_SET_INTERFACE_FLAGS = 0x8914
_INTERFACE_UP = 1
_INSIDE = "--inside"
_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


def isolated(*command: str) -> list[str]:
    return [*_UNSHARE, sys.executable, __file__, _INSIDE, *command]


def is_isolated() -> bool:
    interfaces = [name for _, name in socket.if_nameindex()]
    return interfaces == ["lo"] and os.environ.get("RAY_USAGE_STATS_ENABLED") == "0"


def _run_inside(command: list[str]) -> int:
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _INTERFACE_UP))
    # Ray's sockets lie in this folder, and a socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as scratch:
        os.environ.pop("RAY_ADDRESS", None)
        os.environ.update(
            RAY_USAGE_STATS_ENABLED="0",
            RAY_TMPDIR=scratch,
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=secrets.token_hex(),  # Or else Ray saves one in the home folder.
        )
        return subprocess.call(command)


if __name__ == "__main__":
    if sys.argv[1] == _INSIDE:
        sys.exit(_run_inside(sys.argv[2:]))
    os.execvp(_UNSHARE[0], isolated(*sys.argv[1:]))
