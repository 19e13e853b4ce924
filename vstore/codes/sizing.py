"""Chooses the smallest node codes that still rank this data's near neighbours well.

Each candidate is tried on a few rows and their true neighbours. How deep its ranking must be
read to meet those neighbours, and how many cache lines it takes, give its cost.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

import numpy as np
from threadpoolctl import threadpool_limits

from vstore.codes.axes import principal_axes, usual_rows
from vstore.codes.nearest import nearest_rows
from vstore.codes.node_encoding import encode
from vstore.codes.nodes import (
    FLOAT_BITS,
    GROUP,
    Codes,
    aim_at_vector,
    code_dims,
    code_size,
    new_target,
    score_nodes,
)
from vstore.codes.projection import Projection, new_projected, project, projection_onto
from vstore.kernels.compiler import kernel
from vstore.kernels.cpu import CACHE_LINE
from vstore.kernels.found import distances_of, rows_of
from vstore.kernels.pointers import Floats
from vstore.kernels.rows import DOT, Rows, working_matrix
from vstore.kernels.scratch import close_scratch, open_scratch, reserve
from vstore.kernels.workers import Workers
from vstore.vectors import Array

# Fewer rows than this are not worth measuring, and stay as floats.
_FEWEST_ROWS: Final = 512
_PILOTS, _NEIGHBOURS, _WANTED = 128, 64, 10
# Pilots meet at most this many values' worth of rows.
_PILOT_VALUES: Final = 2**28
_DEPTH_QUANTILE: Final = 0.97
# Past this, rows from beyond the pilots' neighbours would crowd in too.
_DEEPEST: Final = 40
_LINES: Final = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32)
# At the usual degree, a search has this many hops beyond the ranking's depth.
_USUAL_DEGREE, _HOPS = 32, 20
# Relative times: a hop, each line of a code in a hop, a line of a stored row, and one of the basis.
_HOP, _CODE_LINE, _ROW_LINE, _BASIS_LINE = 64, 14, 1.5, 0.2


@dataclass(frozen=True)
class CodePlan:
    projection: Projection
    dims: int
    bits: int

    def encode(self, rows: Rows, numbers: Array, workers: Workers) -> Codes:
        """The codes that a search walks."""
        size = code_size(self.dims, self.bits)
        return encode(rows, numbers, self.projection, size, self.bits, rows.metric == DOT, workers)

    def encode_finely(self, rows: Rows, numbers: Array, workers: Workers) -> Codes:
        """The codes that a build measures distances between."""
        bits = max(self.bits, 8)
        size = code_size(self.dims, bits)
        return encode(rows, numbers, self.projection, size, bits, False, workers)


@kernel
def _score_neighbours(
    codes: Codes, projection: Projection, pilots: Floats, count: int, scores: Floats
) -> None:
    scratch = open_scratch()
    target = new_target(scratch, codes, _NEIGHBOURS)
    projected = new_projected(scratch, projection, 2 * codes.size)
    nodes = reserve(scratch, np.int32, _NEIGHBOURS + GROUP)
    for n in range(count):
        project(projection, pilots + n * projection.padded_dim, not codes.by_product, projected)
        aim_at_vector(codes, projected, target)
        for i in range(_NEIGHBOURS):
            nodes[i] = n * _NEIGHBOURS + i
        score_nodes(codes, target, nodes, _NEIGHBOURS, scores + n * _NEIGHBOURS)
    close_scratch(scratch)


def meet_neighbours(
    rows: Rows, numbers: Array, workers: Workers, stride: int = 1
) -> tuple[Array, Array]:
    """A few rows in working form, and their nearest of every `stride` others, as `found`."""
    own = numbers[:: 1 + len(numbers) // _PILOTS]
    vectors = working_matrix(rows, own)
    met = np.setdiff1d(numbers[:: 1 + len(numbers) * rows.dim // _PILOT_VALUES], own, True)
    # Long vectors are sampled thinly already, and enough of them must remain.
    met = met[:: min(stride, len(met) // _NEIGHBOURS)]
    queries = np.ascontiguousarray(vectors[:, : rows.dim])
    return vectors, nearest_rows(rows, met, queries, _NEIGHBOURS, Workers(workers.threads))


class _Pilots:
    def __init__(self, rows: Rows, numbers: Array, workers: Workers) -> None:
        self.rows, self.workers = rows, Workers(workers.threads)
        self.vectors, found = meet_neighbours(rows, numbers, workers)
        self.neighbours, self.distances = rows_of(found).ravel(), distances_of(found)

    def depth(self, plan: CodePlan) -> float:
        """How far down the codes' ranking nearly all of the wanted neighbours lie."""
        codes = plan.encode(self.rows, self.neighbours, self.workers)
        scores = np.empty_like(self.distances)
        _score_neighbours(codes, plan.projection, self.vectors, len(scores), scores)
        # Where codes tie, the true order is not to be had for free.
        order = _NEIGHBOURS - 1 - np.argsort(scores[:, ::-1], axis=1, kind="stable")
        wanted = np.take_along_axis(self.distances, order, 1) <= self.distances[:, [_WANTED - 1]]
        depths = np.nonzero(wanted & (wanted.cumsum(axis=1) <= _WANTED))[1] + 1
        return float(np.quantile(depths, _DEPTH_QUANTILE))

    def cost(self, plan: CodePlan, depth: float, degree: int) -> float:
        # Data that needs more edges needs longer walks too.
        hops = _HOPS * max(degree / _USUAL_DEGREE, 1) ** 2
        hop = _HOP + _CODE_LINE * code_size(plan.dims, plan.bits) / CACHE_LINE
        fetched = (
            _ROW_LINE * depth * self.rows.row_bytes + _BASIS_LINE * plan.projection.basis.nbytes
        )
        return float((hops + depth) * hop + fetched / CACHE_LINE)


