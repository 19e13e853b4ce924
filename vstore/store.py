"""Opening a store, and the handle that gathers all its calls."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from types import TracebackType
from typing import Any, Self

from numpy.typing import ArrayLike, DTypeLike

from vstore.advice.results import Advice
from vstore.api import advising, options
from vstore.api.attrs import Attrs
from vstore.api.devices import residence_on
from vstore.api.folders import SHARDS_FILE, check_folder, check_threads, verify
from vstore.api.indexing import Indexer
from vstore.api.reading import View, Where
from vstore.api.writing import Transaction, Writer
from vstore.engine import integrity
from vstore.engine.engine import Engine, Pinned
from vstore.errors import InvalidInputError, StoreNotFoundError
from vstore.exporting import export_view
from vstore.metadata import decode_metadata
from vstore.progress import ProgressOption
from vstore.records import Repair, StoreInfo, Verification
from vstore.storage.creation import create_store
from vstore.storage.files import file_sizes
from vstore.storage.folder import is_store
from vstore.storage.manifest import Manifest
from vstore.tuning import building, repairing
from vstore.tuning.upkeep import Upkeep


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
    waits for its turn. With `device` "cuda" or "cuda:N", searches run on that GPU.
    """
    folder = check_folder(path)
    asked = options.check_layout(dim, metric, dtype)
    threads = check_threads(threads)
    timeout = options.check_timeout(timeout)
    residence = residence_on(device)
    if not is_store(folder):
        if dim is None or readonly:
            hint = _creation_hint(folder, dim, readonly)
            raise StoreNotFoundError(f"there is no store at {folder}{hint}")
        layout: dict[str, Any] = {"metric": "euclidean", "dtype": "float32", **asked}
        create_store(folder, Manifest(**layout), timeout)
    store = Store(
        Engine(folder, bool(readonly), timeout, threads, residence=residence), threads, device
    )
    for name, value in asked.items():
        if (actual := getattr(store, name)) != value:
            store.close()
            raise InvalidInputError(f"the store at {folder} has {name} {actual!r}; got {value!r}")
    return store


def _creation_hint(folder: str, dim: int | None, readonly: bool) -> str:
    if os.path.exists(os.path.join(folder, SHARDS_FILE)):
        return "; it holds shards, which vstore.integrations.ray.open opens"
    if not readonly:
        return "; pass dim to create one"
    return "" if dim is None else "; readonly=True creates none"


class FixedView(View):
    """One state of a store, from `Store.snapshot`."""

    def export(
        self, file: str | os.PathLike[str], where: Where = None, *, progress: ProgressOption = None
    ) -> int:
        """`Store.export`, of this state."""
        attrs = decode_metadata(self._current().manifest.attrs)
        return export_view(self, attrs, file, where, progress)


class Store(View, Writer, Indexer):
    """A handle on a store, from `vstore.open`. Threads may share it, and a forked child too."""

    def __init__(self, engine: Engine, threads: int, device: str) -> None:
        super().__init__(engine.current, engine.layout, threads)
        self.path = engine.folder
        self.readonly = engine.readonly
        self.device = device
        self._engine = engine
        self._upkeep = Upkeep(engine, threads)
        self._writing = self._upkeep.writing

    @property
    def attrs(self) -> Attrs:
        """A small saved mapping for the application, such as the embedding model's name."""
        return Attrs(self._engine)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Writes that all commit when the block ends, or none if it raises. Other writers wait."""
        with self._writing() as draft:
            yield Transaction(draft)

    @contextmanager
    def snapshot(self) -> Iterator[FixedView]:
        """The read and search calls on one fixed state. Writers do not wait."""
        with closing(Pinned(self._engine)) as pinned:
            yield FixedView(pinned.current, self._engine.layout, self._threads)

    def verify(self, *, progress: ProgressOption = None) -> Verification:
        """Reads every stored byte against its checksum, and changes nothing."""
        self._engine.require_open()
        return verify(self.path, progress=progress, timeout=self._engine.timeout)

    def repair(self, *, progress: ProgressOption = None) -> Repair:
        """Builds damaged indexes again, and sets damaged rows aside and names them."""
        self._engine.require_free()
        with self._upkeep.held():
            repaired = repairing.repair(self.path, self._engine.timeout, self._workers(progress))
            self._engine.reopen()
        return repaired

    def backup(self, path: str | os.PathLike[str], *, progress: ProgressOption = None) -> None:
        """Copies one state, indexes included, into a new store. Searches and writes go on."""
        self._engine.require_open()
        target, workers = check_folder(path), self._workers(progress)
        integrity.back_up(self.path, target, self._engine.timeout, workers)

    def advise(
        self,
        queries: ArrayLike | None = None,
        k: int = 10,
        *,
        recall: float | None = None,
        batch: int = 1,
        expected_queries: int | None = None,
        rate: float | None = None,
        max_bytes: int | None = None,
        kinds: Iterable[str] | None = None,
        thorough: bool = False,
        sample: int | None = None,
        progress: ProgressOption = None,
    ) -> Advice:
        """Measures each kind's build, speed and break-even query count, and recommends one.

        The recommendation is for `recall` (0.95 unless given) in calls of `batch` queries. `rate`
        is in queries a second. Builds run on a temporary copy of `sample` rows at most: 100,000,
        or all of them if `thorough`. The store stays as it is. It measures this handle's device.
        """
        from vstore.advice import study  # Slow to import, and no other call needs it.

        snapshot, workers = self._current(), self._workers(progress)
        workload = advising.check_workload(recall, batch, expected_queries, rate, max_bytes)
        checked = self._check_sample(queries)
        question = advising.check_question(
            workload, kinds, k, checked, thorough, sample, self.device
        )
        if not snapshot.live:
            raise InvalidInputError("advise measures the stored rows; the store is empty")
        layout = options.check_layout(self.dim, self.metric, self.dtype)
        create = partial(open, threads=self._threads, **layout)
        return study.advise(snapshot, self.path, question, create, workers)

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
            dead_rows=snapshot.rows - snapshot.live,
            upkeep_failure=self._upkeep.failure,
        )

    def export(
        self, file: str | os.PathLike[str], where: Where = None, *, progress: ProgressOption = None
    ) -> int:
        """Writes the matching rows in the format that the suffix names. Returns their number."""
        with self.snapshot() as view:
            return view.export(file, where, progress=progress)

    def close(self) -> None:
        """Ends this handle, after the upkeep that its writes call for. Its hits stay valid."""
        self._close(wait=True)

    def __enter__(self) -> Self:
        self._engine.require_open()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._close(wait=not isinstance(error, KeyboardInterrupt))

    def __repr__(self) -> str:
        state = "closed" if self._engine.closed else f"rows={len(self)}"
        return f"<vstore.Store {self.path!r} dim={self.dim} metric={self.metric} {state}>"

    def _repr_html_(self) -> str | None:
        return None if self._engine.closed else self.info()._repr_html_()

    def _close(self, wait: bool) -> None:
        with closing(self._engine):
            self._upkeep.finish(wait)
