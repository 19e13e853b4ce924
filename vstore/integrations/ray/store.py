"""Opening a sharded store, and the calls that look after it."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from types import TracebackType
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from vstore.api import options
from vstore.api.options import check_layout
from vstore.engine.planner import DEFAULT_INDEX
from vstore.errors import InvalidInputError, StoreNotFoundError
from vstore.indexes.registry import is_external
from vstore.integrations.ray.actors import Actors
from vstore.integrations.ray.errors import NotShardableError, ShardUnavailableError
from vstore.integrations.ray.layout import Layout
from vstore.integrations.ray.merging import merged_index
from vstore.integrations.ray.reading import ShardedReader
from vstore.integrations.ray.sites import Sightings, Site, check_shards
from vstore.integrations.ray.writing import ShardedAttrs, ShardedWriter
from vstore.matrices import as_matrix
from vstore.progress import ProgressOption, check_progress
from vstore.records import IndexInfo, Repair, StoreInfo, Verification

ANSWER_SECONDS = 300.0


def open(
    path: str | os.PathLike[str],
    *,
    shards: int | None = None,
    dim: int | None = None,
    metric: str | None = None,
    dtype: DTypeLike | None = None,
    readonly: bool = False,
    threads: int | None = None,
    timeout: float = 60.0,
    answer_timeout: float | None = ANSWER_SECONDS,
    nodes: Iterable[str] | None = None,
    actor_options: Mapping[str, Any] | None = None,
) -> "ShardedStore":
    """Opens the sharded store at `path` on the cluster, or creates it given `shards` and `dim`.

    New shards go in turn to `nodes`, a list of Ray node ids: by default, every node with a CPU.
    `threads` is for each shard, and by default divides a node's CPUs among its shards. A read or
    write fails if a shard has not answered in `answer_timeout` seconds. `actor_options` go to Ray,
    such as `num_cpus` to reserve some. The other options are those of `vstore.open`.
    """
    asked = check_layout(dim, metric, dtype)
    if shards is not None:
        asked["shards"] = check_shards(shards)
    opening = {
        "readonly": bool(readonly),
        "threads": None if threads is None else options.check_count(threads, "threads"),
        "timeout": options.check_timeout(timeout),
    }
    patience = None if answer_timeout is None else options.check_timeout(answer_timeout)
    site = Site(path, None if patience == np.inf else patience)
    seen = site.look()
    layout = site.layout(seen)
    if layout is None or layout.state != "ready":
        _refuse_unless_creating(site, seen, layout, not readonly and bool(dim and shards))
    if layout is None:
        new: dict[str, Any] = {"metric": "euclidean", "dtype": "float32", **asked}
        planned = site.plan(asked["shards"], nodes)
        proposed = Layout(os.urandom(8).hex(), state="creating", planned=planned, **new)
        layout = site.claim(proposed, seen)
    for name, value in asked.items():
        if (actual := getattr(layout, name)) != value:
            hint = "; `vstore reshard` changes that" if name == "shards" else ""
            raise InvalidInputError(
                f"the sharded store at {site.path} has {name} {actual!r}; got {value!r}{hint}"
            )
    if layout.state != "ready":
        _refuse_unless_creating(site, seen, layout, True)
        site.make_shards(layout)
        seen = site.look()
    if not readonly:
        layout = site.publish(layout, seen)
    return ShardedStore(Actors(site, layout, opening, actor_options or {}))


def _refuse_unless_creating(
    site: Site, seen: Sightings, layout: Layout | None, may_create: bool
) -> None:
    if any(sighting.is_plain_store for sighting in seen.values()):
        raise InvalidInputError(
            f"the store at {site.path} is not sharded; `vstore reshard` makes a copy that is"
        )
    if layout and layout.state == "copying":
        raise StoreNotFoundError(
            f"{site.path} holds an unfinished copy; wait for it, or run its reshard or backup again"
        )
    if not may_create:
        raise StoreNotFoundError(
            f"no live node has a sharded store at {site.path}; "
            "pass shards and dim, without readonly, to create one"
        )


def _refused(reason: str) -> Callable[..., NoReturn]:
    def refuse(*_arguments: object, **_options: object) -> NoReturn:
        raise NotShardableError(reason)

    refuse.__doc__ = f"Refused: {reason}."
    return refuse


class ShardedStore(ShardedReader, ShardedWriter):
    """A handle from `open`. Threads may share it, and so may Ray's tasks and actors."""

    def __init__(self, actors: Actors) -> None:
        layout, self._actors = actors.layout, actors
        self.path, self.readonly, self.shards = actors.path, actors.readonly, layout.shards
        self.dim, self.metric, self.dtype = layout.dim, layout.metric, layout.dtype
        # For each shard, the id of the Ray node that serves it.
        self.nodes = tuple(actors.homes)
        self.attrs = ShardedAttrs(actors)

    transaction = _refused("a sharded store has no transactions: each shard commits by itself")
    snapshot = _refused("a sharded store has no snapshots: each shard commits by itself")
    export = _refused("a sharded store has no one state to export: use scan, or backup")
    search_text = search_hybrid = _refused(
        "a sharded store has no text search: each shard would weigh the words by its own rows"
    )
    evaluate = advise = _refused(
        "evaluate and advise time one machine: open a shard's folder there with vstore.open"
    )

    def build(
        self,
        index: str = "auto",
        *,
        queries: ArrayLike | None = None,
        progress: ProgressOption = None,
        **build_options: Any,
    ) -> IndexInfo:
        """`Store.build` on every shard at once. Parameters and budgets are for each shard."""
        bootstrap = build_options.get("bootstrap")
        if isinstance(bootstrap, Mapping) and is_external(build_options):
            raise NotShardableError("a bootstrap's external bits follow one store's row order")
        sample = None if queries is None else as_matrix(queries, self.dim, "queries")
        given = {"index": index, "queries": sample, **build_options}
        return merged_index(self._tend("build", "building", progress, given))

    def rebuild(self, name: str = DEFAULT_INDEX, *, progress: ProgressOption = None) -> IndexInfo:
        """Builds an index again on today's rows, with the settings that `build` was given."""
        return merged_index(self._tend("rebuild", "building", progress, {"name": name}))

    def drop_index(self, name: str = DEFAULT_INDEX) -> None:
        """Removes an index from every shard that has it."""
        self._actors.require_writable()
        if options.check_index_name(name) not in (indexes := self.info().indexes):
            known = ", ".join(map(repr, indexes)) or "none"
            raise InvalidInputError(f"there is no index named {name!r}; this store has {known}")
        self._actors.ask_all("drop_index", name)

    def maintain(self, *, progress: ProgressOption = None) -> None:
        """`Store.maintain` on every shard at once."""
        self._tend("maintain", "maintaining", progress, {})

    def compact(self, *, progress: ProgressOption = None) -> None:
        """`Store.compact` on every shard at once."""
        self._tend("compact", "compacting", progress, {})

    def verify(self, *, progress: ProgressOption = None) -> Verification:
        """`Store.verify` on every shard at once."""
        found = enumerate(self._tend("verify", "verifying", progress, {}))
        problems = [f"shard {n}: {problem}" for n, each in found for problem in each.problems]
        return Verification(not problems, problems)

    def repair(self, *, progress: ProgressOption = None) -> list[Repair]:
        """`Store.repair` on every shard at once. Returns what each did."""
        return self._tend("repair", "repairing", progress, {})

    def backup(self, path: str | os.PathLike[str], *, progress: ProgressOption = None) -> None:
        """Copies one state of each shard, on its own node, into a new sharded store."""
        self._actors.require_open()
        report, site = check_progress(progress), Site(path, self._actors.timeout)
        layout = replace(self._actors.layout, state="copying", planned=self.nodes)
        self.count()  # Fails if any shard's node is gone.
        site.claim_for_copy(layout)
        self._actors.work("copying", report, "back_up", site.path)
        site.publish(layout, site.look())

    def shard_info(self) -> list[StoreInfo]:
        """`Store.info` of each shard."""
        return self._actors.ask_all("read", "info")

    def info(self) -> StoreInfo:
        """The shards' sizes added up. An index's recall is that of its weakest shard."""
        infos = self.shard_info()
        indexes = {}
        for name in dict.fromkeys(name for info in infos for name in info.indexes):
            index = merged_index([info.indexes[name] for info in infos if name in info.indexes])
            # A build that failed on some shards leaves their rows out.
            missed = sum(info.rows for info in infos if name not in info.indexes)
            indexes[name] = replace(index, newer_rows=index.newer_rows + missed)
        failures = [
            f"shard {n}: {i.upkeep_failure}" for n, i in enumerate(infos) if i.upkeep_failure
        ]
        return replace(
            infos[0],
            rows=sum(info.rows for info in infos),
            disk_bytes=sum(info.disk_bytes for info in infos),
            indexes=indexes,
            dead_rows=sum(info.dead_rows for info in infos),
            upkeep_failure="; ".join(failures) or None,
        )

    def close(self) -> None:
        """Ends the actors, after the upkeep that is due. Closing a task's copy leaves them be."""
        self._actors.close(wait=True)

    def __enter__(self) -> Self:
        self._actors.require_open()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._actors.close(wait=not isinstance(error, KeyboardInterrupt | ShardUnavailableError))

    def __repr__(self) -> str:
        layout = f"shards={self.shards} dim={self.dim} metric={self.metric}"
        return f"<vstore.ShardedStore {self.path!r} {layout}{' closed' * self._actors.closed}>"

    def _tend(self, call: str, phase: str, progress: object, given: Mapping[str, Any]) -> list[Any]:
        return self._actors.work(phase, check_progress(progress), "tend", call, given)
