"""Measures what Ray adds to a batch search on two shards. Run it cut off from the network:

python tools/isolated.py python tools/sharding.py CORPUS...
"""

import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import click
import numpy as np
import ray
from ray.cluster_utils import Cluster

import vstore
from bench.contender import timed
from bench.corpus import Corpus, load_corpus
from bench.tables import markdown_table
from isolated import is_isolated
from vstore.integrations import ray as sharded

_SHARDS = 2
_BATCH = 1024
_K = 10
_RECALL = 0.95
_LOADED_ROWS = 100_000
_OBJECT_STORE_BYTES = 1 << 30
_FEWEST_ROUNDS = 5
_SECONDS = 3.0
_HEADINGS = (
    *("corpus", "search", "hits", "on Ray ms", "shards alone ms", "Ray's share"),
    *("one store ms", "single query on Ray ms"),
)


def _median_seconds(calls: Sequence[Callable[[], object]]) -> list[float]:
    """The calls alternate, after one round to warm up."""
    rounds: list[list[float]] = []
    while len(rounds) <= _FEWEST_ROUNDS or sum(map(sum, rounds[1:])) < _SECONDS:
        rounds.append([timed(call)[1] for call in calls])
    return [statistics.median(column) for column in zip(*rounds[1:], strict=True)]


def _timings(store: sharded.ShardedStore, whole: vstore.Store, queries: np.ndarray) -> list[str]:
    """Ray's share is all that is not the shards' own search, so it includes the merge."""
    with ExitStack() as stack:
        folders = [Path(store.path, f"shard-{number}") for number in range(_SHARDS)]
        shards = [stack.enter_context(vstore.open(f, readonly=True, threads=1)) for f in folders]
        threads = stack.enter_context(ThreadPoolExecutor(_SHARDS))
        on_ray, alone, one_store = _median_seconds(
            [
                lambda: store.search_many(queries, _K).ids,
                lambda: list(threads.map(lambda shard: shard.search_many(queries, _K).ids, shards)),
                lambda: whole.search_many(queries, _K).ids,
            ]
        )
    single = statistics.median(timed(store.search, query, _K)[1] for query in queries[:50])
    on_ray_ms, alone_ms, *rest = (f"{1000 * s:,.1f}" for s in (on_ray, alone, one_store, single))
    return [on_ray_ms, alone_ms, f"{1 - alone / on_ray:.0%}", *rest]


def _measure(corpus: Corpus, scratch: Path) -> Iterator[list[str]]:
    base, dim = corpus.base, corpus.base.shape[1]
    queries = np.resize(corpus.queries, (_BATCH, dim))
    with (
        sharded.open(scratch / "sharded", shards=_SHARDS, dim=dim) as store,
        vstore.open(scratch / "whole", dim=dim, threads=_SHARDS) as whole,
    ):
        for start in range(0, len(base), _LOADED_ROWS):
            block = base[start : start + _LOADED_ROWS]
            for each in (store, whole):
                each.add(range(start, start + len(block)), block)

        found, exact = store.search_many(queries, _K), whole.search_many(queries, _K)
        same = ((found.ids == exact.ids) & (found.distances == exact.distances)).all(axis=1)
        hits = f"{same.sum():,} of {_BATCH:,} the same"
        yield [corpus.name, "exact", hits, *_timings(store, whole, queries)]

        kind = store.build(recall=_RECALL).kind
        whole.build(recall=_RECALL)
        hits = f"recall {corpus.recall(store.search_many(corpus.queries, _K).ids, _K):.3f}"
        yield [corpus.name, f"{kind} at {_RECALL}", hits, *_timings(store, whole, queries)]


@click.command()
@click.argument("corpus_names", metavar="CORPUS...", nargs=-1, required=True)
@click.option("--nodes", type=click.IntRange(1, _SHARDS), default=_SHARDS, show_default=True)
def sharding(corpus_names: tuple[str, ...], nodes: int) -> None:
    """Time batches of 1,024 queries on Ray, on the same shards without it, and on one store."""
    if not is_isolated():
        raise click.UsageError("run this through tools/isolated.py")
    cluster, rows = Cluster(), []
    size = {"num_cpus": _SHARDS // nodes, "object_store_memory": _OBJECT_STORE_BYTES}
    for _ in range(nodes):
        cluster.add_node(include_dashboard=False, **size)
    ray.init(address=cluster.address, logging_level="ERROR")
    for name in corpus_names:
        with tempfile.TemporaryDirectory() as scratch:
            rows += _measure(load_corpus(name, _BATCH), Path(scratch))
    ray.shutdown()
    cluster.shutdown()
    click.echo(markdown_table(_HEADINGS, rows))


if __name__ == "__main__":
    sharding()
