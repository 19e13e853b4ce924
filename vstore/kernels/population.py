"""Counts the set bits in each lane of a vector."""

from typing import Any

from vstore.kernels.intrinsics import intrinsic
from vstore.kernels.pointers import emit_call


@intrinsic
def ones_in(typing: Any, words: Any) -> Any:
    name = f"llvm.ctpop.{words.suffix}"
    return words(words), lambda _, builder, __, args: emit_call(builder, name, words.llvm, args[0])
