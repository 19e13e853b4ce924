"""Copies a store, sharded or not, into a new one with another number of shards.

The source is only read. The copy cannot be opened until its last step marks it ready, so a crash
at any point leaves nothing to mend: the next run clears the copy and starts again.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import ray

import vstore
from vstore.engine.copying import RowReader
from vstore.errors import BusyError, CorruptionError, InvalidInputError, StoreNotFoundError
from vstore.indexes.registry import repeatable
from vstore.integrations.ray.actors import Actors
from vstore.integrations.ray.calls import answers, patient_answers, start_on
from vstore.integrations.ray.layout import Layout, open_shard
from vstore.integrations.ray.sites import Site, check_shards
from vstore.integrations.ray.store import ANSWER_SECONDS, ShardedStore
from vstore.integrations.ray.writing import RESERVED_KEYS
from vstore.progress import ProgressOption, check_progress
from vstore.records import StoreInfo
from vstore.storage.manifest import Manifest
from vstore.tuning.request import saved_request

_Opener = Callable[[], vstore.Store]


class _Source(NamedTuple):
    name: str
    node: str
    open: _Opener


class _Facts(NamedTuple):
    commit: int
    rows: int
    manifest: Manifest
    attrs: dict[str, Any]
    # For each index, the arguments that build it again.
    indexes: dict[str, dict[str, Any]]


def reshard(
    source: str | os.PathLike[str],
    target: str | os.PathLike[str],
    shards: int,
    *,
    nodes: Iterable[str] | None = None,
    progress: ProgressOption = None,
) -> StoreInfo:
    """Copies the rows and attrs at `source` into a new store at `target`, and builds its indexes.

    Rows go from node to node, not through this process. Searches of the source may go on, but a
    write to it fails the copy, which would lack that write. `nodes` is as in `open`.
    """
    shards, report = check_shards(shards), check_progress(progress)
    origin, site = Site(source, ANSWER_SECONDS), Site(target, ANSWER_SECONDS)
    if os.path.commonpath([origin.path, site.path]) in (origin.path, site.path):
        raise InvalidInputError(
            f"the copy needs a folder apart from {origin.path}; got {site.path}"
        )
    planned, sources = site.plan(shards, nodes), _find_sources(origin)
    before: list[_Facts] = answers(_start(sources, _facts), ANSWER_SECONDS)
    dim, metric, dtype = (getattr(before[0].manifest, name) for name in ("dim", "metric", "dtype"))
    layout = Layout(os.urandom(8).hex(), shards, dim, metric, dtype, "copying", planned)
    site.claim_for_copy(layout)
    site.make_shards(layout)

    with ShardedStore(Actors(site, layout, {}, {})) as copy:
        if kind := before[0].manifest.id_kind:
            copy._fix_id_kind(kind)
        copy.attrs.update({k: v for k, v in before[0].attrs.items() if k not in RESERVED_KEYS})
        patient_answers(_start(sources, _copy_rows, copy), "copying", report)
        indexes = {name: given for facts in before for name, given in facts.indexes.items()}
        for name, given in indexes.items():
            copy.build(name=name, progress=report, **given)
        info = copy.info()

    after: list[_Facts] = answers(_start(sources, _facts), ANSWER_SECONDS)
    if [facts.commit for facts in after] != [facts.commit for facts in before]:
        raise BusyError(f"{origin.path} changed during the copy; close its writers and run again")
    if info.rows != (rows := sum(facts.rows for facts in before)):
        raise CorruptionError(f"expected {rows} rows in the copy; got {info.rows}")
    if site.layout(seen := site.look()) != layout:
        raise BusyError(f"another copy has taken {site.path}")
    site.publish(layout, seen)
    return info


def _find_sources(site: Site) -> list[_Source]:
    seen = site.look()
    layout = site.layout(seen)
    if layout and layout.state == "ready":
        return [
            _Source(
                f"shard {number} of the source on {site.name(node)}",
                node,
                partial(open_shard, site.path, layout, number, readonly=True),
            )
            for number, node in enumerate(site.homes(layout, readonly=True))
        ]
    holders = [node for node, sighting in seen.items() if sighting.is_plain_store]
    if not holders:
        raise StoreNotFoundError(f"no live node has a store at {site.path}")
    here = ray.get_runtime_context().get_node_id()
    if here not in holders and len(holders) > 1:
        names = " and ".join(map(site.name, holders))
        raise InvalidInputError(f"{names} each have a store at {site.path}; run this on one")
    node = here if here in holders else holders[0]
    opener = partial(vstore.open, site.path, readonly=True)
    return [_Source(f"the source on {site.name(node)}", node, opener)]


def _start(
    sources: Iterable[_Source], function: Callable[..., Any], *arguments: Any
) -> Mapping[str, Any]:
    return {each.name: start_on(each.node, function, each.open, *arguments) for each in sources}


def _facts(open_source: _Opener) -> _Facts:
    with open_source() as store:
        snapshot, indexes = store._current(), {}
        for name, saved in snapshot.indexes.items():
            request = saved_request(saved)
            indexes[name] = {
                "index": request.kind,
                "recall": request.recall,
                "queries": None if request.queries is None else request.queries.copy(),
                "upkeep": request.upkeep,
                "memory": request.memory,
                **repeatable(request.parameters),
            }
        return _Facts(snapshot.commit, snapshot.live, snapshot.manifest, dict(store.attrs), indexes)


def _copy_rows(open_source: _Opener, copy: ShardedStore) -> None:
    """It upserts, since Ray repeats a task that was cut short."""
    with open_source() as store:
        snapshot = store._current()
        for batch in RowReader.of(snapshot).batches(snapshot.live_rows()):
            if not (batch.sound_names & batch.sound_values).all():
                raise CorruptionError(f"{store.path} has damaged rows; repair it first")
            metadata = list(map(bytes, batch.metadata))
            copy._upsert(copy._new_parts(batch.ids, [batch.vectors], metadata))
