"""The settings of a graph's build."""

from dataclasses import dataclass
from typing import Final, NamedTuple

# An edge is dropped for another that is nearer to its end by this factor, in squared distance.
_SLACK: Final = 1.1
_SPARE_CANDIDATES: Final = 96
THINNING: Final = 128
_FEWEST_PROBES, _MOST_PROBES = 24, 192
_EVERY_LEVEL: Final = 64


class Linking(NamedTuple):
    width: int  # how many candidates a node has
    new_edges: int  # the most that it chooses
    degree: int  # the most that it keeps, with reverse edges
    slack: float


@dataclass(frozen=True)
class Shape:
    base: Linking
    upper: Linking
    thinning: int
    # Layers above this one only help to build.
    max_level: int
    seed: int
    # With any, the base is linked all at once from this many cells around each node.
    probes: int = 0
    # In each pass after the first, every base node chooses its edges again.
    passes: int = 1
    # Whether the base is linked as `graphs.detours` describes.
    by_detours: bool = False


def inserted_shape(connections: int, width: int, max_level: int, seed: int) -> Shape:
    width = max(width, connections)
    base = Linking(width, connections, 2 * connections, _SLACK)
    return Shape(base, Linking(width, connections, connections, 1.0), connections, max_level, seed)


def dense_shape(degree: int, seed: int, thinning: int = THINNING) -> Shape:
    base = Linking(_SPARE_CANDIDATES + 2 * degree, min(degree, 16 + degree // 2), degree, _SLACK)
    # Data that needs a high degree has its neighbours spread over many cells.
    probes = min(max(degree**2 // 24, _FEWEST_PROBES), _MOST_PROBES)
    return Shape(base, base._replace(slack=1.0), thinning, _EVERY_LEVEL, seed, probes)
