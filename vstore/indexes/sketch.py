"""Every row as a multi-bit sketch. A search scans them all, and re-scores the likeliest rows."""

from typing import Any, Final

import numpy as np

from vstore.codes.lists import BLOCK, PADDING, Lists
from vstore.indexes.data import IndexData
from vstore.indexes.method import Method
from vstore.kernels.rows import DOT, round_up, rows_for
from vstore.kernels.scratch import aligned_copy, aligned_zeros
from vstore.kernels.structs import pin
from vstore.kernels.workers import Workers
from vstore.sketches.blocks import blocks_of
from vstore.sketches.fitting import fit_coder
from vstore.sketches.levels import coder_of, encode
from vstore.sketches.planes import ARRAYS, planes_of
from vstore.sketches.search import Sketches, search
from vstore.vectors import Array, Vectors

_MOST_USUAL_NBITS: Final = 2048
# A candidate takes about as long as reading this many stored rows in order.
_CANDIDATE_COST: Final = 2


def build(vectors: Vectors, rows: Array, workers: Workers, **given: Any) -> IndexData:
    parameters = {
        "method": "hadamard",
        "nbits": min(round_up(vectors.dim, BLOCK), _MOST_USUAL_NBITS),
        "width": 4,
        "mode": "asymmetric",
        "seed": 0,
        "candidates": 100,
    } | given
    if not len(rows):
        return IndexData("sketch", parameters, {}, {}, 0, len(vectors), 0)
    stored, lists = rows_for(vectors), Lists.single(rows)
    coder = fit_coder(stored, rows, parameters, workers)
    codes, row_factors = encode(stored, rows, coder, workers, "sketching")
    blocks = aligned_zeros((lists.blocks, coder.size // 4, BLOCK), np.int32)
    blocks_of(codes, blocks)
    factors = np.zeros((len(lists.labels), 2), np.float32)
    factors[: len(rows)] = row_factors
    if stored.metric == DOT:
        factors[:, 0] = 0
    factors[lists.labels == PADDING, 0] = np.inf
    arrays = {
        "blocks": blocks,
        "factors": aligned_copy(factors.reshape(-1, BLOCK, 2).swapaxes(1, 2)),
        "labels": lists.labels,
        **{name: getattr(coder.planes, name) for name in ARRAYS},
    }
    scanned = blocks.nbytes + factors.nbytes + coder.planes.normals.nbytes
    facts = {"step": coder.step}
    return IndexData("sketch", parameters, facts, arrays, len(rows), len(vectors), scanned)


def method(index: IndexData, vectors: Vectors) -> Method:
    arrays, parameters = index.arrays, index.parameters
    coder = coder_of(
        planes_of(arrays, parameters["nbits"]), parameters["width"], index.facts["step"]
    )
    sketches = Sketches(
        coder,
        arrays["blocks"],
        arrays["factors"],
        arrays["labels"],
        len(arrays["blocks"]),
        parameters["mode"] == "symmetric",
        index.covered,
    )
    share = min(coder.size / (vectors.dim * vectors.filed.itemsize), 1 / 2)
    return Method(
        "sketch",
        search,
        pin(sketches),
        knob="candidates",
        default_effort=parameters["candidates"],
        most_effort=len(arrays["labels"]),
        least_effort=lambda k: k,
        fixed_cost=index.rows * share,
        effort_cost=_CANDIDATE_COST,
    )
