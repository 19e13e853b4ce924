"""What one process is asked to measure, what it finds, and what that means for more rows."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, Final, NamedTuple

from vstore.indexes.registry import KINDS

# Beside each sample store lie the queries' true k-th distances, under its name with this ending.
TRUTH_SUFFIX: Final = ".truth.npy"
# The queries that calibrate a build, if there are enough, and those that confirm and time it.
TUNING_FILE, CONFIRMING_FILE = "tuning.npy", "confirming.npy"
# These read every row's code.
_SCANS: Final = ("flat", "sketch")
_STEEPEST_BUILD: Final = 1.3


class Task(NamedTuple):
    folder: str
    # Measured in turn.
    stores: Sequence[str]
    # None for exact search with no index.
    kind: str | None
    parameters: Mapping[str, Any]
    k: int
    targets: Sequence[float]
    batches: Sequence[int]
    threads: int
    thorough: bool
    # For each target, from an earlier build; without them, this build is tuned.
    efforts: Sequence[int | None] | None = None
    device: str = "cpu"


class Point(NamedTuple):
    """One target's result. Where tuning did not reach it, it has no effort and no times."""

    effort: int | None
    recall: float
    # For each batch size.
    seconds: Sequence[float]


class Reading(NamedTuple):
    rows: int
    build_seconds: float
    disk_bytes: int
    peak_bytes: int
    points: Sequence[Point]
    compile_seconds: float = 0
    # These two are 0 on the CPU.
    upload_seconds: float = 0
    device_bytes: int = 0

    @classmethod
    def decode(cls, fields: Sequence[Any]) -> "Reading":
        reading = cls(*fields)
        return reading._replace(points=[Point(*point) for point in reading.points])


def is_exact(kind: str | None) -> bool:
    return kind is None or KINDS[kind].effort is None


def combined(builds: Sequence[Reading]) -> Reading:
    """Median times, the largest sizes and the lowest recalls."""
    points = [
        Point(
            same[0].effort,
            min(point.recall for point in same),
            list(map(statistics.median, zip(*(point.seconds for point in same), strict=True))),
        )
        for same in zip(*(build.points for build in builds), strict=True)
    ]
    return Reading(
        builds[0].rows,
        statistics.median(build.build_seconds for build in builds),
        max(build.disk_bytes for build in builds),
        max(build.peak_bytes for build in builds),
        points,
        upload_seconds=statistics.median(build.upload_seconds for build in builds),
        device_bytes=max(build.device_bytes for build in builds),
    )


def extrapolated(kind: str, small: Reading, large: Reading, rows: int) -> Reading:
    """Carries on each figure's growth from the small sample to the large one. None shrinks."""

    def line(before: float, after: float) -> float:
        return after + max(after - before, 0) * (rows - large.rows) / (large.rows - small.rows)

    def power(before: float, after: float, steepest: float) -> float:
        exponent = math.log(after / before) / math.log(large.rows / small.rows)
        return after * math.pow(rows / large.rows, min(max(exponent, 0), steepest))

    def grown(before: Point, after: Point) -> Point:
        if kind in _SCANS or not before.seconds:
            return after._replace(seconds=[s * rows / large.rows for s in after.seconds])
        pairs = zip(before.seconds, after.seconds, strict=False)
        return after._replace(seconds=[power(*pair, 1) for pair in pairs])

    builds = small.build_seconds, large.build_seconds
    return Reading(
        rows,
        # A line suits a build with a fixed cost, and a power one that outgrows its rows.
        max(line(*builds), power(*builds, _STEEPEST_BUILD)),
        round(line(small.disk_bytes, large.disk_bytes)),
        round(line(small.peak_bytes, large.peak_bytes)),
        list(map(grown, small.points, large.points)),
        upload_seconds=line(small.upload_seconds, large.upload_seconds),
        device_bytes=round(line(small.device_bytes, large.device_bytes)),
    )
