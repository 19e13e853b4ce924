"""The `vstore` command: arguments in, tables out."""

import atexit
import gc

import click

from vstore.cli.advise import advise
from vstore.cli.care import backup, compact, maintain, repair, verify
from vstore.cli.cluster import cluster
from vstore.cli.files import export, import_
from vstore.cli.indexes import build, drop_index, evaluate, rebuild
from vstore.cli.machine import completion, warmup
from vstore.cli.recall import recall
from vstore.cli.rows import count, delete, get
from vstore.cli.search import search
from vstore.cli.sharding import reshard
from vstore.cli.stores import info

__all__ = ["main"]


@click.group(
    "vstore",
    commands=[
        *(import_, export, info),
        *(get, count, delete, search),
        *(build, rebuild, drop_index, evaluate, advise),
        *(verify, repair, backup, compact, maintain, reshard),
        *(cluster, warmup, completion, recall),
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="vstore-db")
def main() -> None:
    """An embedded, on-disk vector store.

    Results go to standard output, progress and messages to standard error. The exit status is
    0, 1 for a data or store error, or 2 for a usage error.
    """
    atexit.register(gc.freeze)  # Collecting the compiler's objects would only delay the exit.
