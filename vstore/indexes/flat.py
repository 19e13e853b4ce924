"""Exact search that screens on 8-bit codes and reads only the vectors that survive."""

from vstore.codes.nearest import SCREEN_COST, Flat, encode_flat, search
from vstore.codes.screen import screen_of
from vstore.indexes.data import IndexData
from vstore.indexes.method import Method
from vstore.kernels.rows import rows_for
from vstore.kernels.structs import pin
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors


def build(vectors: Vectors, rows: Array, workers: Workers) -> IndexData:
    arrays = encode_flat(rows_for(vectors), rows, workers)
    scanned = arrays["codes"].nbytes + arrays["factors"].nbytes
    return IndexData("flat", {}, {}, arrays, len(rows), len(vectors), scanned)


def method(index: IndexData, vectors: Vectors) -> Method:
    flat = pin(Flat(screen_of(index.arrays), index.covered))
    return Method("flat", search, flat, fixed_cost=index.rows * SCREEN_COST)
