"""Runs the trials of docs/durability.md at length, and counts their failures. Linux only."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import click

from trials import crashes, crowds, damage, inputs, power
from trials.stage import JOBS, Outcomes
from vstore.indexes.registry import KINDS

_ALL_JOBS = ["create", *JOBS]
_MOUNTING = {"real-power-cuts", "real-full-disks", "read-only-media"}
_UNSHARED = "VSTORE_SOAK_UNSHARED"


class Run(NamedTuple):
    scratch: Path
    count: int
    seed: int
    seconds: float
    # What a trial finds beside its outcomes.
    notes: dict


Trial = Callable[[Run], Iterable[str | None]]


def _each(trial: Callable[..., Outcomes], cases: Iterable[str], *args: int) -> Trial:
    return lambda run: chain.from_iterable(trial(run.scratch, case, *args) for case in cases)


_TRIALS: dict[str, Trial] = {
    "step-kills": _each(crashes.kill_at_every_step, _ALL_JOBS),
    "random-kills": lambda run: crashes.kill_at_random(run.scratch, run.count, run.seed),
    "power-cuts": _each(power.simulated_cuts, _ALL_JOBS),
    "real-power-cuts": _each(power.real_cuts, _ALL_JOBS, 6),
    "failing-disks": _each(crashes.fail_at_every_step, _ALL_JOBS),
    "real-full-disks": _each(power.real_full_disks, JOBS),
    "damage": lambda run: damage.damage_files(
        run.scratch, run.count, run.notes.setdefault("crashes inside LMDB", []), run.seed
    ),
    "unchecked-indexes": _each(damage.damage_unchecked_index, KINDS, 25),
    "contention": lambda run: crowds.contend(run.scratch, run.seconds, run.notes),
    "hosts": lambda run: crowds.hosts(run.scratch, readers=300, stores=500),
    "read-only-media": lambda run: crowds.read_only_media(run.scratch),
    "churn": lambda run: crowds.churn(run.scratch, 100 * run.count, 20_000, run.notes),
    "fuzzed-files": _each(inputs.fuzz_files, inputs.SUFFIXES, 125),
    "fuzzed-filters": lambda run: inputs.fuzz_filters(run.scratch, 20_000),
    "limits": lambda run: inputs.exceed_limits(run.scratch),
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(_TRIALS)))
@click.option(
    "--count", default=1000, show_default=True, help="Kills, damages, or 100s of commits."
)
@click.option("--seed", default=0, show_default=True, help="For `random-kills` and `damage`.")
@click.option("--seconds", default=600.0, show_default=True, help="The length of `contention`.")
def soak(names: tuple[str, ...], count: int, seed: int, seconds: float) -> None:
    """Run the trials named, or all. Those that mount need the right to `unshare --mount`."""
    failed = False
    for name in names or _TRIALS:
        if name in _MOUNTING and _UNSHARED not in os.environ:
            command = ["unshare", "--mount", sys.executable, __file__, name]
            if status := subprocess.call(command, env={**os.environ, _UNSHARED: "1"}):
                click.echo(f"{name}: ended with status {status}")
                failed = True
            continue
        notes: dict = {}
        with tempfile.TemporaryDirectory(prefix="vstore-soak-") as scratch:
            outcomes = list(_TRIALS[name](Run(Path(scratch), count, seed, seconds, notes)))
        failures = list(filter(None, outcomes))
        for failure in failures:
            click.echo(failure, err=True)
        click.echo(f"{name}: {len(outcomes)} trials, {len(failures)} failures {notes or ''}")
        failed |= bool(failures)
    sys.exit(failed)


if __name__ == "__main__":
    soak()
