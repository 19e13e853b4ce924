"""Inverted lists of RaBitQ codes: rotated residuals at 1 to 8 bits a dimension."""

import numpy as np

from vstore.clustering.lloyd import Clustering
from vstore.codes.product import Coding
from vstore.codes.rabitq import sign_coding
from vstore.indexes.coded import build_coded, coded_parameters, least_memory, method
from vstore.indexes.data import IndexData
from vstore.kernels.workers import Workers
from vstore.storage.spool import AMPLE, Room
from vstore.vectors import Array, Vectors

__all__ = ["build", "least_memory", "method"]

_USUAL_BITS = 4


def build(
    vectors: Vectors, rows: Array, workers: Workers, room: Room = AMPLE, **given: int
) -> IndexData:
    bits = given.get("bits", _USUAL_BITS)
    parameters = coded_parameters(len(rows), vectors.dim, given, room) | {"bits": bits}

    def coder(_: Clustering, rng: np.random.Generator) -> Coding:
        return sign_coding(vectors.dim, bits, rng)

    return build_coded("ivf_rabitq", vectors, rows, parameters, coder, workers, room)
