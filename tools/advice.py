"""Makes a store of the synthetic corpus, and condenses `vstore advise --json` to one table."""

import json
from typing import TextIO

import click
import numpy as np

import vstore
from bench.synthetic import unit_clusters
from bench.tables import markdown_table

# The batch size and the recall of each column.
_COLUMNS = ((1, 0.8), (1, 0.9), (1, 0.95), (1, 0.99), (32, 0.95), (256, 0.95), (1024, 0.95))


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("path", metavar="STORE")
@click.argument("rows", type=click.IntRange(min=1))
@click.argument("dim", type=click.IntRange(min=1))
def corpus(path: str, rows: int, dim: int) -> None:
    """Create STORE with unit vectors around 4,096 centres."""
    with vstore.open(path, dim=dim) as store, store.transaction() as transaction:
        start = 0
        for block in unit_clusters(rows, dim):
            transaction.add(np.arange(start, start + len(block)), block)
            start += len(block)


def _cell(settings: list[vstore.Setting], batch: int, target: float) -> str:
    for setting in settings:
        if setting.batch == batch and setting.target in (target, 1):
            if setting.kind is None:
                return f"{1000 * setting.batch_seconds:,.1f} ms"
            count = setting.break_even_queries
            speedup = f"{setting.speedup:.{0 if setting.speedup >= 10 else 1}f}x"
            return f"{speedup}, {'never' if count is None else f'{count:,}'}"
    return "-"


@main.command()
@click.argument("file", type=click.File())
def table(file: TextIO) -> None:
    """Print speed-ups and break-even queries in Markdown. FILE may be - for standard input."""
    by_index: dict[str, list[vstore.Setting]] = {}
    for fields in json.load(file)["settings"]:
        by_index.setdefault(fields["index"], []).append(vstore.Setting(**fields))
    lines = [
        [
            name,
            f"{own[0].build_seconds:.2f}",
            *(f"{size / 1e6:,.0f}" for size in (own[0].disk_bytes, own[0].peak_bytes)),
            *(_cell(own, *column) for column in _COLUMNS),
        ]
        for name, own in by_index.items()
    ]
    columns = (f"{batch:,} at {target:.2f}" for batch, target in _COLUMNS)
    click.echo(markdown_table(["index", "build s", "disk MB", "peak MB", *columns], lines))


if __name__ == "__main__":
    main()
