"""Sketches as the node codes that a graph is linked on.

A sketch stands for its levels, less their middle, scaled to the length of the row's values. The
build thus measures true distances between such vectors, and sees lengths that the range cuts off.
Two-bit levels are held in four bits.
"""

from collections.abc import Mapping
from typing import Any, Final

import numpy as np

from vstore.codes.nodes import HEADER_BYTES, Codes, code_size, headers_of
from vstore.codes.sketching import EXTERNAL
from vstore.kernels.compiler import kernel
from vstore.kernels.instructions import CODE_OFFSET
from vstore.kernels.pointers import Floats
from vstore.kernels.rows import Rows
from vstore.kernels.scratch import aligned_zeros
from vstore.kernels.workers import Workers
from vstore.sketches.fitting import fit_coder
from vstore.sketches.levels import encode
from vstore.vectors import Array

_BYTES: Final = np.arange(256)
# Each byte of two-bit levels as two bytes of four-bit levels around the same middle.
_WIDENED: Final = np.sum([((_BYTES >> 2 * i & 3) + 6) << 4 * i for i in range(4)], axis=0)
# By the bits of a level: what each byte adds to a code's squared length, and the byte that pads.
_SQUARES: Final = {
    4: (_BYTES % 16 - 7.5) ** 2 + (_BYTES // 16 - 7.5) ** 2,
    8: (_BYTES - CODE_OFFSET) ** 2,
}
_PADDING: Final = {1: 0, 4: 0x78, 8: CODE_OFFSET}
_SLICE_ROWS: Final = 2**14


@kernel
def _add_squares(codes: Codes, squares: Floats, sums: Floats, start: int, stop: int) -> None:
    for node in range(start, stop):
        code, even, odd = codes.data + node * codes.size, np.float32(0), np.float32(0)
        for at in range(0, codes.size - HEADER_BYTES, 2):
            even, odd = even + squares[code[at]], odd + squares[code[at + 1]]
        sums[node] = even + odd


def _as_nodes(packed: Array, bits: int) -> Codes:
    size = code_size(packed.shape[1] * 8 // bits, bits)
    data = aligned_zeros((len(packed), size), np.uint8)
    data[:, : packed.shape[1]] = packed
    data[:, packed.shape[1] :] = _PADDING[bits]
    return Codes(data, size, bits, False)


def sketch_nodes(
    rows: Rows, numbers: Array, settings: Mapping[str, Any], workers: Workers
) -> Codes:
    if settings["method"] == EXTERNAL:
        codes = _as_nodes(settings["bits"], 1)
        headers_of(codes.data)[:] = 1
        return codes
    coder = fit_coder(rows, numbers, settings, workers)
    packed, factors = encode(rows, numbers, coder, workers, "sketching")
    nbits, width, squares = coder.planes.nbits, coder.width, factors[:, 0]
    if width > 1:
        # A part of a byte is left out: its padding would count as the lowest level.
        packed = packed[:, : max(nbits * width // 8, 1)]
    if width == 2:
        packed = np.take(_WIDENED.astype("<u2"), packed).view(np.uint8)
    if width == 8:
        np.maximum(packed, 1, out=packed)  # Node codes lack the lowest byte.
    codes = _as_nodes(packed, 4 if width == 2 else width)
    level_squares = np.full(len(numbers), nbits / 4, np.float32)
    if width > 1:
        table = _SQUARES[codes.bits].astype(np.float32)
        workers.run(
            lambda a, b: _add_squares(codes, table, level_squares, a, b), len(numbers), _SLICE_ROWS
        )
    headers = headers_of(codes.data)
    headers[:, 0], headers[:, 1] = squares, np.sqrt(squares / np.maximum(level_squares, 0.25))
    return codes
