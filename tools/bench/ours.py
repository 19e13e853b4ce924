"""vstore as a contender: through the public API, on a store reopened from disk."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import click
import numpy as np

import vstore
from bench.contender import OURS, Contender, Search, Setting, timed
from bench.corpus import Corpus
from vstore.indexes.registry import KINDS

_REHEARSAL_ROWS = 5_000
_FIXED_EFFORT = {"probes": 8, "ef_search": 40}


def load_store(path: Path, base: np.ndarray) -> None:
    with vstore.open(path, dim=base.shape[1]) as store:
        store.add(np.arange(len(base)), base)


def build_index(path: Path, kind: str, parameters: Mapping[str, int]) -> float:
    """Seconds to build and save an index named for its kind. A fixed effort skips calibration."""
    knob = KINDS[kind].effort
    fixed = {knob: _FIXED_EFFORT[knob]} if knob else {}
    with vstore.open(path) as store:
        return timed(store.build, kind, name=kind, **{**fixed, **parameters})[1]


def rehearse(path: Path, corpus: Corpus, kind: str, parameters: Mapping[str, int]) -> None:
    """Makes and searches a small store, which compiles the kernels of an index kind."""
    load_store(path, corpus.base[:_REHEARSAL_ROWS])
    build_index(path, kind, parameters)
    with vstore.open(path) as store:
        store.search(corpus.queries[0], using=kind)
        store.search_many(corpus.queries[:100], using=kind)


@contextmanager
def our_contender(
    path: Path, corpus: Corpus, kind: str, parameters: Mapping[str, int]
) -> Iterator[Contender]:
    with tempfile.TemporaryDirectory() as scratch:
        _, compile_seconds = timed(rehearse, Path(scratch), corpus, kind, parameters)
    click.echo(f"{OURS} {kind}: compiled and rehearsed in {compile_seconds:.1f} s", err=True)
    build_seconds = build_index(path, kind, parameters)

    with vstore.open(path) as store:

        def tune(setting: Setting, threads: int) -> Search:
            k, effort = setting.k, setting.effort if KINDS[kind].effort else None
            return Search(
                lambda query: store.search(query, k, effort=effort, using=kind).ids,
                lambda queries: (
                    store.search_many(queries, k, effort=effort, threads=threads, using=kind).ids
                ),
            )

        index = store.info().indexes[kind]
        click.echo(f"{OURS} {kind}: {dict(index.parameters)}", err=True)
        # A peer's file holds its vectors, so ours are counted too.
        yield Contender(OURS, build_seconds, index.disk_bytes + index.full_vectors_bytes, tune)
