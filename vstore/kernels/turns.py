"""Lets threads that make very short searches pass the GIL without sleeping.

A thread that returns from a kernel while another holds the GIL goes to sleep, and waking takes
longer than a whole search. So it first spins a moment, until the other has entered its next
kernel. This is only a hint: the wait is bounded, and nothing depends on who wins.
"""

from typing import Any, Final

import numpy as np

from vstore.kernels.compiler import step
from vstore.kernels.cpu import CACHE_LINE
from vstore.kernels.intrinsics import intrinsic, types
from vstore.kernels.pointers import WORD, Longs, emit_access
from vstore.kernels.scratch import aligned_zeros

# Its first word is 1 while some thread is between two kernels.
TURN: Final = aligned_zeros((CACHE_LINE // 8,), np.int64)
# About as long as sleeping and waking would take.
_MOST_SPINS: Final = 8192


@intrinsic
def _exchange(typing: Any, pointer: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = emit_access(context, builder, args[0], WORD, WORD(8))
        return builder.atomic_rmw("xchg", address, args[1], "monotonic")

    return types.int64(pointer, types.int64), emit


@step
def give_turn(turn: Longs) -> None:
    _exchange(turn, 0)


@step
def take_turn(turn: Longs) -> None:
    spins = 0
    while _exchange(turn, 1) and spins < _MOST_SPINS:
        spins += 1
