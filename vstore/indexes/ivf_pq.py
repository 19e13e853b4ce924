"""Inverted lists of product-quantised residuals."""

import math

import numpy as np

from vstore.clustering.lloyd import Clustering
from vstore.clustering.training import train_codebook
from vstore.codes.product import Coding
from vstore.indexes.coded import build_coded, coded_parameters, least_memory, method
from vstore.indexes.data import IndexData
from vstore.kernels.instructions import TABLE_ENTRIES
from vstore.kernels.workers import Workers
from vstore.storage.spool import AMPLE, Room
from vstore.vectors import Array, Vectors

__all__ = ["build", "least_memory", "method"]

_AMPLE_PARTS = 64
_SAMPLE_PER_ENTRY = 128
# A codebook's sample holds at most this many values, or one row for each entry.
_SAMPLE_VALUES = 2**22
# A residual this many times the median length is an outlier's.
_OUTLYING = 2


def _usual_parts(dim: int) -> int:
    """A code's error falls with its length, so long vectors need only one part for four values."""
    return max(min(math.ceil(dim / 2), _AMPLE_PARTS), math.ceil(dim / 4))


def _unit_residuals(state: Clustering, entries: int, rng: np.random.Generator) -> Array:
    dim = state.points.rows.dim
    count = max(min(entries * _SAMPLE_PER_ENTRY, _SAMPLE_VALUES // dim), entries)
    residuals = state.residuals(state.points.draw(count, rng))[:, :dim]
    lengths = np.linalg.norm(residuals, axis=1, keepdims=True)
    units: Array = np.divide(residuals, lengths, out=residuals, where=lengths > 0)
    return units


def build(
    vectors: Vectors, rows: Array, workers: Workers, room: Room = AMPLE, **given: int
) -> IndexData:
    parts = given.get("subquantizers", _usual_parts(vectors.dim))
    entries = given.get("codebook_size", TABLE_ENTRIES)
    parameters = coded_parameters(len(rows), vectors.dim, given, room) | {
        "subquantizers": parts,
        "codebook_size": entries,
        "rerank": given.get("rerank", 0),
    }

    def coder(state: Clustering, rng: np.random.Generator) -> Coding:
        sample = _unit_residuals(state, entries, rng)
        codebook = train_codebook(sample, parts, entries, rng, workers)
        no_rotation = np.zeros((0, state.points.rows.padded_dim), np.float32)
        outlying = _OUTLYING * math.sqrt(np.median(state.distances)) if parameters["rerank"] else 0
        return Coding(codebook, parts, no_rotation, ranked_below=outlying)

    return build_coded("ivf_pq", vectors, rows, parameters, coder, workers, room)
