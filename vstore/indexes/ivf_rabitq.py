"""Inverted lists of RaBitQ codes: rotated residuals at 1 to 8 bits a dimension."""

import numpy as np

from vstore.codes.rabitq import sign_coding
from vstore.indexes.coded import encode_lists, method
from vstore.indexes.data import IndexData
from vstore.indexes.inverted import Shape, index_data, list_parameters, make_lists
from vstore.kernels.workers import Workers
from vstore.vectors import Array, Vectors

__all__ = ["build", "method"]

_SHAPE = Shape(per_root=3, least_rows=192)
_USUAL_BITS = 4


def build(vectors: Vectors, rows: Array, workers: Workers, **given: int) -> IndexData:
    bits = given.get("bits", _USUAL_BITS)
    parameters = list_parameters(len(rows), _SHAPE, given) | {"bits": bits}
    if not len(rows):
        return index_data("ivf_rabitq", parameters, {}, {}, vectors, 0)
    state, lists = make_lists(vectors, rows, parameters, workers)
    coding = sign_coding(vectors.dim, bits, np.random.default_rng(parameters["seed"]))
    arrays, facts = encode_lists(state, lists, coding, workers)
    return index_data("ivf_rabitq", parameters, facts, arrays, vectors, len(rows))
