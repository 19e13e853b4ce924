"""`vstore import` and `vstore info`."""

from dataclasses import asdict
from pathlib import Path

import click

import vstore
from vstore.cli.arguments import ANY_PATH, json_option, store_argument
from vstore.cli.failures import Command
from vstore.cli.indexes import print_indexes
from vstore.cli.output import print_json, print_table, progress_bars
from vstore.metrics import METRIC_NAMES


@click.command("import", cls=Command)
@store_argument
@click.argument("file", type=ANY_PATH)
@click.option(
    "--metric",
    type=click.Choice(list(METRIC_NAMES), case_sensitive=False),
    help="For a new store. Default: euclidean.",
)
@click.option(
    "--dtype",
    type=click.Choice(["float32", "float16"], case_sensitive=False),
    help="For a new store. Default: float32.",
)
@click.option(
    "--first-id",
    type=int,
    metavar="N",
    help="The id of the file's first row. Default: after every id in the store.",
)
@json_option
def import_(
    path: Path,
    file: Path,
    metric: str | None,
    dtype: str | None,
    first_id: int | None,
    as_json: bool,
) -> None:
    """Add the vectors of a file to a store.

    FILE is .fvecs, .bvecs, .ivecs or .npy. The store is created if need be. Rows get consecutive
    int ids and never replace stored rows. Either every row is added, or none.
    """
    with progress_bars() as progress:
        ids = vstore.import_file(
            path, file, metric=metric, dtype=dtype, first_id=first_id, progress=progress
        )
    first, last = (ids[0], ids[-1]) if ids else (None, None)
    if as_json:
        print_json({"rows": len(ids), "first_id": first, "last_id": last})
    else:
        click.echo(f"Imported {len(ids):,} rows" + (f" with ids {first} to {last}" if ids else ""))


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
