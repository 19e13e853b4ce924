"""Times, on Linux, every call and command beside the fastest peer store or the physical limit."""

import compileall
import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from fnmatch import fnmatchcase
from pathlib import Path

import click

import vstore
from bench.contender import OURS
from survey.calls import CALLS
from survey.contestant import FACES
from survey.data import SCENARIOS, USUAL
from survey.figures import Figures
from survey.limits import CALL, COMMIT, DISK, MATMUL, MEMORY, PROCESS, measure_limits
from survey.running import Case, Runner
from survey.table import report, shown

# Chroma takes a minute to load 100,000 rows, so it runs on more only if asked to.
_CHROMA_ROWS = 1000
# A case of this many rows foretells the time of a larger one, which takes a little more a row.
_FORETELLING_ROWS = 100_000
_CAUTION = 1.1
_SCOPE = (
    f"Unless --rows asks for more, Chroma runs at {_CHROMA_ROWS:,} rows of the usual scenario, and "
    "in the other scenarios the peers run at 10,000. An empty cell was not run. `vstore reshard` "
    "needs a cluster, and is left to tools/sharding.py."
)


@click.command()
@click.argument("scenarios", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--call", "patterns", multiple=True, help="A call's name, with wildcards.")
@click.option("--rows", "sizes", multiple=True, type=int, help="A size, in place of the usual.")
@click.option("--store", "stores", multiple=True, type=click.Choice(list(FACES)))
@click.option("--minutes", default=11.8, show_default=True, help="What does not fit is left out.")
@click.option("--slow", is_flag=True, help="Make the slowest calls at every size too.")
@click.option(
    "--keep",
    type=click.Path(path_type=Path),
    help="A file that gets each figure at once. Those that it has already are shown too.",
)
def survey(
    scenarios: Sequence[str],
    patterns: Sequence[str],
    sizes: Sequence[int],
    stores: Sequence[str],
    minutes: float,
    slow: bool,
    keep: Path | None,
) -> None:
    """Print the tables for the SCENARIOS named, or for all, and then the worst ratios.

    A cell is vstore's time, and that time over the fastest peer's or the physical limit. Bold
    marks a call that a peer does faster, or that grows faster than its job. With --minutes 0,
    the figures of --keep are shown and nothing is measured.
    """
    deadline = time.monotonic() + 60 * minutes
    calls = [c for c in CALLS if any(fnmatchcase(c.name, p) for p in patterns or ["*"])]
    if not calls:
        raise click.UsageError("the calls are: " + "; ".join(call.name for call in CALLS))
    calls = [call._replace(most_rows=math.inf) for call in calls] if slow else calls
    cases = _cases(scenarios or list(SCENARIOS), sizes, stores or list(FACES))
    figures, notes = Figures(keep), [_SCOPE]
    try:
        if minutes:
            compileall.compile_dir(Path(vstore.__file__).parent, quiet=1)  # As installing would.
            with tempfile.TemporaryDirectory(prefix="vstore-survey-") as scratch:
                limits = measure_limits(Path(scratch))
                notes.append(_limits_note(limits))
                with closing(Runner(calls, limits, Path(scratch), deadline)) as runner:
                    notes.extend(_measure(runner, cases, figures))
    finally:
        click.echo(report(figures.all(), notes))


def _cases(scenarios: Sequence[str], sizes: Sequence[int], stores: Sequence[str]) -> list[Case]:
    """The smallest first."""

    def takes_part(store: str, name: str, rows: int) -> bool:
        if store == OURS or sizes:
            return True
        return rows in SCENARIOS[name].peer_sizes and (store != "chroma" or rows == _CHROMA_ROWS)

    cases = [
        Case(name, rows, [store for store in stores if takes_part(store, name, rows)])
        for name in scenarios
        for rows in sizes or SCENARIOS[name].sizes
    ]
    return sorted((case for case in cases if case.stores), key=lambda case: case.rows)


def _measure(runner: Runner, cases: Sequence[Case], figures: Figures) -> Iterator[str]:
    """Gives a note on the cases that there was no time for."""
    left_out, row_seconds = [], dict[str, float]()
    for case in cases:
        start, label = time.monotonic(), f"{case.scenario} at {case.rows:,} rows"
        expected = _CAUTION * case.rows * row_seconds.pop(case.scenario, 0)
        if start + expected > runner.deadline:
            left_out.append(label)
            continue
        for figure in runner.run(case):
            figures.add(figure)
        seconds = time.monotonic() - start
        # The usual scenario drops its slowest calls as it grows.
        if case.scenario != USUAL and case.rows >= _FORETELLING_ROWS:
            row_seconds[case.scenario] = seconds / case.rows
        click.echo(f"{label}: {seconds:.0f} s", err=True)
    if left_out:
        yield f"No time was left for {'; '.join(left_out)}."


def _limits_note(limits: dict[str, float]) -> str:
    return (
        f"Limits: memory {1e-9 / limits[MEMORY]:.0f} GB/s, disk {1e-9 / limits[DISK]:.1f} GB/s, "
        f"matmul {1e-9 / limits[MATMUL]:.0f} billion float32 multiply-adds a second, a synced "
        f"commit {shown(limits[COMMIT])}, a bare Python process {shown(limits[PROCESS])}, and "
        f"python {shown(limits[CALL])}, for a call that makes one row's tuple and dict."
    )


if __name__ == "__main__":
    survey()
