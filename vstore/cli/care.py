"""The commands that look after a store: `verify`, `repair`, `backup`, `compact` and `maintain`."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import click

import vstore
from vstore.cli.arguments import ANY_PATH, json_option, store_argument, threads_option
from vstore.cli.failures import Command
from vstore.cli.interrupts import prompt_interrupts
from vstore.cli.output import print_facts, print_json, print_table, progress_bars
from vstore.display import printable


@click.command(cls=Command)
@store_argument
@json_option
def verify(path: Path, as_json: bool) -> None:
    """Check every stored byte.

    Prints each problem, and exits with status 1 if there is any. Nothing is changed.
    """
    with progress_bars() as progress:
        found = vstore.verify(path, progress=progress)
    if as_json:
        print_json(asdict(found))
    else:
        click.echo("\n".join(map(printable, found.problems)) or "ok")
    if not found.ok:
        raise click.ClickException("the store is damaged; `vstore repair` mends what it can")


@click.command(cls=Command)
@store_argument
@threads_option
@json_option
def repair(path: Path, threads: int | None, as_json: bool) -> None:
    """Mend a damaged store.

    Damaged indexes are built again. Damaged rows are moved to a file in the store's folder, and
    their ids are printed.
    """
    with prompt_interrupts(), progress_bars() as progress:
        done = vstore.repair(path, progress=progress, threads=threads)
    if as_json:
        print_json(asdict(done))
        return
    lines = [f"found: {problem}" for problem in done.problems] or ["nothing to repair"]
    lines += [f"rebuilt the index {name!r}" for name in done.rebuilt_indexes]
    lines += [f"lost: {note}" for note in done.notes]
    if done.set_aside_file:
        rows = len(done.set_aside) + done.set_aside_without_id
        lines.append(f"set {rows:,} rows aside in {done.set_aside_file}")
    click.echo("\n".join(map(printable, lines)))
    if done.set_aside:
        print_table(["id set aside"], [[str(id)] for id in done.set_aside])


@click.command(cls=Command)
@store_argument
@click.argument("target", metavar="DEST", type=ANY_PATH)
@json_option
def backup(path: Path, target: Path, as_json: bool) -> None:
    """Copy a store to a new or empty folder.

    The copy is itself a store. Other processes may go on reading and writing.
    """
    with vstore.open(path, readonly=True) as store, progress_bars() as progress:
        store.backup(target, progress=progress)
    with vstore.open(target, readonly=True) as copy:
        info = copy.info()
    print_facts({"rows": info.rows, "disk_bytes": info.disk_bytes}, as_json)


@click.command(cls=Command)
@store_argument
@threads_option
@json_option
def compact(path: Path, threads: int | None, as_json: bool) -> None:
    """Give back the space of deleted and replaced rows."""
    _tend(vstore.Store.compact, path, threads, as_json)


@click.command(cls=Command)
@store_argument
@threads_option
@json_option
def maintain(path: Path, threads: int | None, as_json: bool) -> None:
    """Bring the indexes up to date, and compact if due."""
    _tend(vstore.Store.maintain, path, threads, as_json)


def _tend(job: Callable[..., None], path: Path, threads: int | None, as_json: bool) -> None:
    with (
        prompt_interrupts(),
        vstore.open(path, threads=threads) as store,
        progress_bars() as progress,
    ):
        before = store.info().disk_bytes
        job(store, progress=progress)
        info = store.info()
    facts = {"rows": info.rows, "disk_bytes_before": before, "disk_bytes": info.disk_bytes}
    print_facts(facts, as_json)
