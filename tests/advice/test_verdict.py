"""The arithmetic of advice, on readings that are made up."""

import pytest

from vstore import Setting, Shortfall
from vstore.advice.readings import Point, Reading, combined, extrapolated
from vstore.advice.results import duration
from vstore.advice.verdict import Option, Workload, judge, recommend

TARGETS, BATCHES = [0.9, 0.99], [1, 32]
EXACT = Reading(1000, 0, 0, 50, [Point(None, 1.0, [1.0, 8.0])])


def outcomes(kind, build, size, points, rate=None):
    reading = Reading(1000, build, size, 70, points)
    return list(judge(Option(kind or "exact", kind, {}), reading, EXACT, TARGETS, BATCHES, rate))


def test_break_even_is_the_build_over_the_seconds_saved_a_query():
    points = [Point(5, 0.93, [0.25, 4.0]), Point(9, 0.995, [0.5, 8.0])]
    settings = outcomes("hnsw", 10, 1, points, rate=4)
    assert [s.speedup for s in settings] == [4, 2, 2, 1]
    assert [s.break_even_queries for s in settings] == [14, 80, 20, None]
    assert [s.break_even_seconds for s in settings] == [3.5, 20, 5, None]


def test_a_recall_that_was_missed_or_never_tuned_is_listed_apart():
    missed = outcomes("hnsw", 10, 1, [Point(5, 0.899, [0.1, 0.1]), Point(None, 0.992, [])])
    assert missed == [Shortfall("hnsw", 0.9, 5, 0.899), Shortfall("hnsw", 0.99, None, 0.992)]


SETTINGS = [
    outcome
    for outcome in [
        *outcomes(None, 0, 0, EXACT.points),
        *outcomes("flat", 5, 500, [Point(None, 1.0, [0.5, 9.0])]),
        *outcomes("ivf_pq", 20, 50, [Point(1, 0.9, [0.2, 9.0]), Point(2, 0.99, [0.3, 9.0])]),
        *outcomes("hnsw", 200, 900, [Point(1, 0.9, [0.100, 9.0]), Point(None, 0.95, [])]),
        *outcomes("qgraph", 100, 900, [Point(1, 0.9, [0.105, 9.0]), Point(2, 0.98, [0.1, 0.1])]),
    ]
    if isinstance(outcome, Setting)
]


@pytest.mark.parametrize(
    ("workload", "index", "words"),
    [
        ({}, "qgraph", 'build("qgraph", recall=0.9)'),
        ({"recall": 0.99}, "ivf_pq", "after 29 queries"),
        ({"recall": 1}, "flat", 'build("flat")'),
        ({"batch": 32}, "exact", "no index was confirmed to be faster"),
        ({"max_bytes": 500}, "ivf_pq", "within 500 bytes"),
        ({"max_bytes": 10}, "exact", "no index"),
        ({"expected_queries": 9}, "exact", "The first would be flat, after 10 queries"),
        ({"expected_queries": 20}, "flat", "15 s against 20 s"),
        ({"expected_queries": 100}, "ivf_pq", "least time for 100 queries"),
        ({"expected_queries": 10**6}, "hnsw", "10.0 times as fast"),
    ],
)
def test_the_recommendation_follows_the_workload(workload, index, words):
    usual = {"recall": 0.9, "batch": 1, "expected_queries": None, "rate": None, "max_bytes": None}
    best, reason = recommend(SETTINGS, Workload(**usual | workload))
    assert best.index == index
    assert words in reason


def test_builds_combine_to_median_times_and_the_lowest_recall():
    builds = [
        Reading(9, seconds, 10 + seconds, 20 - seconds, [Point(4, recall, [seconds, 2 * seconds])])
        for seconds, recall in [(1, 0.92), (8, 0.89), (3, 0.95)]
    ]
    assert combined(builds) == Reading(9, 3, 18, 19, [Point(4, 0.89, [3, 6])])


@pytest.mark.parametrize(
    ("kind", "builds", "searches", "expected"),
    [
        ("ivf_flat", (2, 5), (1, 2), (17, 4)),
        ("hnsw", (1, 5), (3, 2), (25, 2)),
        ("hnsw", (6, 5), (1, 100), (5, 400)),
        ("flat", (1, 4), (2, 2), (16, 8)),
    ],
)
def test_growth_carries_on_to_more_rows(kind, builds, searches, expected):
    small, large = (
        Reading(rows, build, 10 + rows, 500 + 2 * rows, [Point(rows, 0.9, [search])])
        for rows, build, search in zip((100, 400), builds, searches, strict=True)
    )
    grown = extrapolated(kind, small, large, 1600)
    assert (grown.build_seconds, *grown.points[0].seconds) == pytest.approx(expected)
    assert (grown.disk_bytes, grown.peak_bytes, grown.points[0].effort) == (1610, 3700, 400)


def test_durations_take_a_fitting_unit():
    seconds = [2.5e-6, 0.01234, 0.9999, 59, 90, 7200, 1e9]
    expected = ["2.5 us", "12.3 ms", "1000 ms", "59 s", "1.5 min", "2 h", "11600 days"]
    assert list(map(duration, seconds)) == expected
