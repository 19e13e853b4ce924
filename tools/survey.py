"""Times, on Linux, every call and command beside the fastest peer store or the physical limit."""

import compileall
import json
import tempfile
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import click

import vstore
from bench.contender import OURS
from survey.calls import CALLS
from survey.data import SCENARIOS
from survey.limits import COMMIT, DISK, MEMORY, PROCESS, measure_limits
from survey.running import FACES, Figure, measure
from survey.table import shown, survey_table

# Chroma takes a minute to load 100,000 rows, so it runs on more only if asked to.
_CHROMA_ROWS = 1000


@click.command()
@click.argument("scenarios", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--call", "patterns", multiple=True, help="A call's name, with wildcards.")
@click.option("--rows", "sizes", multiple=True, type=int, help="A size, in place of the usual.")
@click.option("--store", "stores", multiple=True, type=click.Choice(list(FACES)))
@click.option(
    "--keep",
    type=click.Path(path_type=Path),
    help="A file of figures. This run's replace their like, and the table shows the peers' too.",
)
def survey(
    scenarios: Sequence[str],
    patterns: Sequence[str],
    sizes: Sequence[int],
    stores: Sequence[str],
    keep: Path | None,
) -> None:
    """Print one table for the SCENARIOS named, or for all.

    A cell is vstore's time, and that time over the fastest peer's or the physical limit. Bold
    marks a call that a peer does faster, or that grows faster than its job.
    """
    calls = [c.name for c in CALLS if any(fnmatchcase(c.name, p) for p in patterns or ["*"])]
    if not calls:
        raise click.UsageError("the calls are: " + "; ".join(call.name for call in CALLS))
    kept = [Figure(*f) for f in json.loads(keep.read_text())] if keep and keep.exists() else []
    figures = {figure[:4]: figure for figure in kept}
    measured: list[Figure] = []
    compileall.compile_dir(Path(vstore.__file__).parent, quiet=1)  # As installing it would.
    with tempfile.TemporaryDirectory(prefix="vstore-survey-") as scratch:
        limits = measure_limits(Path(scratch))
        for store in stores or FACES:
            cases = [
                (name, rows)
                for name in scenarios or SCENARIOS
                for rows in sizes or SCENARIOS[name].sizes
                if store == OURS or sizes or rows in SCENARIOS[name].peer_sizes
                if store != "chroma" or sizes or rows == _CHROMA_ROWS
            ]
            measured += measure(store, cases, calls, Path(scratch)) if cases else []
            figures |= {figure[:4]: figure for figure in measured}
            if keep:
                keep.write_text(json.dumps(list(figures.values())))
    peers = [figure for figure in figures.values() if figure.store != OURS]
    click.echo(survey_table([f for f in measured if f.store == OURS] + peers, limits))
    click.echo(
        f"\nLimits: memory {1e-9 / limits[MEMORY]:.1f} GB/s, disk {1e-9 / limits[DISK]:.2f} GB/s, "
        f"commit {shown(limits[COMMIT])}, process {shown(limits[PROCESS])}. An empty cell was not "
        "run. Unless --rows asks for more, only the usual scenario has 1,000,000 rows, without its "
        "slowest calls; the wide dimensions and the other scenarios stop at 100,000."
    )


if __name__ == "__main__":
    survey()
