"""What an index kind gives the searcher."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from vstore.kernels.compiler import Kernel
from vstore.kernels.structs import Pinned

# As a search's effort, this passes over the index. 0 stands for the index's default.
SCANNING: Final = -1


@dataclass(frozen=True)
class Method:
    name: str
    # Has the signature that `kernels.finish` describes.
    search: Kernel
    index: Pinned
    # What the effort counts, for the plan. An exact method has none.
    knob: str = ""
    default_effort: int = 0
    # Effort beyond this changes nothing.
    most_effort: int = 0
    # The effort below which a search cannot find k rows.
    least_effort: Callable[[int], int] = lambda k: 0
    # A search takes about as long as reading `fixed_cost + effort * effort_cost` stored rows.
    fixed_cost: float = 0
    effort_cost: float = 0
    # Each unit of effort takes `effort_cost` longer for every this many units.
    slowing_effort: float = math.inf
