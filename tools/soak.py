"""Runs the trials of docs/durability.md at length, and counts their failures. Linux only."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

import click

from trials import crashes, crowds, damage, inputs, power
from trials.stage import JOBS, Outcomes
from vstore.indexes.registry import KINDS

_ALL_JOBS = ["create", *JOBS]
_MOUNTING = {"real-power-cuts", "real-full-disks", "read-only-media"}
_UNSHARED = "VSTORE_SOAK_UNSHARED"

# Called with a scratch folder, the seconds to contend for, and a dict for what else it finds.
Trial = Callable[[Path, float, dict], Iterable[str | None]]


def _each(trial: Callable[..., Outcomes], cases: Iterable[str], *args: int) -> Trial:
    return lambda scratch, *_: chain.from_iterable(trial(scratch, case, *args) for case in cases)


_TRIALS: dict[str, Trial] = {
    "step-kills": _each(crashes.kill_at_every_step, _ALL_JOBS),
    "random-kills": lambda scratch, *_: crashes.kill_at_random(scratch, 1000),
    "power-cuts": _each(power.simulated_cuts, _ALL_JOBS),
    "real-power-cuts": _each(power.real_cuts, _ALL_JOBS, 6),
    "failing-disks": _each(crashes.fail_at_every_step, _ALL_JOBS),
    "real-full-disks": _each(power.real_full_disks, JOBS),
    "damage": lambda s, _, notes: damage.damage_files(
        s, 1000, notes.setdefault("LMDB crashes", [])
    ),
    "unchecked-indexes": _each(damage.damage_unchecked_index, KINDS, 25),
    "contention": crowds.contend,
    "hosts": lambda scratch, *_: crowds.hosts(scratch, readers=300, stores=500),
    "read-only-media": lambda scratch, *_: crowds.read_only_media(scratch),
    "churn": lambda scratch, _, notes: crowds.churn(scratch, 100_000, 20_000, notes),
    "fuzzed-files": _each(inputs.fuzz_files, inputs.SUFFIXES, 125),
    "fuzzed-filters": lambda scratch, *_: inputs.fuzz_filters(scratch, 20_000),
    "limits": lambda scratch, *_: inputs.exceed_limits(scratch),
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(_TRIALS)))
@click.option("--seconds", default=600.0, show_default=True, help="The length of `contention`.")
def soak(names: tuple[str, ...], seconds: float) -> None:
    """Run the trials named, or all. Those that mount need the right to `unshare --mount`."""
    failed = False
    for name in names or _TRIALS:
        if name in _MOUNTING and _UNSHARED not in os.environ:
            command = ["unshare", "--mount", sys.executable, __file__, name]
            failed |= subprocess.call(command, env={**os.environ, _UNSHARED: "1"}) != 0
            continue
        notes: dict = {}
        with tempfile.TemporaryDirectory(prefix="vstore-soak-") as scratch:
            outcomes = list(_TRIALS[name](Path(scratch), seconds, notes))
        failures = list(filter(None, outcomes))
        for failure in failures:
            click.echo(failure, err=True)
        click.echo(f"{name}: {len(outcomes)} trials, {len(failures)} failures {notes or ''}")
        failed |= bool(failures)
    sys.exit(failed)


if __name__ == "__main__":
    soak()
