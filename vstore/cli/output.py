"""Tables and JSON on standard output, progress bars on standard error.

Rich is imported where it is used: short commands start sooner without it.
"""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from vstore.display import printable
from vstore.formats.json_values import tagged
from vstore.kernels.workers import Progress


def print_json(value: object) -> None:
    """In ASCII, which no terminal or locale can take amiss."""
    click.echo(json.dumps(tagged(value)))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A row is never folded, which would break `grep`."""
    lines = [list(map(printable, row)) for row in (columns, *rows)]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]
    padded = (
        "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(line, widths, strict=True)
        )
        for line in lines
    )
    header, *body = (line.rstrip() for line in padded)
    click.echo("\n".join([click.style(header, bold=True), *body]))


def print_facts(facts: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(facts)
    else:
        cells = [
            f"{value:.6g}" if isinstance(value, float) else str(value) for value in facts.values()
        ]
        print_table([name.replace("_", " ") for name in facts], [cells])


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


@contextmanager
def progress_bars() -> Iterator[Progress | None]:
    """A callback that draws one bar for the current phase; None unless stderr is a terminal."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return

    from rich import progress
    from rich.console import Console

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        task = bars.add_task("starting", total=None)

        def draw(phase: str, done: int, total: int) -> None:
            if phase != bars.tasks[0].description:
                bars.reset(task, description=phase, total=total, completed=done)
            else:
                bars.update(task, total=total, completed=done)

        yield draw
