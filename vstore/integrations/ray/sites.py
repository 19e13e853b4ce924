"""Finds, creates and publishes a sharded store's folders across the nodes of a cluster."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Final

import ray

from vstore.api.folders import check_folder
from vstore.api.options import check_count
from vstore.errors import CorruptionError, InvalidInputError, StorageError
from vstore.integrations.ray import layout as folders
from vstore.integrations.ray.calls import answers, outcomes, start_on
from vstore.integrations.ray.errors import ShardUnavailableError
from vstore.integrations.ray.layout import LAYOUT_FILE, Layout, Sighting

MAX_SHARDS: Final = 1024

Sightings = Mapping[str, Sighting]


def check_shards(value: object) -> int:
    if (shards := check_count(value, "shards")) > MAX_SHARDS:
        raise InvalidInputError(f"shards must be from 1 to {MAX_SHARDS}; got {value}")
    return shards


class Site:
    """One path on every live node. It may be a disk of each, or one that several share."""

    def __init__(self, path: str | os.PathLike[str], timeout: float | None) -> None:
        check_folder(path)
        if "://" in os.fsdecode(path):
            raise InvalidInputError(f"path must name a folder on the nodes; got the URL {path!r}")
        if not ray.is_initialized():
            raise InvalidInputError("a sharded store needs a cluster: call ray.init() first")
        # Links are left alone, since they may lead elsewhere on each node.
        self.path = os.path.abspath(os.path.expanduser(os.fsdecode(path)))
        self.timeout = timeout
        live = sorted((node for node in ray.nodes() if node["Alive"]), key=lambda n: n["NodeID"])
        self.cores = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in live}
        self._addresses = {node["NodeID"]: node["NodeManagerAddress"] for node in live}

    def name(self, node: str) -> str:
        return f"node {node[:8]} ({self._addresses[node]})"

    def look(self) -> Sightings:
        return dict(zip(self.cores, self._on_nodes(self.cores, folders.look), strict=True))

    def layout(self, seen: Sightings) -> Layout | None:
        """The saved layout. It is ready if any node says so."""
        saved = {node: sighting.layout for node, sighting in seen.items() if sighting.layout}
        if not saved:
            if holders := [node for node, sighting in seen.items() if sighting.homes]:
                raise CorruptionError(
                    f"{self.name(holders[0])} has shards at {self.path}, "
                    f"but no node has their {LAYOUT_FILE}"
                )
            return None
        if len({replace(layout, state="ready", planned=()) for layout in saved.values()}) > 1:
            stores = "; ".join(
                f"{self.name(node)} has {layout.store}, with {layout.shards} shards"
                for node, layout in saved.items()
            )
            raise CorruptionError(f"the nodes disagree on the store at {self.path}: {stores}")
        return max(saved.values(), key=lambda layout: layout.state == "ready")

    def plan(self, shards: int, nodes: Iterable[str] | None) -> tuple[str, ...]:
        """A node for each shard, taken in turn."""
        chosen = self._with_cores(list(self.cores)) if nodes is None else list(nodes)
        if not chosen or not all(isinstance(node, str) and node in self.cores for node in chosen):
            raise InvalidInputError(f"nodes must be a list of live nodes' ids; got {nodes!r}")
        return tuple(chosen[number % len(chosen)] for number in range(shards))

    def claim(self, layout: Layout, seen: Sightings) -> Layout:
        """Takes an empty path. Racing creators all get the layout of the one that came first."""
        for node, sighting in seen.items():
            if sighting.strangers:
                raise InvalidInputError(
                    f"expected a sharded store or an empty folder; on {self.name(node)}, "
                    f"{self.path} holds {sighting.strangers[0]!r}"
                )
        claimed: Layout = self._on_nodes([min(layout.planned)], folders.propose, layout)[0]
        return claimed

    def claim_for_copy(self, layout: Layout) -> None:
        """Takes a path that is empty, or holds only what an interrupted copy left."""
        seen = self.look()
        saved = self.layout(seen)
        if saved and saved.state == "copying":
            for node in seen:  # One by one, as nodes may share the folder.
                answers({self.name(node): start_on(node, folders.clear_copy, self.path)}, None)
        elif saved:
            raise InvalidInputError(f"expected a new or empty folder; a store is at {self.path}")
        if self.claim(layout, seen) != layout:
            raise InvalidInputError(f"another process is creating a store at {self.path}")
        self._on_nodes(set(layout.planned), folders.propose, layout)

    def make_shards(self, layout: Layout) -> None:
        """Also finishes what an interrupted creation left, perhaps on other nodes."""
        seen, spare, calls = self.look(), self.plan(layout.shards, None), {}
        if self.layout(seen) != layout:  # A racing creator has finished, and may have written.
            return
        for number, planned in enumerate(layout.planned):
            holders = self._holders(seen, number)
            node = planned if planned in self.cores else (holders or [spare[number]])[0]
            call = start_on(node, folders.make_shard, self.path, layout, number, node)
            calls[f"shard {number} on {self.name(node)}"] = call
        answers(calls, self.timeout)

    def publish(self, layout: Layout, seen: Sightings) -> Layout:
        """Marks the store ready on each node. One that has no part of it may refuse the note."""
        ready = replace(layout, state="ready", planned=())
        nodes = [node for node, sighting in seen.items() if sighting.layout != ready]
        nodes = [node for node in nodes if seen[node].layout or not seen[node].strangers]
        calls = {self.name(n): start_on(n, folders.save_layout, self.path, ready) for n in nodes}
        for node, outcome in zip(nodes, outcomes(calls, self.timeout), strict=True):
            if outcome is not None and seen[node].layout:
                raise outcome
        return ready

    def homes(self, layout: Layout, readonly: bool) -> list[str]:
        """The node that serves each shard. A shard whose node is gone moves to one that sees it."""
        seen, homes, moves = self.look(), [], {}
        for number in range(layout.shards):
            holders = self._holders(seen, number)
            if not holders:
                raise ShardUnavailableError(
                    f"no live node has shard {number} of {layout.shards} at {self.path}; "
                    "start the node that holds it, or put its folder back"
                )
            noted = {seen[node].homes[number] for node in holders}
            if settled := [node for node in holders if node in noted]:
                homes.append(settled[0])
                continue
            able = self._with_cores(holders)
            homes.append(node := able[number % len(able)])
            call = start_on(node, folders.set_home, self.path, number, node)
            moves[f"shard {number} on {self.name(node)}"] = call
        for outcome in outcomes(moves, self.timeout):
            # Read-only media take no note.
            if outcome is not None and not (readonly and isinstance(outcome, StorageError)):
                raise outcome
        if moves or self._copied_shards(seen, layout):
            seen = self.look()
        for number in self._copied_shards(seen, layout):
            raise CorruptionError(
                f"{' and '.join(map(self.name, self._holders(seen, number)))} hold separate "
                f"copies of {folders.shard_folder(self.path, number)}; remove the outdated one"
            )
        return homes

    def _copied_shards(self, seen: Sightings, layout: Layout) -> list[int]:
        """Nodes that share a folder all see the same note of its home."""
        return [
            number
            for number in range(layout.shards)
            if len({seen[node].homes[number] for node in self._holders(seen, number)}) > 1
        ]

    def _holders(self, seen: Sightings, number: int) -> list[str]:
        return [node for node, sighting in seen.items() if number in sighting.homes]

    def _with_cores(self, nodes: Sequence[str]) -> Sequence[str]:
        """A head node often declares none, to keep work away."""
        return [node for node in nodes if self.cores[node]] or nodes

    def _on_nodes(
        self, nodes: Iterable[str], function: Callable[..., Any], *arguments: Any
    ) -> list[Any]:
        calls = {self.name(n): start_on(n, function, self.path, *arguments) for n in nodes}
        return answers(calls, self.timeout)
