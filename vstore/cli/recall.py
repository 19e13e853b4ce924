"""`vstore recall`."""

import sys
from pathlib import Path

import click

from vstore.cli.arguments import ANY_PATH
from vstore.cli.failures import Command


class _RecallCommand(Command):
    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write("usage: recall [--smoke] <sift1m-dir>\n")


@click.command(cls=_RecallCommand)
@click.option("--smoke", is_flag=True, help="Keep the first 10,000 rows and 100 queries.")
@click.argument("folder", metavar="<sift1m-dir>", type=ANY_PATH)
def recall(folder: Path, smoke: bool) -> None:
    """Benchmark five indexes on SIFT1M.

    The folder holds sift_base.fvecs, sift_query.fvecs and sift_groundtruth.ivecs. The indexes
    are built with fixed settings, in a temporary store.
    """
    from vstore.benchmark.progress import Milestones
    from vstore.benchmark.run import run_benchmark

    click.echo("\n".join(run_benchmark(folder, smoke, Milestones(sys.stderr))))
