"""A handle's actors, one for each shard: starting them, calling them and ending them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import ray

from vstore.engine.changes import Ids
from vstore.errors import ClosedError, ReadOnlyError
from vstore.integrations.ray.calls import RETRIES, answers, outcomes, patient_answers, pinned_to
from vstore.integrations.ray.layout import Layout, shards_of
from vstore.integrations.ray.shard import READING_THREADS, THREAD_GROUPS, Shard
from vstore.integrations.ray.sites import Site
from vstore.kernels.workers import Progress
from vstore.storage.manifest import IdKind
from vstore.vectors import Array

# For each shard that takes part in a call, its arguments.
Arguments = Mapping[int, Sequence[Any]]

_ShardActor = ray.remote(
    max_restarts=-1,
    max_task_retries=RETRIES,
    max_concurrency=READING_THREADS,
    concurrency_groups=THREAD_GROUPS,
)(Shard)


class Actors:
    """A pickled copy calls the same actors, which last until the original is closed."""

    def __init__(
        self,
        site: Site,
        layout: Layout,
        options: Mapping[str, Any],
        actor_options: Mapping[str, Any],
    ) -> None:
        """`options` are those of `vstore.open`."""
        self.path, self.layout, self.timeout = site.path, layout, site.timeout
        self.readonly = bool(options.get("readonly"))
        self.homes = site.homes(layout, self.readonly)
        self.closed = False
        self._is_original = True
        self._names = [f"shard {n} on {site.name(node)}" for n, node in enumerate(self.homes)]
        self._actors = []
        try:
            for number, node in enumerate(self.homes):
                on_node = self.homes.count(node)
                threads = options.get("threads") or site.cores[node] // on_node or 1
                placed = {"num_cpus": 0, **actor_options, "scheduling_strategy": pinned_to(node)}
                opening = site.path, layout, number, {**options, "threads": threads}, on_node
                self._actors.append(_ShardActor.options(**placed).remote(*opening))
            kinds = set(self.ask_all("id_kind"))
        except BaseException:
            self.close(wait=False)
            raise
        # Known only once every shard has it saved.
        self.id_kind: IdKind | None = kinds.pop() if len(kinds) == 1 else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_is_original": False}

    def require_open(self) -> None:
        if self.closed:
            raise ClosedError(f"the sharded store at {self.path} is closed")
        if not ray.is_initialized():  # Or else Ray would start a new cluster.
            raise ClosedError(f"Ray has shut down, which closed the sharded store at {self.path}")

    def require_writable(self) -> None:
        self.require_open()
        if self.readonly:
            raise ReadOnlyError(f"the sharded store at {self.path} was opened with readonly=True")

    def split(self, ids: Ids) -> dict[int, Array]:
        """For each shard that any of the ids belong to, their places, ascending."""
        numbers = shards_of(ids, self.layout.shards)
        runs = np.split(numbers.argsort(kind="stable"), np.bincount(numbers).cumsum()[:-1])
        return {number: places for number, places in enumerate(runs) if len(places)}

    def to_all(self, *arguments: Any) -> Arguments:
        return dict.fromkeys(range(self.layout.shards), arguments)

    def start(self, method: str, arguments: Arguments) -> dict[str, Any]:
        self.require_open()
        return {
            self._names[number]: getattr(self._actors[number], method).remote(*given)
            for number, given in arguments.items()
        }

    def ask(self, method: str, arguments: Arguments) -> list[Any]:
        return answers(self.start(method, arguments), self.timeout)

    def ask_all(self, method: str, *arguments: Any) -> list[Any]:
        return self.ask(method, self.to_all(*arguments))

    def write(self, method: str, arguments: Arguments) -> int:
        """The rows touched. It waits for every shard, so that an error can say which are done."""
        results = dict(
            zip(arguments, outcomes(self.start(method, arguments), self.timeout), strict=True)
        )
        done = [number for number, result in results.items() if isinstance(result, int)]
        for number, error in results.items():
            if number not in done:
                if done:
                    error.add_note(f"The shards {done} have written their rows of this call.")
                raise error
        return sum(results.values())

    def work(
        self, phase: str, progress: Progress | None, method: str, *arguments: Any
    ) -> list[Any]:
        """`ask_all` for jobs that take as long as they take."""
        return patient_answers(self.start(method, self.to_all(*arguments)), phase, progress)

    def close(self, wait: bool) -> None:
        """A shard that cannot be reached has nothing to save, so that is no error."""
        try:
            if wait and self._is_original and not self.closed and ray.is_initialized():
                outcomes(self.start("close", self.to_all()), None)
        finally:
            self.closed = True
            while self._is_original and self._actors and ray.is_initialized():
                ray.kill(self._actors.pop())
