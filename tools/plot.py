"""Plots recall against queries/s from the JSON files of tools/compare.py."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.contender import OURS
from bench.contests import MODES


def _frontier(points: Sequence[Mapping[str, Any]], mode: str) -> list[tuple[float, float]]:
    """The (recall, queries/s) of the points that no other beats on both."""
    kept: list[tuple[float, float]] = []
    for recall, qps in sorted(((p["recall"], p["qps"][mode]) for p in points), reverse=True):
        if not kept or qps > kept[-1][1]:
            kept.append((recall, qps))
    return kept


def _draw(axes: Axes, results: Sequence[Mapping[str, Any]], mode: str, colours: list[str]) -> None:
    """A contest has one colour: ours is the solid line, and its peers are broken ones."""
    for result in results:
        peer_styles = iter(["--", ":", "-."])
        for entry in result["contenders"]:
            ours = entry["name"] == OURS
            frontier = _frontier(entry["points"], mode)
            axes.plot(
                [recall for recall, _ in frontier],
                [qps for _, qps in frontier],
                color=f"C{colours.index(result['index'])}",
                linestyle="-" if ours else next(peer_styles),
                linewidth=2 if ours else 1.2,
                marker=".",
                label=f"{OURS} {result['index']}" if ours else entry["name"],
            )
    axes.set_yscale("log")
    axes.grid(which="both", alpha=0.25)


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("-o", "--output", required=True, type=click.Path(path_type=Path), help="SVG or PNG.")
@click.option("--index", "kinds", multiple=True, help="Only this contest. Default: all but flat.")
@click.option("-k", default=10, show_default=True)
def plot(files: Sequence[Path], output: Path, kinds: Sequence[str], k: int) -> None:
    """Draw a column for each corpus, with single calls above and batches below."""
    by_corpus: dict[str, list[Mapping[str, Any]]] = {}
    for run in (json.loads(file.read_text()) for file in files):
        for result in run["results"]:
            wanted = result["index"] in kinds if kinds else result["index"] != "flat"
            if wanted and result["k"] == k:
                by_corpus.setdefault(run["corpus"], []).append(result)
    if not by_corpus:
        raise click.ClickException(f"the files hold no such contest at k = {k}")

    colours = sorted({result["index"] for results in by_corpus.values() for result in results})
    figure = Figure(figsize=(4.5 * len(by_corpus) + 2, 7), layout="constrained")
    grid = figure.subplots(len(MODES), len(by_corpus), squeeze=False)
    legend = {}
    for row, mode in zip(grid, MODES, strict=True):
        for axes, (corpus, results) in zip(row, by_corpus.items(), strict=True):
            _draw(axes, results, mode, colours)
            axes.set(title=f"{corpus}, {mode}", xlabel=f"recall@{k}", ylabel="queries/s")
            legend |= {line.get_label(): line for line in axes.get_lines()}
    figure.legend(handles=list(legend.values()), loc="outside right upper")
    with rc_context({"svg.fonttype": "none"}):  # text as text keeps the file small
        figure.savefig(output)


if __name__ == "__main__":
    plot()
