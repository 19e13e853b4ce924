"""Checks an index's answers, and scores them against the exact neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from vstore.benchmark.workload import K, Workload
from vstore.errors import VStoreError
from vstore.vectors import Array

FIRST_HIT_RANKS: Final = (1, 10, K)

# The store ranks in float32, which cannot order squared distances that are closer than this.
_TIE_TOLERANCE: Final = 1e-6


class InvalidResultError(VStoreError):
    """An index gave answers that no report may be built on."""


class Answer(NamedTuple):
    rows: Array
    distances: Array


@dataclass(frozen=True)
class Quality:
    # For each of FIRST_HIT_RANKS, the share of queries with the true nearest row that early.
    first_hit: tuple[float, ...]
    overlap: float
    returned: tuple[int, ...]


def check_answers(kind: str, answers: Sequence[Answer], workload: Workload) -> None:
    if len(answers) != len(workload.queries):
        raise InvalidResultError(
            f"{kind}: expected {len(workload.queries)} results; got {len(answers)}"
        )
    for number, answer in enumerate(answers):
        fault = _malformation(answer, len(workload.base))
        if fault is None and kind == "flat":
            fault = _inexactness(answer, number, workload)
        if fault:
            raise InvalidResultError(f"{kind}: query {number}: {fault}")


def score_answers(answers: Sequence[Answer], truth: Array) -> Quality:
    """Rows that an index failed to return count as misses."""
    pairs = [(answer.rows, exact) for answer, exact in zip(answers, truth, strict=True)]
    first_hit = tuple(
        sum(exact[0] in rows[:rank] for rows, exact in pairs) / len(pairs)
        for rank in FIRST_HIT_RANKS
    )
    shared = sum(len(set(rows.tolist()) & set(exact.tolist())) for rows, exact in pairs)
    return Quality(first_hit, shared / (K * len(pairs)), tuple(len(rows) for rows, _ in pairs))


def _malformation(answer: Answer, base_rows: int) -> str | None:
    rows, distances = answer
    if len(rows) > K:
        return f"expected at most {K} rows; got {len(rows)}"
    outside = rows[(rows < 0) | (rows >= base_rows)]
    if len(outside):
        return f"row {outside[0]} is out of range"
    if len(np.unique(rows)) < len(rows):
        return "a row is returned twice"
    if not np.isfinite(distances).all():
        return "a distance is not finite"
    if not np.array_equal(np.lexsort((rows, distances)), np.arange(len(rows))):
        return "the rows are not in order of distance, then row"
    return None


def _inexactness(answer: Answer, number: int, workload: Workload) -> str | None:
    """Supplied truth may order equally distant rows otherwise, so distances are compared."""
    if len(answer.rows) != K:
        return f"expected exactly {K} rows; got {len(answer.rows)}"
    found = workload.squared_distances(number, answer.rows)
    exact = workload.squared_distances(number, workload.truth[number])
    differs = ~np.isclose(found, exact, rtol=_TIE_TOLERANCE, atol=0)
    if differs.any():
        rank = int(differs.argmax())
        return (
            f"exact search and the ground truth disagree at rank {rank + 1}: "
            f"row {answer.rows[rank]} against row {workload.truth[number, rank]}"
        )
    return None