def _candidates(rows: Rows, sample: Array) -> Iterator[CodePlan]:
    """By rising size."""
    mean = sample.mean(axis=0, dtype=np.float64).astype(np.float32)
    # Under dot a query is not centred, so the mean's direction counts too.
    axes = principal_axes(sample if rows.metric == DOT else sample - mean)[: rows.dim]
    plain = CodePlan(projection_onto(mean, axes[:0]), rows.dim, 8)
    rng = np.random.default_rng(0)
    for size in (lines * CACHE_LINE for lines in _LINES):
        if size >= code_size(plain.dims, plain.bits):
            break
        dims = code_dims(size, 4)
        # A random turn evens out the dimensions, so that one step size suits them all.
        turn = np.linalg.qr(rng.standard_normal((dims, min(dims, len(axes))), np.float32))[0]
        yield CodePlan(projection_onto(mean, turn @ axes[:dims]), dims, 4)
        if dims >= len(axes):
            break
    yield plain


def plan_codes(
    rows: Rows, numbers: Array, workers: Workers, degree: int = _USUAL_DEGREE
) -> CodePlan:
    origin = np.zeros(rows.padded_dim, np.float32)
    best = CodePlan(projection_onto(origin, origin[None][:0]), rows.dim, FLOAT_BITS)
    if len(numbers) < _FEWEST_ROWS or code_size(rows.dim, FLOAT_BITS) == CACHE_LINE:
        return best
    workers.report("sizing", 0, 1)
    pilots = _Pilots(rows, numbers, workers)
    least = pilots.cost(best, _WANTED, degree)
    # One thread gives the same sums on every machine with this BLAS.
    with threadpool_limits(1):
        for plan in _candidates(rows, usual_rows(rows, numbers)):
            depth = pilots.depth(plan)
            if depth <= _DEEPEST and (cost := pilots.cost(plan, depth, degree)) < least:
                best, least = plan, cost
            elif best.bits != FLOAT_BITS:
                break
    workers.report("sizing", 1, 1)
    return best
