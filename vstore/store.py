"""Opening a store, and the calls that only the store itself has."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from types import TracebackType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from vstore.api import options
from vstore.api.attrs import Attrs
from vstore.api.reading import View, Where, check_route
from vstore.api.writing import Transaction, Writer
from vstore.engine.engine import Engine, Pinned
from vstore.engine.planner import DEFAULT_INDEX
from vstore.errors import InvalidInputError, StoreNotFoundError
from vstore.exporting import export_view
from vstore.kernels.workers import Workers, available_cores
from vstore.matrices import as_matrix, checked_blocks
from vstore.metadata import decode_metadata
from vstore.metrics import MAX_DIM
from vstore.progress import ProgressOption, check_progress
from vstore.records import Evaluation, IndexInfo, StoreInfo
from vstore.storage.files import file_sizes
from vstore.storage.folder import create_store, is_store
from vstore.storage.manifest import Manifest
from vstore.tuning import building, evaluation
from vstore.vectors import Array


def open(
    path: str | os.PathLike[str],
    *,
    dim: int | None = None,
    metric: str | None = None,
    dtype: DTypeLike | None = None,
    readonly: bool = False,
    threads: int | None = None,
    timeout: float = 60.0,
    device: str = "cpu",
) -> "Store":
    """Opens the store in the folder `path`, or creates it there if `dim` is given.

    `metric` is "euclidean" (the default), "cosine" or "dot"; `dtype` is "float32" (the default)
    or "float16". `threads` caps every build and batch. `timeout` is how many seconds a write
    waits for its turn.
    """
    if not isinstance(path, str | bytes | os.PathLike) or "\0" in os.fsdecode(path) or not path:
        raise InvalidInputError(f"path must name a folder; got {path!r}")
    if device != "cpu":
        raise InvalidInputError(f"device must be 'cpu', the only one supported; got {device!r}")
    folder = os.path.realpath(os.fsdecode(path))
    asked = _check_layout(dim, metric, dtype)
    threads = available_cores() if threads is None else options.check_count(threads, "threads")
    timeout = options.check_timeout(timeout)
    if not is_store(folder):
        if dim is None or readonly:
            hint = "readonly=True creates none" if readonly else "pass dim to create one"
            raise StoreNotFoundError(f"there is no store at {folder}; {hint}")
        layout: dict[str, Any] = {"metric": "euclidean", "dtype": "float32", **asked}
        create_store(folder, Manifest(**layout), timeout)
    store = Store(Engine(folder, bool(readonly), timeout, threads), threads)
    for name, value in asked.items():
        if (actual := getattr(store, name)) != value:
            store.close()
            raise InvalidInputError(f"the store at {folder} has {name} {actual!r}; got {value!r}")
    return store


def _check_layout(dim: int | None, metric: object, dtype: object) -> dict[str, Any]:
    asked: dict[str, Any] = {}
    if dim is not None:
        asked["dim"] = options.check_count(dim, "dim")
        if dim > MAX_DIM:
            raise InvalidInputError(f"dim must be from 1 to {MAX_DIM}; got {dim}")
    if metric is not None:
        asked["metric"] = options.check_metric(metric)
    if dtype is not None:
        asked["dtype"] = options.check_dtype(dtype)
    return asked


class FixedView(View):
    """One state of a store, from `Store.snapshot`."""

    def export(
        self, file: str | os.PathLike[str], where: Where = None, *, progress: ProgressOption = None
    ) -> int:
        """`Store.export`, of this state."""
        attrs = decode_metadata(self._current().manifest.attrs)
        return export_view(self, attrs, file, where, progress)


class Store(View, Writer):
    """A handle on a store, from `vstore.open`. Threads may share it, and a forked child too."""

    def __init__(self, engine: Engine, threads: int) -> None:
        super().__init__(engine.current, threads)
        self.path = engine.folder
        self.readonly = engine.readonly
        self._engine = engine
        self._writing = engine.writing

    @property
    def attrs(self) -> Attrs:
        """A small saved mapping for the application, such as the embedding model's name."""
        return Attrs(self._engine)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Writes that all commit when the block ends, or none if it raises. Other writers wait."""
        with self._engine.writing() as draft:
            yield Transaction(draft)

    @contextmanager
    def snapshot(self) -> Iterator[FixedView]:
        """The read and search calls on one fixed state. Writers do not wait."""
        with closing(Pinned(self._engine)) as pinned:
            yield FixedView(pinned.current, self._threads)

    def build(
        self,
        index: str = "auto",
        *,
        name: str = DEFAULT_INDEX,
        recall: float | None = None,
        queries: ArrayLike | None = None,
        progress: ProgressOption = None,
        **parameters: int | None,
    ) -> IndexInfo:
        """Builds an index and replaces the one of that name, while searches and writes go on.

        Its default effort is measured to reach `recall` (0.95 unless given), on `queries` if
        there are any. Passing `probes` or `ef_search` fixes the effort instead. `progress` is
        called with (phase, done, total).
        """
        self._engine.require_writable()
        request = building.check_request(
            index, self.dim, parameters, options.check_recall(recall), self._check_sample(queries)
        )
        name = options.check_index_name(name)
        return building.build(self._engine, name, request, self._workers(progress))

    def rebuild(self, name: str = DEFAULT_INDEX, *, progress: ProgressOption = None) -> IndexInfo:
        """Builds an index again on today's rows, with the settings that `build` was given."""
        name = options.check_index_name(name)
        return building.build(self._engine, name, None, self._workers(progress))

    def drop_index(self, name: str = DEFAULT_INDEX) -> None:
        """Removes an index and its file. The rows stay."""
        building.drop(self._engine, options.check_index_name(name))

    def evaluate(
        self,
        queries: ArrayLike | None = None,
        k: int = 10,
        *,
        where: Where = None,
        recall: float | None = None,
        effort: int | None = None,
        using: str = DEFAULT_INDEX,
    ) -> Evaluation:
        """Measures `search` against exact search, on `queries` or else on some stored rows."""
        snapshot = self._current()
        sample, k = self._check_sample(queries), options.check_count(k, "k")
        route = check_route(snapshot, using, k, None, recall, effort)
        compiled = options.check_filter(where)
        return evaluation.evaluate(snapshot, route, compiled, sample, k, Workers(self._threads))

    def info(self) -> StoreInfo:
        """The store's size and layout, and its indexes by name."""
        snapshot = self._current()
        return StoreInfo(
            rows=snapshot.live,
            dim=self.dim,
            metric=self.metric,
            dtype=self.dtype,
            disk_bytes=sum(file_sizes(self.path).values()),
            indexes={name: building.describe(snapshot, name) for name in snapshot.indexes},
        )

    def export(
        self, file: str | os.PathLike[str], where: Where = None, *, progress: ProgressOption = None
    ) -> int:
        """Writes the matching rows in the format that the suffix names. Returns their number."""
        with self.snapshot() as view:
            return view.export(file, where, progress=progress)

    def close(self) -> None:
        """Ends this handle. Hits and records that it returned stay valid."""
        self._engine.close()

    def __enter__(self) -> Self:
        self._engine.require_open()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "closed" if self._engine.closed else f"rows={len(self)}"
        return f"<vstore.Store {self.path!r} dim={self.dim} metric={self.metric} {state}>"

    def _repr_html_(self) -> str | None:
        return None if self._engine.closed else self.info()._repr_html_()

    def _workers(self, progress: object) -> Workers:
        return Workers(self._threads, check_progress(progress))

    def _check_sample(self, queries: ArrayLike | None) -> Array | None:
        if queries is None:
            return None
        matrix = as_matrix(queries, self.dim, "queries")
        if not len(matrix):
            raise InvalidInputError("queries must hold at least one vector; got none")
        return np.concatenate(list(checked_blocks(matrix, "float32", self.metric, "queries")))
