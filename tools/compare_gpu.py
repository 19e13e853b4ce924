"""Times searches on a GPU against PyTorch's exact search. Needs the `gpu` extra, and torch."""

import math
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial

import click
import numpy as np

import vstore
from bench.contender import timed
from bench.synthetic import unit_clusters
from bench.tables import markdown_table

K = 10
BATCHES = (1, 32, 256, 1024)
_WARM_UPS, _TIMINGS = 3, 15

# Takes queries from the host, and returns once their ids are back there.
Search = Callable[[np.ndarray], np.ndarray]


def torch_search(rows: np.ndarray, device: str) -> Search:
    """One float32 product over resident rows, and `topk`."""
    import torch

    matrix = torch.from_numpy(rows).to(device)
    squares = matrix.square().sum(dim=1)

    def search(queries: np.ndarray) -> np.ndarray:
        scores = torch.addmm(squares, torch.from_numpy(queries).to(device), matrix.T, alpha=-2)
        return scores.topk(K, largest=False).indices.cpu().numpy()

    return search


def seconds(search: Search, queries: np.ndarray) -> float:
    times = [timed(search, queries)[1] for _ in range(_WARM_UPS + _TIMINGS)]
    return statistics.median(times[_WARM_UPS:])


def compare(store: vstore.Store, kinds: list[str], peer: Search, queries: np.ndarray) -> str:
    def search(using: str, some: np.ndarray) -> np.ndarray:
        return store.search_many(some, K, using=using).ids

    truth, lines = peer(queries), []
    peer_seconds = [seconds(peer, queries[:size]) for size in BATCHES]
    for kind in ["exact", *kinds]:
        using, start = "default" if kind == "exact" else kind, time.perf_counter()
        if kind != "exact":
            store.build(kind, name=kind, recall=0.95, upkeep="manual")
        built = time.perf_counter()
        hits = store.search_many(queries, K, using=using)
        first, build = time.perf_counter() - built, built - start
        recall = (hits.ids[:, :, None] == truth[:, None]).any(axis=2).mean()
        for size, theirs in zip(BATCHES, peer_seconds, strict=True):
            ours = seconds(partial(search, using), queries[:size])
            saved = (theirs - ours) / size
            even = f"{math.ceil(build / saved):,}" if saved > 0 else "never"
            times = f"{1e3 * ours:.3f}", f"{1e3 * theirs:.3f}", f"{theirs / ours:.2f}x"
            costs = f"{build:.1f}", f"{first:.1f}", "-" if kind == "exact" else even
            lines.append([hits[0].plan, f"{size:,}", f"{recall:.4f}", *times, *costs])
    headings = ["plan", "batch", "recall", "ms", "PyTorch ms", "ratio", "build s"]
    return markdown_table([*headings, "first search s", "break-even queries"], lines)


@click.command(help=__doc__)
@click.option("--rows", default=1_000_000, show_default=True)
@click.option("--dim", "dims", multiple=True, default=[128, 768], show_default=True)
@click.option("--index", "kinds", multiple=True, default=["ivf_flat", "ivf_pq", "cagra"])
@click.option("--device", default="cuda", show_default=True)
def main(rows: int, dims: list[int], kinds: list[str], device: str) -> None:
    for dim in dims:
        points = np.concatenate(list(unit_clusters(rows + max(BATCHES), dim)))
        with (
            tempfile.TemporaryDirectory() as folder,
            vstore.open(folder, dim=dim, device=device) as store,
        ):
            store.add(np.arange(rows), points[:rows])
            table = compare(store, kinds, torch_search(points[:rows], device), points[rows:])
        click.echo(f"{rows:,} rows of {dim} dimensions, k = {K}\n\n{table}\n")


if __name__ == "__main__":
    main()
