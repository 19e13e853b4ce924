"""`vstore search`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

import vstore
from vstore.cli.arguments import ANY_PATH, json_option, route_options, store_argument
from vstore.cli.failures import Command
from vstore.cli.output import print_json, print_table
from vstore.errors import InvalidInputError
from vstore.formats import read_vectors
from vstore.formats.json_values import to_json
from vstore.formats.vector_text import parse_vector
from vstore.vectors import Array


# Unknown options are let through so that a negative number is not taken for one.
@click.command(cls=Command, context_settings={"ignore_unknown_options": True})
@store_argument
@click.argument("numbers", nargs=-1)
@click.option("--file", type=ANY_PATH, metavar="FILE", help="Search for each vector of this file.")
@click.option("--row", type=click.IntRange(min=0), metavar="N", help="Only this row of FILE.")
@route_options
@click.option("--exact", is_flag=True, help="Scan every row.")
@json_option
def search(
    path: Path,
    numbers: Sequence[str],
    file: Path | None,
    row: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the rows nearest to a query.

    The query is NUMBERS separated by spaces or commas, with or without brackets; "-" reads them
    from standard input. Or it comes from a file in any format that `import` reads. With --json,
    each query gives one line: a list of its hits.
    """
    if numbers or file is None:
        queries = np.array([_parse_numbers(numbers)])
        if file is not None or row is not None:
            raise click.UsageError("give either NUMBERS, or --file with an optional --row")
    else:
        queries = _read_queries(file, row)

    with vstore.open(path, readonly=True) as store:
        batch = store.search_many(queries, **options)
    results = [batch[number] for number in range(len(queries))]
    if as_json:
        for hits in results:
            print_json([_describe(hit) for hit in hits])
    else:
        _print_hits(results, first_query=row or 0)


def _parse_numbers(words: Sequence[str]) -> Array:
    if list(words) == ["-"]:
        text = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    else:
        text = " ".join(words)
    if not text.strip():
        raise click.UsageError("give a query, as NUMBERS or with --file")
    if unknown := [word for word in words if word.startswith("--")]:
        raise click.NoSuchOption(unknown[0])
    try:
        return parse_vector(text)
    except InvalidInputError as error:
        raise click.UsageError(str(error)) from None


def _read_queries(file: Path, row: int | None) -> Array:
    queries = read_vectors(file, queries=True)
    if row is None:
        return queries
    if row >= len(queries):
        raise InvalidInputError(f"{file}: expected a row below {len(queries)}; got {row}")
    return queries[row : row + 1]


def _describe(hit: vstore.Hit) -> dict[str, Any]:
    return {"id": hit.id, "distance": hit.distance, "metadata": hit.metadata}


def _print_hits(results: Sequence[vstore.Hits], first_query: int) -> None:
    rows = (
        [
            str(query),
            str(rank),
            str(hit.id),
            f"{hit.distance:.6g}",
            to_json(hit.metadata),
        ]
        for query, hits in enumerate(results, first_query)
        for rank, hit in enumerate(hits, 1)
    )
    print_table(["query", "rank", "id", "distance", "metadata"], rows)
