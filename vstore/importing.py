"""Adds the vectors of a file to a store."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

from numpy.typing import DTypeLike

from vstore.api.ids import check_id
from vstore.api.matrices import checked_blocks
from vstore.api.options import check_dtype, check_metric
from vstore.errors import InvalidInputError, StoreNotFoundError
from vstore.formats import read_vectors
from vstore.kernels.workers import Progress, Workers
from vstore.metrics import Metric
from vstore.store import Store
from vstore.store import open as open_store
from vstore.vectors import Array


def import_file(
    path: str | os.PathLike[str],
    file: str | os.PathLike[str],
    *,
    metric: str | None = None,
    dtype: DTypeLike | None = None,
    first_id: int | None = None,
    progress: Progress | None = None,
) -> range:
    """Adds every row of a .fvecs, .bvecs, .ivecs or .npy file, or none, and returns their ids.

    The store is created if need be. Ids are consecutive ints from `first_id`, which by default
    lies after every id in the store. No stored row is ever replaced.
    """
    vectors = read_vectors(file)
    workers = Workers(progress=progress)
    if first_id is not None:
        _check_first_id(first_id, len(vectors))
    try:
        store = open_store(path, metric=metric, dtype=dtype)
    except StoreNotFoundError:
        # Checked first, because a store once created cannot be removed: others may write to it.
        layout = check_metric(metric or "euclidean"), check_dtype(dtype or "float32")
        with _naming(file):
            _check_values(vectors, *layout, workers)
        store = open_store(path, dim=vectors.shape[1], metric=metric, dtype=dtype)

    with store, _naming(file):
        start = _next_id(store) if first_id is None else int(first_id)
        ids = range(start, start + len(vectors))
        workers.report("writing", 0, len(ids))
        store.add(ids, vectors)
    return ids


def _check_first_id(first_id: object, rows: int) -> None:
    if not isinstance(first_id, Integral):
        raise InvalidInputError(f"first_id must be an int; got {first_id!r}")
    check_id(first_id)
    check_id(int(first_id) + max(rows - 1, 0))


def _check_values(vectors: Array, metric: Metric, dtype: str, workers: Workers) -> None:
    done = 0
    for block in checked_blocks(vectors, dtype, metric, "vectors"):
        done += len(block)
        workers.report("checking", done, len(vectors))


def _next_id(store: Store) -> int:
    """The row count, unless deletions or chosen ids have left a higher id in use."""
    with store.snapshot() as view:
        higher = view.scan({"$id": {"$gte": len(view)}})
        return max((int(record.id) + 1 for record in higher), default=len(view))


@contextmanager
def _naming(file: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except InvalidInputError as error:
        raise type(error)(f"{os.fspath(file)}: {error}") from None
