"""The report: a row for each call in each scenario, a column for each size, the worst ratios."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from bench.contender import OURS
from bench.tables import markdown_table
from survey.calls import BY_NAME
from survey.data import SCENARIOS, USUAL
from survey.figures import TOO_SLOW, Figure

# The allocator may have this much to spare, so less counts as this much.
_LEAST_MEMORY = 16 << 20
# Growth over a tenfold size is marked if it is this many times the job's.
_SLACK = {0: 3.0, 1: 1.5}
_WORST = 10


class Cell(NamedTuple):
    """vstore's figure, and what it is held against: the fastest peer, or else the limit."""

    ours: Figure
    against: str
    ratio: float
    is_peer: bool
    lacks_a_peer: bool

    @property
    def label(self) -> str:
        scenario, call = self.ours.scenario, self.ours.call
        return call if scenario == USUAL else f"{scenario}: {call}"

    def __str__(self) -> str:
        if self.ours.seconds is None:
            return "failed"
        ratio = f"{_rounded(self.ratio)} {self.against}"
        marked = f"**{ratio}**" if self.is_peer and self.ratio > 1 else ratio
        return f"{shown(self.ours.seconds)}, {marked}{' †' * self.lacks_a_peer}"


def report(figures: Sequence[Figure], notes: Iterable[str] = ()) -> str:
    cells = _cells(figures)
    usual = [cell for cell in cells if cell.ours.scenario == USUAL]
    others = [cell for cell in cells if cell.ours.scenario != USUAL]
    parts = [_table(part) for part in (usual, others) if part]
    parts += ["\n".join(f"- {note}" for note in (*notes, *_notes(figures)))]
    timed = [cell for cell in cells if cell.ours.seconds is not None]
    # At small sizes a call's fixed cost hides its limit.
    largest = {cell.label: cell for cell in timed}.values()
    parts += [
        _worst("farthest from its limit, where no peer ran", [c for c in largest if not c.is_peer]),
        _worst("worst against a peer", [cell for cell in timed if cell.is_peer]),
    ]
    return "\n\n".join(parts)


def shown(seconds: float) -> str:
    seconds = float(f"{seconds:.2g}")
    units = (("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9))
    unit, scale = next((u, s) for u, s in units if seconds * s >= 1 or u == "ns")
    return f"{_rounded(seconds * scale)} {unit}"


def _rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):,g}"


def _cells(figures: Sequence[Figure]) -> list[Cell]:
    """In the order of the scenarios, the calls and the sizes."""
    peers: dict[tuple[object, ...], list[Figure]] = defaultdict(list)
    for figure in figures:
        if figure.store != OURS:
            peers[figure[1:4]].append(figure)

    def cell(ours: Figure) -> Cell:
        rivals = peers[ours[1:4]]
        times = [(peer.seconds, peer.store) for peer in rivals if peer.seconds]
        least, name = min(times, default=(ours.least_seconds, ours.limit))
        ratio = ours.seconds / least if ours.seconds else math.nan
        return Cell(ours, name, ratio, bool(times), len(times) < len(rivals))

    scenarios, calls = list(SCENARIOS), list(BY_NAME)
    own = [figure for figure in figures if figure.store == OURS]
    own.sort(key=lambda f: (scenarios.index(f.scenario), calls.index(f.call), f.rows))
    return list(map(cell, own))


def _table(cells: Sequence[Cell]) -> str:
    sizes = sorted({cell.ours.rows for cell in cells})
    by_label: dict[str, dict[int, Cell]] = defaultdict(dict)
    for cell in cells:
        by_label[cell.label][cell.ours.rows] = cell
    rows = [
        [label, *(str(by_size.get(size, "")) for size in sizes), *_growth(by_size)]
        for label, by_size in by_label.items()
    ]
    return markdown_table(["call", *(f"{n:,}" for n in sizes), "time x10", "memory x10"], rows)


def _growth(by_size: Mapping[int, Cell]) -> tuple[str, str]:
    """For a tenfold size, from the two largest that ran."""
    timed = [cell.ours for cell in by_size.values() if cell.ours.seconds]
    if len(timed) < 2:
        return "", ""
    small, large = timed[-2:]
    decades, power = math.log10(large.rows / small.rows), BY_NAME[large.call].power

    def tenfold(before: float, after: float) -> str:
        growth = (after / before) ** (1 / decades)
        return f"**{growth:.1f}**" if growth > _SLACK[power] * 10**power else f"{growth:.1f}"

    memory = ""
    if large.memory > _LEAST_MEMORY:
        memory = (
            f"{tenfold(max(small.memory, _LEAST_MEMORY), large.memory)}, to {large.memory >> 20} MB"
        )
    return tenfold(small.seconds, large.seconds), memory


def _notes(figures: Sequence[Figure]) -> Iterator[str]:
    recalls: dict[str, list[float]] = defaultdict(list)
    for figure in figures:
        if figure.recall is not None:
            recalls[figure.store].append(figure.recall)
    if recalls:
        spans = (f"{store} {min(each):.3f} to {max(each):.3f}" for store, each in recalls.items())
        yield f"Recall@10 after the builds: {', '.join(spans)}."
    absent = [figure for figure in figures if figure.absence]
    slow = [f for f in absent if f.absence.startswith(TOO_SLOW)]
    for store, absence, rows in dict.fromkeys((f.store, f.absence, f.rows) for f in slow):
        yield f"† {store} {absence} of {rows:,} rows, so it runs without that index and its calls."
    for f in absent:
        if f not in slow:
            mark = "" if f.store == OURS else "† "
            yield f"{mark}{f.store} failed in {f.call} ({f.scenario}, {f.rows:,}): {f.absence}"


def _worst(title: str, cells: Iterable[Cell]) -> str:
    """Each call of each scenario stands once, at its worst size."""
    worst: dict[str, Cell] = {}
    for cell in sorted(cells, key=lambda cell: -cell.ratio):
        worst.setdefault(cell.label, cell)
    rows = [[cell.label, f"{cell.ours.rows:,}", str(cell)] for cell in worst.values()]
    return markdown_table([title, "rows", "time, ratio"], rows[:_WORST])
