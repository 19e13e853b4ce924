"""The survey's arithmetic, its reach, and its way with failures."""

import math
from contextlib import closing

from survey.calls import BY_NAME, CALLS
from survey.figures import TOO_SLOW, Figure, Figures
from survey.ours import Ours
from survey.running import Case, Runner
from survey.table import report
from vstore.cli import main

FIGURES = [
    Figure("vstore", "usual", 1000, "add", 0.002, 0.1, "commit", memory=20 << 20),
    Figure("vstore", "usual", 100_000, "add", 0.8, 0.4, "disk", memory=180 << 20),
    Figure("zvec", "usual", 1000, "add", 0.004),
    Figure("lancedb", "usual", 1000, "add", 0.001),
    Figure("lancedb", "usual", 100_000, "add", None, absence=TOO_SLOW),
    Figure("vstore", "usual", 1000, "get", 3e-6, 1e-7, "python"),
    Figure("zvec", "usual", 1000, "get", 1e-6),
]


def test_a_cell_stands_beside_the_fastest_peer_or_else_the_limit():
    row = report(FIGURES).splitlines()[2]
    assert row == "| add | 2 ms, **2 lancedb** | 800 ms, 2 disk † | **20.0** | 3.0, to 180 MB |"


def test_the_report_ends_with_the_worst_ratios():
    assert report(FIGURES).splitlines()[-2:] == [
        "| get | 1,000 | 3 µs, **3 zvec** |",
        "| add | 1,000 | 2 ms, **2 lancedb** |",
    ]


def test_kept_figures_are_replaced_by_later_ones(tmp_path):
    later = FIGURES[0]._replace(seconds=1.0)
    for figure in [*FIGURES, later]:
        Figures(tmp_path / "kept").add(figure)
    assert Figures(tmp_path / "kept").all() == [later, *FIGURES[1:]]


def test_every_command_is_timed_but_the_one_for_clusters():
    timed = {call.arguments[0].split()[0] for call in CALLS if call.method == "command"}
    assert set(main.commands) - timed == {"reshard"}
    assert all(hasattr(Ours, call.method) for call in CALLS)
    assert len(BY_NAME) == len(CALLS)


def test_a_call_that_fails_does_not_end_the_run(tmp_path):
    calls = [BY_NAME[name]._replace(rehearsed=False) for name in ("export, npy", "export, fbin")]
    limits = dict.fromkeys(["disk", "commit"], 1.0)
    with closing(Runner(calls, limits, tmp_path, math.inf)) as runner:
        figures = runner.run(Case("usual", 100, ["vstore"]))
        assert next(figures).call == "add"
        (next(tmp_path.iterdir()) / "rows.npy").mkdir()
        failed, passed = figures
    assert (failed.seconds, failed.absence.split(":")[0]) == (None, "IsADirectoryError")
    assert passed.seconds > 0
