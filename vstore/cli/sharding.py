"""The command for stores on a Ray cluster: `reshard`."""

from contextlib import ExitStack
from pathlib import Path

import click

from vstore.cli.arguments import ANY_PATH, json_option, store_argument
from vstore.cli.failures import Command
from vstore.cli.output import print_facts, progress_bars
from vstore.extras import require


@click.command(cls=Command)
@store_argument
@click.argument("target", metavar="DEST", type=ANY_PATH)
@click.option("--shards", type=click.IntRange(min=1), required=True, metavar="N", help="Of DEST.")
@click.option(
    "--address",
    default="auto",
    envvar="RAY_ADDRESS",
    metavar="HOST:PORT",
    help="Of the Ray cluster. Default: $RAY_ADDRESS, or the one that this machine is part of.",
)
@click.option(
    "--node",
    "nodes",
    multiple=True,
    metavar="ID",
    help="A Ray node for the new shards; may be repeated. Default: every node with a CPU.",
)
@json_option
def reshard(
    path: Path, target: Path, shards: int, address: str, nodes: tuple[str, ...], as_json: bool
) -> None:
    """Copy a store into N shards on a running Ray cluster.

    STORE may be sharded or not, and stays as it is. Stop its writers first. DEST gets its rows,
    attrs and indexes, and cannot be opened until it is whole: after a crash, run the command again.
    """
    ray = require("ray", "a sharded store")
    from vstore.integrations import ray as sharded

    with ExitStack() as stack:
        if not ray.is_initialized():
            try:
                ray.init(address=address, logging_level="ERROR", log_to_driver=False)
            except (ConnectionError, ValueError) as error:
                reason = " ".join(str(error).split())
                raise click.ClickException(f"no Ray cluster at {address}: {reason}") from error
            stack.callback(ray.shutdown)
        progress = stack.enter_context(progress_bars())
        info = sharded.reshard(path, target, shards, nodes=nodes or None, progress=progress)
    print_facts({"rows": info.rows, "shards": shards, "disk_bytes": info.disk_bytes}, as_json)
