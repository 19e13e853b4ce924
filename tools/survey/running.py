"""Takes the stores through a case together, so that they take turns at each call."""

import math
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from bench.contender import OURS
from survey import contestant
from survey.calls import ADD, BUILD, CALLS, CHURN, Call
from survey.contestant import FACES, Contestant
from survey.data import SCENARIOS, USUAL
from survey.figures import TOO_SLOW, Figure

# A store gets no further round of a call that has taken this long.
_ENOUGH_SECONDS = 0.5
# A peer that takes longer over one call leaves the case, so that the rest have time for it.
_PATIENCE_SECONDS = 210
# Enough that vstore's builds take the paths of large stores.
_REHEARSED_ROWS = 10_000
_PEERS_REHEARSED_ROWS = 300
_NEED_NO_INDEX = (
    "add",
    "export",
    "import",
    "scan",
    "to_table",
    "train",
    "assign",
    "model",
    "sketch",
)


class Case(NamedTuple):
    scenario: str
    rows: int
    stores: Sequence[str]


@dataclass
class _Tally:
    """One store's rounds of one call."""

    player: Contestant
    samples: list[float] = field(default_factory=list)
    turn: int = 0
    memory: int = 0
    spent: float = 0.0
    absence: str = ""


class Runner:
    """Keeps each store's process from case to case."""

    def __init__(
        self, calls: Sequence[Call], limits: Mapping[str, float], scratch: Path, deadline: float
    ) -> None:
        self._calls, self._limits, self._scratch = calls, limits, scratch
        self._players: dict[str, Contestant] = {}
        # On the monotonic clock. A call that is running then is stopped.
        self.deadline = deadline

    def close(self) -> None:
        for player in self._players.values():
            player.close()

    def run(self, case: Case) -> Iterator[Figure]:
        living = {store for store, player in self._players.items() if player.alive}
        new = [store for store in case.stores if store not in living]
        self._players |= {store: Contestant(store) for store in new}
        with ThreadPoolExecutor() as together:
            list(together.map(self._rehearse, new, repeat(case.scenario)))
        yield from self._run(case, self._calls)

    def _rehearse(self, store: str, scenario: str) -> None:
        """What a process does once, such as importing and loading kernels, is not a call's cost."""
        rows = _REHEARSED_ROWS if store == OURS else _PEERS_REHEARSED_ROWS
        calls = [call._replace(rounds=1) for call in self._calls if call.rehearsed]
        list(self._run(Case(scenario, rows, [store]), calls))

    def _run(self, case: Case, calls: Sequence[Call]) -> Iterator[Figure]:
        scenario, rows, stores = case
        players = [self._players[store] for store in stores if self._players[store].alive]
        # Chroma remembers a path, so none is used twice.
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        openings = {
            p: p.begin(contestant.open_case, p.store, scenario, rows, folder / p.store)
            for p in players
        }
        wait(openings.values())
        for player, opening in openings.items():
            if error := opening.exception():
                players.remove(player)
                yield Figure(player.store, scenario, rows, ADD.name, None, absence=_failure(error))
        for call in _with_needed(calls, scenario, rows):
            able = [p for p in players if p.alive and hasattr(FACES[p.store], call.method)]
            for player, figure in self._contest(case, call, able):
                if call.method == ADD.method and figure.seconds is None:
                    players.remove(player)
                yield figure
        for player in players:
            with suppress(Exception):
                player.run(self.deadline, contestant.close_case)
        shutil.rmtree(folder, ignore_errors=True)

    def _contest(
        self, case: Case, call: Call, players: Sequence[Contestant]
    ) -> Iterator[tuple[Contestant, Figure]]:
        """Each store's figure is the median of its rounds."""
        tallies = [_Tally(player) for player in players]
        for tally in tallies:
            for index, most in FACES[tally.player.store].most_rows.items():
                if index in call.indexes and case.rows > most:
                    tally.absence = TOO_SLOW + index
        for _ in range(call.rounds):
            for tally in tallies:
                if not tally.absence and tally.spent < _ENOUGH_SECONDS:
                    self._round(call, tally)
        limit = call.needs.least_time(SCENARIOS[case.scenario], case.rows, self._limits)
        for tally in tallies:
            player, recall = tally.player, None
            if call.method in (BUILD.method, CHURN.method) and not tally.absence:
                with suppress(Exception):  # The searches that follow report it.
                    recall = player.run(self.deadline, contestant.tune)
            if tally.absence or tally.samples:
                seconds = None if tally.absence else statistics.median_low(tally.samples)
                place = player.store, case.scenario, case.rows, call.name
                yield player, Figure(*place, seconds, *limit, tally.memory, recall, tally.absence)

    def _round(self, call: Call, tally: _Tally) -> None:
        player = tally.player
        try:
            player.run(self.deadline, contestant.prepare, call.name, tally.turn)
            start = time.monotonic()
            patience = math.inf if player.store == OURS else _PATIENCE_SECONDS
            deadline = min(self.deadline, start + patience)
            timed = player.run(deadline, contestant.sample, call.name, tally.turn)
        except Exception as error:
            tally.absence = _failure(error)
            return
        tally.spent += time.monotonic() - start if timed else math.inf
        if timed:
            seconds, tally.turn = timed
            tally.samples.append(seconds)
            tally.memory = max(tally.memory, player.memory)


def _failure(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def _with_needed(calls: Sequence[Call], scenario: str, rows: int) -> list[Call]:
    """The calls that suit this case, and those that they depend on."""
    suited = {
        call.name: call
        for call in calls
        if rows <= call.most_rows and (call.everywhere or scenario == USUAL)
    }
    methods = {call.method for call in suited.values()}
    needed = {ADD.method}
    if not all(method.startswith(_NEED_NO_INDEX) for method in methods):
        needed |= {BUILD.method, CHURN.method}
    if any(method.startswith("chain") for method in methods):
        needed.add("chain_add")
    wanted = [suited.get(c.name, c) for c in CALLS if c.name in suited or c.method in needed]
    return [c for c in wanted if c.method != CHURN.method or SCENARIOS[scenario].churned]
