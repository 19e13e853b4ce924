"""What one handle keeps on its GPU between searches."""

import gc
from collections.abc import Callable
from typing import Any, Final
from weakref import WeakKeyDictionary

from vstore.gpu.builds import BuildSteps
from vstore.gpu.device import Device, DeviceMemoryError
from vstore.gpu.graph import WalkedGraph
from vstore.gpu.lists import FlatLists
from vstore.gpu.product import ProductLists
from vstore.gpu.space import Space
from vstore.indexes.data import IndexData
from vstore.vectors import Vectors

# Every other kind of `registry.ON_DEVICE` is a graph.
_LISTS: Final = {"ivf_flat": FlatLists, "ivf_pq": ProductLists}
# Resident arrays have room for this share of new rows, and are uploaded afresh beyond that.
_SPARE_SHARE, _SPARE_ROWS = 8, 1024
# A compaction starts a generation, while open snapshots may still search the one before.
_GENERATIONS: Final = 2


class Resident:
    """One generation's rows, and the indexes that were searched over them."""

    def __init__(self, device: Device, vectors: Vectors) -> None:
        self.space = Space(
            device, vectors, len(vectors) + len(vectors) // _SPARE_SHARE + _SPARE_ROWS
        )
        self._indexes: WeakKeyDictionary[IndexData, Any] = WeakKeyDictionary()

    def index(self, vectors: Vectors, index: IndexData) -> Any:
        if index not in self._indexes:
            self._indexes[index] = _LISTS.get(index.kind, WalkedGraph)(self.space, vectors, index)
        return self._indexes[index]


class Residence:
    """Searchers hold nothing on the device, so hits that are kept hold no memory there."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.build_steps = BuildSteps(device)
        self._generations: dict[int, Resident] = {}

    def run[Result](
        self, generation: int, vectors: Vectors, job: Callable[[Resident], Result]
    ) -> Result:
        """If memory runs out, drops all that is resident and tries once more."""
        try:
            with self.device.turn():
                return job(self._resident(generation, vectors))
        except DeviceMemoryError:
            pass
        self.clear()
        gc.collect()
        try:
            with self.device.turn():
                return job(self._resident(generation, vectors))
        except DeviceMemoryError:
            self.clear()
            raise

    def clear(self) -> None:
        self._generations = {}
        self.device.release()

    def _resident(self, generation: int, vectors: Vectors) -> Resident:
        known = self._generations
        if generation in known and len(vectors) <= known[generation].space.capacity:
            return known[generation]
        # Of the others, only a later one is worth its memory.
        later = sorted(number for number in known if number > generation)[1 - _GENERATIONS :]
        self._generations = known = {number: known[number] for number in later}
        known[generation] = Resident(self.device, vectors)
        return known[generation]
