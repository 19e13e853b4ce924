"""numba's decorator for functions that emit LLVM IR, typed as their callers see them."""

from collections.abc import Callable
from typing import Any, cast

from numba import extending

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

intrinsic = cast("_Decorator", extending.intrinsic)
# For those that need a constant argument's value, such as a count of lanes.
literal_intrinsic = cast("_Decorator", extending.intrinsic(prefer_literal=True))
