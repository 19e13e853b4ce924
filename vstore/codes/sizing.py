"""Chooses the space and the width of a graph's codes."""

from dataclasses import dataclass

import numpy as np

from vstore.codes.projection import code_basis
from vstore.kernels.rows import Rows, working_matrix
from vstore.vectors import Array


@dataclass(frozen=True)
class CodePlan:
    mean: Array
    basis: Array
    scales: Array
    dims: int
    bits: int


def plan_codes(rows: Rows, numbers: Array) -> CodePlan:
    sample = working_matrix(rows, numbers[:: 1 + len(numbers) // 8192])
    mean = sample.sum(axis=0) / max(len(sample), 1)
    return CodePlan(mean, *code_basis(np.zeros((0, rows.padded_dim))), rows.dim, 8)
