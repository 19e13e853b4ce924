"""What the measurements need of a built index, ours or a peer's."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

import numpy as np

OURS = "vstore"


class Setting(NamedTuple):
    k: int
    # Lists probed, or the width of the beam.
    effort: int
    # A second knob: how many times k candidates are re-scored. None where there is none.
    refinement: int | None


class Search(NamedTuple):
    """Both return ids. They are valid until the contender is next tuned."""

    single: Callable[[np.ndarray], np.ndarray]
    batch: Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Contender:
    name: str
    build_seconds: float
    index_bytes: int | None
    # Called with a setting and a number of threads.
    tune: Callable[[Setting, int], Search]
    refinements: tuple[int | None, ...] = (None,)

    def split(self, queries: np.ndarray) -> list[np.ndarray]:
        """The queries one by one, in the shape that the contender takes without converting."""
        return list(queries if self.name == OURS else queries[:, None])


def timed[T](work: Callable[..., T], *arguments: object, **options: object) -> tuple[T, float]:
    start = perf_counter()
    result = work(*arguments, **options)
    return result, perf_counter() - start
