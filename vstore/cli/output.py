"""Tables and JSON on standard output, progress bars on standard error.

Rich is imported where it is used: `--help` and `--json` start sooner without it.
"""

import base64
import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Final

import click

from vstore.kernels.workers import Progress

# A pipe has no width, and a row folded to a guessed one would break `grep`.
_PIPE_WIDTH: Final = 2**30


def printable(text: str) -> str:
    """Spells out line breaks and terminal escapes, so that stored text stays text."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def json_value(value: Any) -> Any:
    """What JSON lacks becomes a string: bytes in base64, times in ISO 8601, NaN and infinity."""
    if isinstance(value, Mapping):
        return {key: json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value


def print_json(value: object) -> None:
    click.echo(json.dumps(json_value(value)))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    headings = (Column(Text(printable(name)), overflow="fold") for name in columns)
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
    with console.capture() as rendered:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in rendered.get().splitlines()))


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
