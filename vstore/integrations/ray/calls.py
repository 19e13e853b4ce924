"""Runs work on chosen nodes, and turns what Ray reports into vstore's errors."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any, Final

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from vstore.errors import InvalidInputError, VStoreError
from vstore.integrations.ray.errors import ShardUnavailableError
from vstore.kernels.workers import Progress

# How often Ray repeats a call whose process died; one restart can use up three. Finite, since the
# call may be what kills it.
RETRIES: Final = 10


def pinned_to(node: str) -> Any:
    return NodeAffinitySchedulingStrategy(node, soft=False)


def start_on(node: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Reserves no CPU, so it starts on a busy cluster too."""
    return _call.options(scheduling_strategy=pinned_to(node)).remote(function, *arguments)


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


_call = ray.remote(num_cpus=0, max_retries=RETRIES)(_apply)


def answers(calls: Mapping[str, Any], timeout: float | None) -> list[Any]:
    """The result of every call, or an error. The keys say who was called."""
    results = outcomes(calls, timeout)
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


def patient_answers(calls: Mapping[str, Any], phase: str, progress: Progress | None) -> list[Any]:
    """`answers` with no time limit. Progress counts the calls that have ended."""
    if progress:
        progress(phase, 0, len(calls))
        for done in range(1, len(calls) + 1):
            ray.wait(list(calls.values()), num_returns=done)
            progress(phase, done, len(calls))
    return answers(calls, None)


def outcomes(calls: Mapping[str, Any], timeout: float | None) -> list[Any]:
    """Each call's result, or the error that stands for it. A call may reply in several pieces."""
    pieces = {who: call if isinstance(call, list) else [call] for who, call in calls.items()}
    awaited = list(chain.from_iterable(pieces.values()))
    late = set(ray.wait(awaited, num_returns=len(awaited), timeout=timeout)[1] if awaited else ())
    results: list[Any] = []
    for who, call in calls.items():
        if not late.isdisjoint(pieces[who]):
            message = f"{who} gave no answer within {timeout} s (answer_timeout)"
            results.append(ShardUnavailableError(message))
            continue
        try:
            results.append(ray.get(call))
        except RayError as error:
            results.append(_translated(error, who))
    return results


def _translated(error: Exception, who: str) -> Exception:
    cause = error.cause if isinstance(error, RayTaskError) else error
    result: Exception
    if isinstance(cause, InvalidInputError):
        result = type(cause)(str(cause))
    elif isinstance(cause, VStoreError):
        result = type(cause)(f"{who}: {cause}")
    elif isinstance(cause, RayError):
        result = ShardUnavailableError(f"{who} cannot answer: {' '.join(str(cause).split())}")
    else:
        return error
    result.__cause__ = error
    return result
