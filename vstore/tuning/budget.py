"""How much memory a build may use, and which kinds of index can be built in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Final

from vstore.codes.sketching import check_whole
from vstore.engine.snapshot import Snapshot
from vstore.errors import InvalidInputError
from vstore.indexes.registry import implementation
from vstore.storage.memory import free_memory, free_private_memory
from vstore.storage.spool import Room

# These build in parts, and read the vectors in order. Their modules have `least_memory`.
STREAMING: Final = ("flat", "ivf_pq", "ivf_rabitq")
_LEAST_BYTES: Final = 1 << 20
# The rest of the free memory is left to the page cache and to the application.
_USUAL_SHARE: Final = 1 / 2
# Graphs seldom keep more dimensions than this in their codes.
_GRAPH_DIMS: Final = 512
_USUAL_DEGREE: Final = 32


def check_memory(memory: Any) -> int | None:
    if isinstance(memory, float) and memory.is_integer():
        memory = int(memory)
    if memory is None:
        return None
    return check_whole(memory, "memory, in bytes,", _LEAST_BYTES, 2**63 - 1)


def _row_bytes(kind: str, parameters: Mapping[str, Any], dim: int) -> int:
    """About the peak of a build that holds its whole index, as measured."""
    if kind == "ivf_flat":
        return dim * 5 // 4 + 64
    if kind == "sketch":
        return int(parameters.get("nbits", dim) * parameters.get("width", 4) // 4 + 48)
    degree = parameters.get("degree", 2 * parameters.get("max_connections", _USUAL_DEGREE // 2))
    # cagra also holds twice its degree in neighbours, and the edges that it keeps of them.
    return int(3 * min(dim, _GRAPH_DIMS) + (24 if kind == "cagra" else 12) * degree)


@dataclass(frozen=True, eq=False)
class Budget:
    snapshot: Snapshot
    memory: int
    # Estimates are rough, so only the user's own figure is a reason to refuse a build.
    is_given: bool

    @classmethod
    def of(cls, snapshot: Snapshot, memory: int | None) -> "Budget":
        usual = max(int(_USUAL_SHARE * free_private_memory()), _LEAST_BYTES)
        return cls(snapshot, memory or usual, memory is not None)

    def needed(self, kind: str, parameters: Mapping[str, Any]) -> int:
        rows, dim = self.snapshot.live, self.snapshot.manifest.dim
        if kind in STREAMING:
            return int(implementation(kind).least_memory(rows, dim, parameters))
        return rows * _row_bytes(kind, parameters, dim)

    def allows(self, kind: str, parameters: Mapping[str, Any]) -> bool:
        return not self.is_given or self.needed(kind, parameters) <= self.memory

    def suits(self, kind: str, parameters: Mapping[str, Any]) -> bool:
        """For `auto`. The other kinds read vectors at random, so those must stay in memory too."""
        if kind in STREAMING:
            return self.allows(kind, parameters)
        needed, vectors = (
            self.needed(kind, parameters),
            self.snapshot.rows * self.snapshot.row_bytes,
        )
        return needed <= self.memory and needed + vectors <= free_memory()

    def require(self, kind: str, parameters: Mapping[str, Any]) -> None:
        if not self.allows(kind, parameters):
            advice = "" if kind in STREAMING else ", or choose ivf_rabitq, which builds in parts"
            raise InvalidInputError(
                f"building {kind} on {self.snapshot.live:,} rows needs about "
                f"{self.needed(kind, parameters):,} bytes; got memory={self.memory:,}. "
                f"Allow more{advice}"
            )

    def arguments(self, kind: str, parameters: Mapping[str, Any]) -> Mapping[str, Any]:
        """For the kind's `build`."""
        if kind not in STREAMING:
            return parameters
        memory = max(self.memory, self.needed(kind, parameters))
        return {**parameters, "room": Room(memory, self.snapshot.filed.folder)}
