"""Races vstore's indexes against their peers on one corpus. Needs the `bench` extra."""

import os

# These hold BLAS to an old kernel, which would slow the peers. It reads them when first loaded.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import json
import platform
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from time import strftime
from typing import Any

import click

from bench.contests import CONTESTS, run_contest
from bench.corpus import Corpus, load_corpus
from bench.ours import load_store, our_contender
from bench.peers import PEERS, peer_contender
from bench.tables import contest_table
from vstore.indexes.registry import KINDS
from vstore.kernels.workers import available_cores

_PACKAGES = ("vstore-db", "numba", "faiss-cpu", "hnswlib", "rabitqlib")
_PATH = click.Path(path_type=Path)


def _parse_overrides(
    _ctx: click.Context, _option: click.Parameter, texts: Sequence[str]
) -> dict[str, dict[str, int]]:
    overrides: dict[str, dict[str, int]] = {}
    for text in texts:
        key, _, value = text.partition("=")
        kind, _, name = key.partition(".")
        if kind not in KINDS or name not in KINDS[kind].parameters or not value.isdecimal():
            raise click.BadParameter(f"expected the like of ivf_pq.rerank=80; got {text!r}")
        overrides.setdefault(kind, {})[name] = int(value)
    return overrides


@click.command()
@click.argument("corpus_name", metavar="CORPUS")
@click.argument("kinds", nargs=-1, type=click.Choice(list(CONTESTS)))
@click.option("--json", "json_file", type=_PATH, help="Write every timed point to this file.")
@click.option("--queries", default=1000, type=click.IntRange(min=2), show_default=True)
@click.option("--repeats", default=3, type=click.IntRange(min=1), show_default=True)
@click.option("--only", type=click.Choice(["ours", "peers"]), help="Run one side.")
@click.option("--skip", multiple=True, type=click.Choice(list(PEERS)), help="Leave a peer out.")
@click.option("--reuse-peers", type=_PATH, help="Save built peers here, and load them next time.")
@click.option("--keep-store", type=_PATH, help="Create our store here, and leave it.")
@click.option(
    "--set",
    "overrides",
    multiple=True,
    callback=_parse_overrides,
    metavar="KIND.PARAMETER=N",
    help="Override one of our build parameters.",
)
def compare(corpus_name: str, kinds: Sequence[str], json_file: Path | None, **options: Any) -> None:
    """Print queries/s at equal recall, for the index kinds named or for all.

    CORPUS is a folder, or the name of one that tools/make_corpus.py made. Builds use every core
    and searches one. Run nothing else meanwhile.
    """
    if options["keep_store"] and options["keep_store"].exists():
        raise click.UsageError(f"--keep-store needs a new path; {options['keep_store']} exists")
    if options["only"] != "peers" and (missing := set(kinds) - set(KINDS)):
        raise click.UsageError(f"vstore has no {', '.join(missing)} index; use --only peers")
    corpus = load_corpus(corpus_name, options["queries"])
    rows, dim = corpus.base.shape
    click.echo(f"{corpus.name}, {rows:,} x {dim}: queries/s on one thread at each recall\n")
    if options["reuse_peers"]:
        click.echo("For tuning only: peers and their build times may come from an earlier run.\n")

    results: list[dict[str, Any]] = []
    run = {
        "corpus": corpus.name,
        "rows": rows,
        "dim": dim,
        "queries": len(corpus.queries),
        "machine": f"{platform.machine()}, {available_cores()} cores",
        "versions": {package: version(package) for package in _PACKAGES},
        "peers_reused": bool(options["reuse_peers"]),
        "overrides": options["overrides"],
        "results": results,
    }
    with tempfile.TemporaryDirectory(prefix="vstore-compare-") as scratch:
        store_path = options["keep_store"] or Path(scratch)
        if options["only"] != "peers":
            load_store(store_path, corpus.base)
        for kind in kinds or [kind for kind in CONTESTS if kind in KINDS]:
            for result in _contest(kind, corpus, store_path, options):
                results.append(result)
                click.echo(contest_table(result) + "\n")
            if json_file:
                json_file.parent.mkdir(parents=True, exist_ok=True)
                json_file.write_text(json.dumps(run, indent=1) + "\n")


def _contest(
    kind: str, corpus: Corpus, store_path: Path, options: dict[str, Any]
) -> Iterator[dict[str, Any]]:
    contest = CONTESTS[kind]
    with ExitStack() as stack:
        contenders = []
        if options["only"] != "peers":
            _log(f"building {kind}")
            ours = our_contender(store_path, corpus, kind, options["overrides"].get(kind, {}))
            contenders.append(stack.enter_context(ours))
        for name in contest.peers:
            if options["only"] != "ours" and name not in options["skip"]:
                _log(f"preparing {name}")
                peer = peer_contender(name, corpus, options["reuse_peers"], contest.thorough)
                contenders.append(peer)
        if contenders:
            # Otherwise the kernel would still be writing saved peers out during the timings.
            os.sync()
            _log(f"timing {kind}")
            yield from run_contest(kind, contenders, corpus, options["repeats"])


def _log(message: str) -> None:
    click.echo(f"{strftime('%H:%M:%S')} {message}", err=True)


if __name__ == "__main__":
    compare()
