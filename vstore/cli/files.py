"""`vstore import` and `vstore export`."""

from pathlib import Path
from typing import Any

import click

import vstore
from vstore.cli.arguments import ANY_PATH, json_option, store_argument, where_option
from vstore.cli.failures import Command
from vstore.cli.output import print_json, progress_bars
from vstore.formats import SUFFIXES, holds_only_vectors, keeps_settings
from vstore.metrics import METRIC_NAMES

_FORMATS = f"FILE's suffix names its format: {' '.join(SUFFIXES)}"


@click.command("import", cls=Command, epilog=_FORMATS)
@store_argument
@click.argument("file", type=ANY_PATH)
@click.option(
    "--metric",
    type=click.Choice(list(METRIC_NAMES), case_sensitive=False),
    help="For a new store. Default: as the file says, or euclidean.",
)
@click.option(
    "--dtype",
    type=click.Choice(["float32", "float16"], case_sensitive=False),
    help="For a new store. Default: as the file says, or float32.",
)
@click.option("--id-column", metavar="C", help="Default: the column named id, if there is one.")
@click.option(
    "--vector-column",
    metavar="C",
    help="A column, the prefix of numbered columns, or columns such as x,y,z. Default: found.",
)
@click.option("--decimal", type=click.Choice([".", ","]), help="In CSV. Default: found.")
@click.option(
    "--first-id",
    type=int,
    metavar="N",
    help="Where to start numbering rows without ids. Default: after every id in the store.",
)
@click.option("--replace", is_flag=True, help="Replace stored rows that have the file's ids.")
@json_option
def import_(path: Path, file: Path, as_json: bool, **options: Any) -> None:
    """Add the rows of a file to a store.

    The store is created if need be. Columns other than the id and the vector become metadata.
    Either every row is added, or none.
    """
    with progress_bars() as progress:
        imported = vstore.import_file(path, file, progress=progress, **options)
    ids = imported.numbered
    first, last = (ids[0], ids[-1]) if ids else (None, None)
    if as_json:
        print_json({"rows": imported.rows, "first_id": first, "last_id": last})
    else:
        numbers = f" with ids {first} to {last}" if ids else ""
        click.echo(f"Imported {imported.rows:,} rows{numbers}")


@click.command(cls=Command, epilog=_FORMATS)
@store_argument
@click.argument("file", type=ANY_PATH)
@where_option
@json_option
def export(path: Path, file: Path, where: Any, as_json: bool) -> None:
    """Write a store's rows to a file.

    FILE is replaced once it is complete. JSON Lines, CSV, TSV, Parquet and HDF5 hold whole rows;
    the other formats hold only the vectors.
    """
    with vstore.open(path, readonly=True) as store, progress_bars() as progress:
        rows = store.export(file, where, progress=progress)
        settings = ("metric", store.metric, "euclidean"), ("dtype", store.dtype, "float32")
    lost = " ".join(f"--{name} {value}" for name, value, usual in settings if value != usual)
    if lost and not keeps_settings(file):
        click.echo(f"This format does not keep the store's settings: import with {lost}", err=True)
    if as_json:
        print_json({"rows": rows})
    elif holds_only_vectors(file):
        click.echo(f"Exported {rows:,} vectors, without their ids and metadata")
    else:
        click.echo(f"Exported {rows:,} rows")
