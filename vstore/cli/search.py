"""`vstore search`."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final

import click
import numpy as np
from click.core import ParameterSource

import vstore
from vstore.cli.arguments import ANY_PATH, device_option, json_option, route_options, store_argument
from vstore.cli.failures import Command
from vstore.cli.output import print_json, print_table
from vstore.cli.rows import parse_ids
from vstore.errors import InvalidInputError
from vstore.formats import read_vectors
from vstore.formats.json_values import to_json
from vstore.formats.vector_text import parse_vector
from vstore.vectors import Array

_TEXT_OPTIONS: Final = {"text", "field", "language", "text_weight"}
_VECTOR_OPTIONS: Final = {
    "text_weight",
    "recall",
    "effort",
    "exact",
    "using",
    "max_distance",
    "diversity",
}
# A batch search lacks these.
_SINGLE_OPTIONS: Final = {"offset", "group_by", "diversity"}


# Unknown options are let through so that a negative number is not taken for one.
@click.command(cls=Command, context_settings={"ignore_unknown_options": True})
@store_argument
@click.argument("numbers", nargs=-1)
@click.option("--file", type=ANY_PATH, metavar="FILE", help="Search for each vector of this file.")
@click.option("--row", type=click.IntRange(min=0), metavar="N", help="Only this row of FILE.")
@click.option("--similar", metavar="ID", help="Search for the vector of this row.")
@click.option("--text", metavar="TEXT", help="Search for words, alone or together with a vector.")
@click.option("--field", metavar="F", help="Where the words are. Default: text.")
@click.option("--language", metavar="L", help="Ignore word endings, such as with english.")
@click.option("--text-weight", type=float, metavar="W", help="From 0 to 1. Default: 0.5.")
@route_options
@click.option("--exact", is_flag=True, help="Scan every row.")
@click.option("--max-distance", type=float, metavar="D", help="Only this near; all, without -k.")
@click.option("--offset", type=int, metavar="N", help="Skip this many hits.")
@click.option("--group-by", metavar="F", help="Keep the best hit of each value of this field.")
@click.option("--diversity", type=float, metavar="X", help="From 0 to 1: favour unlike hits.")
@device_option
@json_option
@click.pass_context
def search(
    ctx: click.Context,
    /,
    path: Path,
    numbers: Sequence[str],
    file: Path | None,
    row: int | None,
    similar: str | None,
    device: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Find the rows nearest to a query.

    The query is NUMBERS separated by spaces or commas, with or without brackets; "-" reads them
    from standard input. Or it comes from a file in any format that `import` reads. With --json,
    each query gives one line: a list of its hits.
    """
    if bool(numbers) + (file is not None) + (similar is not None) > 1:
        raise click.UsageError("give either NUMBERS, --file or --similar")
    if row is not None and file is None:
        raise click.UsageError("--row goes with --file")
    given = {
        name: value
        for name, value in options.items()
        if ctx.get_parameter_source(name) is not ParameterSource.DEFAULT
    }
    if "max_distance" in given:
        given.setdefault("k", None)
    queries = None
    if file is not None:
        queries = _read_queries(file, row)
    elif numbers or (similar is None and "text" not in given):
        queries = np.array([_parse_numbers(numbers)])

    with vstore.open(path, readonly=True, device=device) as store:
        results = _run(store, queries, similar, given)
        if "text" in given:
            _warn_if_no_text(store, given.get("field", "text"))
    if as_json:
        for hits in results:
            print_json([{"id": h.id, **_measures(h), "metadata": h.metadata} for h in hits])
    else:
        _print_hits(results, first_query=row or 0)


def _run(
    store: vstore.Store, queries: Array | None, similar: str | None, options: dict[str, Any]
) -> Sequence[vstore.Hits]:
    if similar is not None or "text" not in options:
        _refuse(options.keys() & _TEXT_OPTIONS, "without --text, or with --similar")
    if similar is not None:
        return [store.similar(id, **options) for id in parse_ids(store, [similar]) or [similar]]
    if queries is None:
        _refuse(options.keys() & _VECTOR_OPTIONS, "without a query vector")
        return [store.search_text(**options)]
    if "text" in options:
        return [store.search_hybrid(query, **options) for query in queries]
    if options.keys() & _SINGLE_OPTIONS:
        return [store.search(query, **options) for query in queries]
    return store.search_many(queries, **options)


def _warn_if_no_text(store: vstore.Store, field: str) -> None:
    if not any(store.scan({field: {"$exists": True}}, limit=1)):
        click.echo(f"Warning: no row has the field {field!r}; name yours with --field", err=True)


def _refuse(names: set[str], reason: str) -> None:
    if names:
        raise click.UsageError(f"--{min(names).replace('_', '-')} does not apply {reason}")


def _parse_numbers(words: Sequence[str]) -> Array:
    if list(words) == ["-"]:
        text = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    else:
        text = " ".join(words)
    if not text.strip():
        raise click.UsageError("give a query, as NUMBERS or with --file, --similar or --text")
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


def _measures(hit: vstore.Hit) -> dict[str, float]:
    """A search for words has scores, and without a vector no distances."""
    measures = {"distance": hit.distance, "score": hit.score}
    return {name: v for name, v in measures.items() if v is not None and not math.isnan(v)}


def _print_hits(results: Sequence[vstore.Hits], first_query: int) -> None:
    rows = (
        [
            *map(str, (query, rank, hit.id)),
            *(f"{value:.6g}" for value in _measures(hit).values()),
            to_json(hit.metadata),
        ]
        for query, hits in enumerate(results, first_query)
        for rank, hit in enumerate(hits, 1)
    )
    measures = next((list(_measures(hits[0])) for hits in results if hits), ["distance"])
    print_table(["query", "rank", "id", *measures, "metadata"], rows)
