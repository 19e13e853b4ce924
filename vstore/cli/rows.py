"""The commands for single rows: `get`, `count` and `delete`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

import vstore
from vstore.cli.arguments import json_option, store_argument, where_option
from vstore.cli.failures import Command
from vstore.cli.output import print_json, print_table
from vstore.errors import InvalidInputError
from vstore.formats.json_values import to_json
from vstore.importing import has_text_ids
from vstore.records import Id


def parse_ids(store: vstore.Store, words: Sequence[str]) -> list[Id]:
    """The store decides whether 007 is text."""
    if has_text_ids(store):
        return list(words)
    if not len(store):
        return []
    try:
        return list(map(int, words))
    except ValueError as error:
        raise InvalidInputError(f"this store's ids are ints: {error}") from None


@click.command(cls=Command)
@store_argument
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@json_option
def get(path: Path, ids: Sequence[str], as_json: bool) -> None:
    """Show rows by id.

    With --json, each row is one line, with its whole vector. A missing id is an error. Put "--"
    before an id that starts with a dash.
    """
    with vstore.open(path, readonly=True) as store:
        found = store.get_many(parse_ids(store, ids)) or [None] * len(ids)
    records = [record for record in found if record]
    if len(records) < len(ids):
        raise InvalidInputError(f"no row has the id {ids[found.index(None)]!r}")
    if as_json:
        for record in records:
            vector = record.vector.tolist()
            print_json({"id": record.id, "vector": vector, "metadata": record.metadata})
    else:
        print_table(["id", "vector", "metadata"], map(_cells, records))


def _cells(record: vstore.Record) -> list[str]:
    vector = np.array2string(record.vector, 200, 4, threshold=8, edgeitems=2, separator=", ")
    return [str(record.id), vector, to_json(record.metadata)]


@click.command(cls=Command)
@store_argument
@where_option
@json_option
def count(path: Path, where: Any, as_json: bool) -> None:
    """Count the rows, or those that match a filter."""
    with vstore.open(path, readonly=True) as store:
        rows = store.count(where)
    print_json({"rows": rows} if as_json else rows)


@click.command(cls=Command)
@store_argument
@click.argument("ids", metavar="[ID]...", nargs=-1)
@where_option
@json_option
def delete(path: Path, ids: Sequence[str], where: Any, as_json: bool) -> None:
    """Remove rows by id or by filter.

    With both, a row must have one of the ids and match. Missing ids are skipped.
    """
    if not ids and where is None:
        raise click.UsageError("give ids, or a filter with --where")
    with vstore.open(path) as store:
        rows = store.delete(set(parse_ids(store, ids)) if ids else None, where=where)
    if as_json:
        print_json({"rows": rows})
    else:
        click.echo(f"Deleted {rows:,} rows")
