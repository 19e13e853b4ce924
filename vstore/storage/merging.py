"""Merges sorted runs a piece at a time, reading each run once and in order."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vstore.vectors import Array


class Run(NamedTuple):
    keys: Array  # ascending
    values: Array

    def part(self, start: int, stop: int | None = None) -> "Run":
        return Run(self.keys[start:stop], self.values[start:stop])


def merged(runs: Sequence[Run], most: int) -> Iterator[Run]:
    """Pieces of about `most` entries or fewer. Equal keys keep the order of their runs."""
    while runs := [run for run in runs if len(run.keys)]:
        counts = _leading_counts([run.keys for run in runs], most)
        taken = [run.part(0, count) for run, count in zip(runs, counts, strict=True) if count]
        runs = [run.part(count) for run, count in zip(runs, counts, strict=True)]
        if len(taken) == 1:
            yield taken[0]
            continue
        keys, values = map(np.concatenate, zip(*taken, strict=True))
        order = keys.argsort(kind="stable")  # Merges sorted runs in linear time.
        yield Run(keys[order], values[order])


def _leading_counts(runs: Sequence[Array], most: int) -> list[int]:
    """How many keys of each run come before all that are left."""
    if sum(map(len, runs)) <= most:
        return list(map(len, runs))
    windows = [keys[: max(most // len(runs), 1)] for keys in runs]
    bound, last = min((window[-1], number) for number, window in enumerate(windows))
    return [
        int(window.searchsorted(bound, "right" if number <= last else "left"))
        for number, window in enumerate(windows)
    ]
