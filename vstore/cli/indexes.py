"""The commands for indexes: `build`, `rebuild`, `drop-index` and `evaluate`."""

import re
from collections.abc import Mapping
from dataclasses import asdict
from decimal import Decimal
from pathlib import Path
from typing import Any

import click

import vstore
from vstore.cli.arguments import (
    ANY_PATH,
    device_option,
    json_option,
    parse_object,
    route_options,
    store_argument,
    threads_option,
)
from vstore.cli.failures import Command
from vstore.cli.interrupts import prompt_interrupts
from vstore.cli.output import print_facts, print_json, print_table, progress_bars
from vstore.formats import read_vectors
from vstore.indexes.registry import AUTO, CHOICES, KINDS

_name_option = click.option("--name", default="default", help="The index's name in the store.")
_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?(?:([KMGT])(I?))?B?")


def _parse_size(ctx: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (size := _SIZE.fullmatch(text.upper())):
        raise click.BadParameter(f"expected a size, such as 512MB or 1.5GiB; got {text!r}")
    number, prefix, binary = size.groups()
    return int(Decimal(number) * (1024 if binary else 1000) ** " KMGT".index(prefix or " "))


@click.command(cls=Command)
@store_argument
@click.option(
    "--index",
    "kind",
    type=click.Choice(["auto", *KINDS], case_sensitive=False),
    default="auto",
    show_default=True,
    help="The kind of index.",
)
@_name_option
@click.option("--recall", type=float, metavar="R", help="The recall to reach. Default: 0.95.")
@click.option("--queries", type=ANY_PATH, metavar="FILE", help="Sample queries to measure it on.")
@click.option(
    "--upkeep",
    type=click.Choice(["auto", "manual"]),
    default="auto",
    show_default=True,
    help="Whether writers keep the index up to date, or `vstore maintain` does.",
)
@click.option(
    "--memory",
    callback=_parse_size,
    metavar="SIZE",
    help="The build's budget, such as 2GB. Default: half of what the process may still use.",
)
@threads_option
@device_option
@json_option
def build(
    path: Path,
    kind: str,
    name: str,
    recall: float | None,
    queries: Path | None,
    upkeep: Any,
    memory: int | None,
    threads: int | None,
    device: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Build an index.

    It replaces the index of the same name only when it is complete, so Ctrl-C leaves the old one.
    Parameters that are left out are fitted to the data.
    """
    parameters = {option: value for option, value in options.items() if value is not None}
    samples = read_vectors(queries, queries=True) if queries else None
    with (
        prompt_interrupts(),
        vstore.open(path, threads=threads, device=device) as store,
        progress_bars() as progress,
    ):
        index = store.build(
            kind,
            name=name,
            recall=recall,
            queries=samples,
            upkeep=upkeep,
            memory=memory,
            progress=progress,
            **parameters,
        )
    _print_index(name, index, as_json)


def _parsing_of(parameter: str) -> dict[str, Any]:
    if parameter == "bootstrap":
        return {"callback": parse_object, "metavar": "JSON"}
    if parameter in CHOICES:
        return {"type": click.Choice(CHOICES[parameter])}
    return {"type": int, "metavar": "N"}


def _parameter_options() -> list[click.Option]:
    """One option for each parameter in the registry, so a new kind needs no change here."""
    takers: dict[str, list[str]] = {}
    for kind_name, kind in {"auto": AUTO, **KINDS}.items():
        for parameter in kind.parameters:
            takers.setdefault(parameter, []).append(kind_name)
    return [
        click.Option(
            [f"--{parameter.replace('_', '-')}"],
            help=f"For {', '.join(kinds)}.",
            **_parsing_of(parameter),
        )
        for parameter, kinds in takers.items()
    ]


build.params += _parameter_options()


@click.command(cls=Command)
@store_argument
@_name_option
@threads_option
@device_option
@json_option
def rebuild(path: Path, name: str, threads: int | None, device: str, as_json: bool) -> None:
    """Build an index again with its saved settings."""
    with (
        prompt_interrupts(),
        vstore.open(path, threads=threads, device=device) as store,
        progress_bars() as progress,
    ):
        index = store.rebuild(name, progress=progress)
    _print_index(name, index, as_json)


@click.command("drop-index", cls=Command)
@store_argument
@_name_option
def drop_index(path: Path, name: str) -> None:
    """Remove an index. The rows stay."""
    with vstore.open(path) as store:
        store.drop_index(name)


@click.command(cls=Command)
@store_argument
@click.option("--queries", type=ANY_PATH, metavar="FILE", help="Default: some stored rows.")
@route_options
@device_option
@json_option
def evaluate(path: Path, queries: Path | None, device: str, as_json: bool, **options: Any) -> None:
    """Measure recall and speed against exact search."""
    samples = read_vectors(queries, queries=True) if queries else None
    with vstore.open(path, readonly=True, device=device) as store:
        print_facts(asdict(store.evaluate(samples, **options)), as_json)


def _print_index(name: str, index: vstore.IndexInfo, as_json: bool) -> None:
    if as_json:
        print_json({"name": name, **asdict(index)})
    else:
        print_indexes({name: index})


def print_indexes(indexes: Mapping[str, vstore.IndexInfo]) -> None:
    """One column an index, which keeps the table narrow enough for a terminal."""
    described = [_describe(index) for index in indexes.values()]
    labels = dict.fromkeys(label for fields in described for label in fields)
    rows = [[label, *(fields.get(label, "") for fields in described)] for label in labels]
    print_table(["index", *indexes], rows)


def _describe(index: vstore.IndexInfo) -> dict[str, str]:
    return {
        "kind": index.kind + (" (damaged: repair the store)" if index.damaged else ""),
        "rows": f"{index.rows:,}",
        "newer rows": f"{index.newer_rows:,}",
        "deleted rows": f"{index.deleted_rows:,}",
        "upkeep": index.upkeep,
        "recall": "-" if index.recall is None else f"{index.recall:.3f}",
        "build s": f"{index.build_seconds:.2f}",
        "search bytes": f"{index.search_bytes:,}",
        "full vectors bytes": f"{index.full_vectors_bytes:,}",
        "disk bytes": f"{index.disk_bytes:,}",
        **{parameter: str(value) for parameter, value in index.parameters.items()},
    }
