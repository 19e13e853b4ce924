"""`vstore search`."""

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

import vstore
from vstore.cli.arguments import ANY_PATH, json_option, store_argument
from vstore.cli.failures import Command
from vstore.cli.output import json_value, print_json, print_table
from vstore.errors import InvalidInputError
from vstore.formats import read_vectors
from vstore.vectors import Array


def _parse_where(_ctx: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        where = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"expected JSON, with double quotes: {error}") from error
    if not isinstance(where, dict):
        raise click.BadParameter('expected a JSON object, such as {"year": 2020}')
    return where


# Unknown options are let through so that a negative number is not taken for one.
@click.command(cls=Command, context_settings={"ignore_unknown_options": True})
@store_argument
@click.argument("numbers", nargs=-1)
@click.option("--file", type=ANY_PATH, metavar="FILE", help="Search for each vector of this file.")
@click.option("--row", type=click.IntRange(min=0), metavar="N", help="Only this row of FILE.")
@click.option("-k", "--k", default=10, show_default=True, metavar="N", help="Hits a query.")
@click.option("--where", callback=_parse_where, metavar="JSON", help="A metadata filter.")
@click.option("--recall", type=float, metavar="R", help="The recall to search at.")
@click.option("--effort", type=int, metavar="N", help="Lists probed, or the beam width.")
@click.option("--exact", is_flag=True, help="Scan every row.")
@click.option("--using", default="default", metavar="NAME", help="The index to search.")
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
    from standard input. Or it comes from a .fvecs, .bvecs, .ivecs or .npy file. With --json,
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


def _parse_numbers(words: Sequence[str]) -> list[float]:
    if list(words) == ["-"]:
        text = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    else:
        text = " ".join(words)
    text = text.strip("[]() \t\r\n").removesuffix(",")
    if not text:
        raise click.UsageError("give a query, as NUMBERS or with --file")
    return [_parse_number(word) for word in re.split(r"\s*,\s*|\s+", text)]


def _parse_number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        raise click.UsageError(f"expected a number or a known option; got {word!r}") from None


def _read_queries(file: Path, row: int | None) -> Array:
    queries = read_vectors(file)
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
            json.dumps(json_value(hit.metadata), ensure_ascii=False),
        ]
        for query, hits in enumerate(results, first_query)
        for rank, hit in enumerate(hits, 1)
    )
    print_table(["query", "rank", "id", "distance", "metadata"], rows)
