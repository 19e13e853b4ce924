"""From readings to break-even counts, and from those to one recommendation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

from vstore.advice.readings import Reading, is_exact
from vstore.advice.results import EXACT, Setting, Shortfall, duration

# Searches this close in time count as equally fast, and the quicker build wins.
_TIE: Final = 1.1


@dataclass(frozen=True)
class Workload:
    """What the recommendation is for."""

    recall: float
    batch: int
    expected_queries: int | None
    # Queries a second.
    rate: float | None
    max_bytes: int | None


class Option(NamedTuple):
    name: str
    kind: str | None
    parameters: dict[str, Any]


def judge(
    option: Option,
    reading: Reading,
    exact: Reading,
    targets: Sequence[float],
    batches: Sequence[int],
    rate: float | None,
) -> Iterator[Setting | Shortfall]:
    reached = [1.0] if is_exact(option.kind) else targets
    for target, point in zip(reached, reading.points, strict=True):
        if point.recall < target or not point.seconds:
            yield Shortfall(option.name, target, point.effort, point.recall)
            continue
        for batch, seconds, scan in zip(
            batches, point.seconds, exact.points[0].seconds, strict=True
        ):
            saved = (scan - seconds) / batch
            queries = math.ceil(reading.build_seconds / saved) if saved > 0 else None
            yield Setting(
                *option,
                target=target,
                batch=batch,
                effort=point.effort,
                recall=point.recall,
                build_seconds=reading.build_seconds,
                batch_seconds=seconds,
                speedup=scan / seconds,
                disk_bytes=reading.disk_bytes,
                peak_bytes=reading.peak_bytes,
                break_even_queries=queries,
                break_even_seconds=None if queries is None or rate is None else queries / rate,
                upload_seconds=reading.upload_seconds,
                device_bytes=reading.device_bytes,
            )


def _candidates(settings: Sequence[Setting], workload: Workload) -> dict[str, Setting]:
    """Each index at its lowest confirmed recall that is enough."""
    return {
        setting.index: setting
        for setting in sorted(settings, key=lambda setting: -setting.target)
        if setting.batch == workload.batch
        and setting.target >= workload.recall
        and setting.disk_bytes <= (workload.max_bytes or math.inf)
    }


def _total(setting: Setting, queries: int) -> float:
    return setting.build_seconds + queries * setting.batch_seconds / setting.batch


def recommend(settings: Sequence[Setting], workload: Workload) -> tuple[Setting, str]:
    candidates, queries = _candidates(settings, workload), workload.expected_queries
    exact = candidates[EXACT]
    faster = [setting for setting in candidates.values() if setting.break_even_queries is not None]
    aim = f"recall {workload.recall:g} in batches of {workload.batch:,}"
    if workload.max_bytes:
        aim += f" within {workload.max_bytes:,} bytes"
    if not faster:
        return exact, f"Use exact search: no index was confirmed to be faster at {aim}."
    if queries is None:
        least = min(setting.batch_seconds for setting in faster)
        fastest = [setting for setting in faster if setting.batch_seconds <= _TIE * least]
        best = min(fastest, key=lambda setting: setting.build_seconds)
        why = "is the fastest" if len(fastest) == 1 else "is the quickest to build of the fastest"
    else:
        best = min([exact, *faster], key=lambda setting: _total(setting, queries))
        if best is exact:
            first = min(faster, key=lambda setting: setting.break_even_queries or 0)
            return exact, (
                f"Use exact search: at {aim}, {queries:,} queries repay no index. "
                f"The first would be {first.index}, {_break_even(first, workload)}."
            )
        totals = (duration(_total(setting, queries)) for setting in (best, exact))
        why = f"takes least time for {queries:,} queries ({' against '.join(totals)} with no index)"
    return best, (
        f"Use {_call(best)}: at {aim} it {why}. It searches {best.speedup:,.1f} times as fast as "
        f"exact search, and repays its build of {duration(best.build_seconds)} "
        f"{_break_even(best, workload)}."
    )


def _break_even(setting: Setting, workload: Workload) -> str:
    text = f"after {setting.break_even_queries:,} queries"
    if setting.break_even_seconds is None:
        return text
    return f"{text}, or {duration(setting.break_even_seconds)} at {workload.rate:g} a second"


def _call(setting: Setting) -> str:
    recall = {} if is_exact(setting.kind) else {"recall": setting.target}
    arguments = (f", {name}={value!r}" for name, value in {**recall, **setting.parameters}.items())
    return f'build("{setting.kind}"{"".join(arguments)})'
