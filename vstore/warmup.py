"""Compiles kernels ahead of their first use, by using them on a small temporary store."""

import itertools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Final

import numpy as np

from vstore.kernels.workers import Progress
from vstore.store import Store
from vstore.store import open as open_store

# Enough that builds take the paths of large stores.
_ROWS: Final = 10_000
_QUERIES: Final = 64
_LATENT_DIM: Final = 8
# Long vectors are projected before they are coded, which takes other kernels.
_DIMS: Final = (32, 384)


def warm_up(
    kinds: Sequence[str],
    metrics: Sequence[str],
    dtypes: Sequence[str],
    progress: Progress | None,
    dims: Sequence[int] = _DIMS,
) -> int:
    """Returns the number of indexes that it built."""
    from vstore.formats.number_lists import read_lists  # Loads LLVM, which few commands need.

    read_lists(["[0]"])
    layouts = list(itertools.product(dims, metrics, dtypes))
    done, total = 0, len(layouts) * len(kinds)
    for dim, metric, dtype in layouts:
        rng = np.random.default_rng(0)
        rows = rng.standard_normal((_ROWS, _LATENT_DIM)) @ rng.standard_normal((_LATENT_DIM, dim))
        with (
            tempfile.TemporaryDirectory(prefix="vstore-warmup-") as scratch,
            open_store(Path(scratch, "store"), dim=dim, metric=metric, dtype=dtype) as store,
        ):
            metadata = [{"part": row % 100, "text": f"row {row}"} for row in range(_ROWS)]
            store.add(range(_ROWS), rows, metadata)
            for kind in kinds:
                if progress:
                    progress("compiling", done, total)
                store.build(kind)
                # A row that the index lacks, and a dead one.
                store.upsert(0, rows[0])
                _search_every_way(store, "default")
                store.similar(1, group_by="part", diversity=0.5)
                store.search_hybrid(rows[0], "row 1")
                store.search_text("row 1", where={"part": 1})
                done += 1
    return total


def warm_up_like(path: str | os.PathLike[str], progress: Progress | None) -> int:
    """Searches the store itself, and builds its kinds of index on other rows."""
    with open_store(path, readonly=True) as store:
        indexes = store.info().indexes
        for name in indexes:
            _search_every_way(store, name, filters=False)
        kinds = list(dict.fromkeys(index.kind for index in indexes.values())) or ["flat"]
        return warm_up(kinds, [store.metric], [store.dtype], progress, [store.dim])


def _search_every_way(store: Store, using: str, filters: bool = True) -> None:
    queries = np.random.default_rng(1).standard_normal((_QUERIES, store.dim), np.float32)
    list(store.search(queries[0], max_distance=0, using=using))
    for where in (None, {"part": {"$gte": 10}}, {"part": 1}) if filters else (None,):
        for exact in (False, True):
            store.search(queries[0], where=where, exact=exact, using=using)
            store.search_many(queries, where=where, exact=exact, using=using)
