"""The survey's arithmetic."""

from survey.running import Figure
from survey.table import survey_table


def test_a_cell_stands_beside_the_fastest_peer_or_else_the_limit():
    needs = {"disk": 1e6, "commit": 1}
    figures = [
        Figure("vstore", "usual", 1000, "add", 0.002, needs, memory=20 << 20),
        Figure("vstore", "usual", 100_000, "add", 0.8, needs, memory=180 << 20),
        Figure("zvec", "usual", 1000, "add", 0.004, needs),
        Figure("lancedb", "usual", 1000, "add", 0.001, needs),
    ]
    row = survey_table(figures, {"disk": 3e-7, "commit": 0.1}).splitlines()[-1]
    assert row == "| add | 2 ms, **2 lancedb** | 800 ms, 2 disk | **20.0** | 3.0, to 180 MB |"
