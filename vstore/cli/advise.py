"""The `advise` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import vstore
from vstore.advice.chart import check_chart
from vstore.cli.arguments import (
    ANY_PATH,
    device_option,
    json_option,
    store_argument,
    threads_option,
)
from vstore.cli.failures import Command
from vstore.cli.output import print_json, progress_bars
from vstore.formats import read_vectors
from vstore.indexes.registry import KINDS


@click.command(cls=Command)
@store_argument
@click.option("--recall", type=float, metavar="R", help="The recall you need. Default: 0.95.")
@click.option("--batch", default=1, show_default=True, metavar="N", help="Your queries a call.")
@click.option("--expected-queries", type=int, metavar="N", help="How many an index would serve.")
@click.option("--rate", type=float, metavar="QPS", help="Queries a second, for break-even times.")
@click.option("--max-bytes", type=int, metavar="N", help="The largest index to recommend.")
@click.option("--queries", type=ANY_PATH, metavar="FILE", help="Default: some stored rows.")
@click.option("-k", "--k", default=10, show_default=True, metavar="N", help="Hits a query.")
@click.option(
    "--index",
    "kinds",
    type=click.Choice(list(KINDS), case_sensitive=False),
    multiple=True,
    help="A kind to measure. Repeatable. Default: all, or on a GPU those made for one.",
)
@click.option("--thorough", is_flag=True, help="Build each kind three times, on every row.")
@click.option("--sample", type=int, metavar="N", help="The most rows to build on.")
@click.option("--plot", type=ANY_PATH, metavar="FILE", help="Draw a chart: .png, .svg or .pdf.")
@threads_option
@device_option
@json_option
def advise(
    path: Path,
    queries: Path | None,
    kinds: tuple[str, ...],
    plot: Path | None,
    threads: int | None,
    device: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Measure what each index costs, and recommend one.

    The builds run on a copy under $TMPDIR, so the store stays as it is. The quick pass builds on
    100,000 rows at most, and says what it extrapolated.
    """
    if plot:
        check_chart(plot)
    samples = read_vectors(queries, queries=True) if queries else None
    with (
        vstore.open(path, readonly=True, threads=threads, device=device) as store,
        progress_bars() as progress,
    ):
        advice = store.advise(samples, kinds=kinds or None, progress=progress, **options)
    if as_json:
        print_json(asdict(advice))
    else:
        click.echo(str(advice))
    if plot:
        advice.plot(plot)
