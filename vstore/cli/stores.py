"""The commands for a store as a whole."""

from dataclasses import asdict
from pathlib import Path

import click

import vstore
from vstore.cli.arguments import json_option, store_argument
from vstore.cli.failures import Command
from vstore.cli.indexes import print_indexes
from vstore.cli.output import print_json, print_table


@click.command(cls=Command)
@store_argument
@json_option
def info(path: Path, as_json: bool) -> None:
    """Describe a store and its indexes.

    "search bytes" is what a search walks or scans, "full vectors bytes" the size of the vectors
    that the index covers, and "disk bytes" the size of its files.
    """
    with vstore.open(path, readonly=True) as store:
        facts = store.info()
    if as_json:
        print_json(asdict(facts))
        return
    print_table(
        ["rows", "dim", "metric", "dtype", "disk bytes"],
        [[f"{facts.rows:,}", str(facts.dim), facts.metric, facts.dtype, f"{facts.disk_bytes:,}"]],
    )
    click.echo()
    if facts.indexes:
        print_indexes(facts.indexes)
    else:
        click.echo("No index: searches are exact.")
