"""What the rest of the package needs of a GPU, and finding one. Importing this loads no CUDA."""

import functools
import importlib
import importlib.util
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Final, Protocol

from vstore.errors import DeviceError
from vstore.extras import MissingExtraError
from vstore.vectors import Array

if TYPE_CHECKING:
    from vstore.gpu.language import Kernel

# An array in device memory. It can be sliced along its first axis, and sorted in place.
Held = Any
# Every GPU gives a block this much shared memory.
MOST_SHARED_BYTES: Final = 48 * 1024
# A search holds at most this many temporary arrays of `Device.workspace` bytes.
WORKSPACES: Final = 4


class DeviceMemoryError(DeviceError):
    """The GPU lacks the memory for something."""


class Device(Protocol):
    name: str
    # The size of the largest temporary array, such as a tile of products.
    workspace: int

    def turn(self) -> AbstractContextManager[None]:
        """Every other call needs it. One thread has it at a time, and may take it again."""

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Held: ...

    def write(self, target: Held, values: Array) -> None: ...

    def read(self, source: Held) -> Array:
        """Waits for all the work before it."""

    def multiply(self, queries: Held, rows: Held, products: Held) -> None:
        """products[:, : len(rows)] = queries @ rows.T, from float16 and summed in float32."""

    def launch(
        self, kernel: "Kernel", grid: tuple[int, int], shared_bytes: int, *arguments: Any
    ) -> None: ...

    def free_bytes(self) -> int: ...

    def held_bytes(self) -> int:
        """What this process has taken for arrays, in use or spare."""

    def release(self) -> None:
        """Gives back the spare memory. It needs no turn."""


def upload(device: Device, values: Array) -> Held:
    held = device.empty(values.shape, values.dtype)
    device.write(held, values)
    return held


def _require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if importlib.util.find_spec(module) is not None:
            raise DeviceError(f"the GPU needs {module}, which does not load: {error}") from error
        raise MissingExtraError(
            f"the GPU needs the gpu extra, and {module} is not installed: "
            "run `pip install '.[gpu]'` in vstore's checkout"
        ) from error


@functools.cache
def open_device(number: int) -> Device:
    """Each GPU has one for the whole process."""
    _require("numba_cuda")
    from vstore.gpu.language import IS_SIMULATED

    if IS_SIMULATED:
        from vstore.gpu.simulator import Simulator

        return Simulator()
    from vstore.gpu.card import Card

    return Card(_require("cupy"), number)
