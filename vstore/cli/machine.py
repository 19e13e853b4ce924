"""The commands that prepare a machine: `warmup` and `completion`."""

from collections.abc import Sequence
from pathlib import Path
from time import perf_counter

import click
from click.shell_completion import get_completion_class

from vstore.cli.arguments import ANY_PATH, json_option
from vstore.cli.failures import Command
from vstore.cli.output import print_facts, progress_bars
from vstore.indexes.registry import KINDS
from vstore.metrics import METRIC_NAMES
from vstore.warmup import warm_up, warm_up_like


@click.command(cls=Command)
@click.argument("path", metavar="[STORE]", type=ANY_PATH, required=False)
@click.option(
    "--index",
    "kinds",
    type=click.Choice(["auto", *KINDS], case_sensitive=False),
    multiple=True,
    help="Default: every kind.",
)
@click.option(
    "--metric",
    "metrics",
    type=click.Choice(list(METRIC_NAMES), case_sensitive=False),
    multiple=True,
    help="Default: every metric.",
)
@click.option(
    "--dtype",
    "dtypes",
    type=click.Choice(["float32", "float16"], case_sensitive=False),
    multiple=True,
    help="Default: float32.",
)
@json_option
def warmup(
    path: Path | None,
    kinds: Sequence[str],
    metrics: Sequence[str],
    dtypes: Sequence[str],
    as_json: bool,
) -> None:
    """Compile ahead, such as for a container image.

    Later builds and searches load the kernels from the cache: $NUMBA_CACHE_DIR if that is set, and
    else beside the package. The cache holds for one CPU model. With STORE, only what that store
    needs is compiled. Each option may be repeated.
    """
    if path and (kinds or metrics or dtypes):
        raise click.UsageError("give either STORE or options")
    start = perf_counter()
    with progress_bars() as progress:
        if path:
            indexes = warm_up_like(path, progress)
        else:
            indexes = warm_up(
                kinds or ["auto", *KINDS],
                metrics or list(dict.fromkeys(METRIC_NAMES.values())),
                dtypes or ["float32"],
                progress,
            )
    print_facts({"indexes": indexes, "seconds": round(perf_counter() - start, 1)}, as_json)


@click.command(cls=Command)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands and options.

    \b
    bash, zsh:  eval "$(vstore completion bash)"
    fish:       vstore completion fish | source
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(ctx.find_root().command, {}, "vstore", "_VSTORE_COMPLETE").source())
