"""The primitives that differ by CPU, as functions of arrays."""

import numpy as np

from vstore.kernels.across import four_totals
from vstore.kernels.compiler import kernel, step
from vstore.kernels.instructions import dot_codes, dot_nibbles, dot_small, from_float16, look_up
from vstore.kernels.lanes import load, load_each, load_first, splat, store
from vstore.kernels.pointers import Bytes, Floats, Int8s, Ints, cast


@step
def apply(codes: Bytes, query: Int8s, sums: Ints, entries: Bytes, floats: Floats) -> None:
    wide, zeros = load(codes, 64), splat(0, np.int32, 16)
    store(sums, dot_codes(zeros, wide, load(query, 64)))
    store(sums + 16, dot_small(zeros, wide & 127, load(query, 64)))
    store(sums + 32, load_each(cast(codes, np.int32), load(cast(query, np.int32), 16) & 15))
    store(sums + 48, dot_nibbles(zeros, wide, load(query, 64), splat(127, np.int8, 64)))
    a, b, c, d = load(sums, 16), load(sums + 16, 16), load(sums + 32, 16) >> 8, load(sums + 48, 16)
    store(sums + 64, four_totals(a, b, c, d))
    store(entries, look_up(load(codes, 16), wide & 15))
    store(floats, from_float16(load_first(cast(codes, np.int16), 16, 11) & -0x401))


@kernel
def run(codes: Bytes, query: Int8s, sums: Ints, entries: Bytes, floats: Floats) -> None:
    apply(codes, query, sums, entries, floats)
