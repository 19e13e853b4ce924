"""Checks the arguments of `advise`."""

import sys
from collections.abc import Iterable
from numbers import Real
from typing import Any, Final

from vstore.advice.study import SAMPLE_ROWS, Question
from vstore.advice.verdict import Workload
from vstore.api.options import MAX_COUNT, check_count, check_recall
from vstore.codes.sketching import check_choice, check_whole
from vstore.display import quoted
from vstore.errors import InvalidInputError
from vstore.indexes.registry import KINDS, ON_DEVICE, check_parameters
from vstore.tuning.request import DEFAULT_RECALL
from vstore.vectors import Array

_LARGEST_BATCH: Final = 2**16
# Growth cannot be read from fewer rows.
_SMALLEST_SAMPLE: Final = 1000
_MADE_FOR_DEVICES: Final = ("ivf_flat", "ivf_pq", "cagra")


def check_workload(
    recall: Any, batch: Any, expected_queries: Any, rate: Any, max_bytes: Any
) -> Workload:
    is_number = isinstance(rate, Real) and not isinstance(rate, bool)
    if rate is not None and not (is_number and 0 < rate <= sys.float_info.max):
        raise InvalidInputError(
            f"rate must be a number of queries a second, above 0; got {quoted(rate)}"
        )
    limits = {"expected_queries": expected_queries, "max_bytes": max_bytes}
    limits = check_parameters("auto", 1, limits)
    return Workload(
        check_recall(recall) or DEFAULT_RECALL,
        check_whole(batch, "batch", 1, _LARGEST_BATCH),
        limits.get("expected_queries"),
        None if rate is None else float(rate),
        limits.get("max_bytes"),
    )


def check_question(
    workload: Workload,
    kinds: Any,
    k: Any,
    queries: Array | None,
    thorough: bool,
    sample: Any,
    device: str,
) -> Question:
    if kinds is None:
        kinds = KINDS if device == "cpu" else _MADE_FOR_DEVICES
    elif isinstance(kinds, str) or not isinstance(kinds, Iterable):
        kinds = [kinds]
    name, known = (
        ("each of kinds", KINDS) if device == "cpu" else ("on a GPU, each of kinds", ON_DEVICE)
    )
    checked = list(dict.fromkeys(check_choice(kind, name, known) for kind in kinds))
    if sample is None:
        sample = MAX_COUNT if thorough else SAMPLE_ROWS
    sample = check_count(sample, "sample", _SMALLEST_SAMPLE)
    return Question(workload, checked, check_count(k, "k"), queries, bool(thorough), sample, device)
