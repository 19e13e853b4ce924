"""Checks `device`, and finds the GPU that it names."""

import re
from typing import TYPE_CHECKING, Final

from vstore.errors import InvalidInputError
from vstore.gpu.device import open_device

if TYPE_CHECKING:
    from vstore.gpu.residence import Residence

_CUDA: Final = re.compile(r"cuda(?::([0-9]{1,4}))?")


def residence_on(device: object) -> "Residence | None":
    """None for the CPU."""
    if isinstance(device, str) and device == "cpu":
        return None
    if not (isinstance(device, str) and (named := _CUDA.fullmatch(device))):
        raise InvalidInputError(f"device must be 'cpu', 'cuda' or 'cuda:N'; got {device!r}")
    found = open_device(int(named[1] or 0))
    from vstore.gpu.residence import Residence  # Needs the extra, which is now known to be there.

    with found.turn():  # Refuses a forked child.
        return Residence(found)
