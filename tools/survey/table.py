"""The table: a row for each call in each scenario, and a column for each size."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from bench.contender import OURS
from bench.tables import markdown_table
from survey.calls import CALLS
from survey.data import USUAL
from survey.running import Figure

# The allocator may have this much to spare, so less counts as this much.
_LEAST_MEMORY = 16 << 20
# Growth over a tenfold size is marked if it is this many times the job's.
_SLACK = {0: 3.0, 1: 1.5}
_POWERS = {call.name: call.power for call in CALLS}


def survey_table(figures: Iterable[Figure], limits: Mapping[str, float]) -> str:
    ours: dict[tuple[str, str], dict[int, Figure]] = defaultdict(dict)
    peers: dict[tuple[str, str, int], list[Figure]] = defaultdict(list)
    for figure in figures:
        if figure.store == OURS:
            ours[figure.scenario, figure.call][figure.rows] = figure
        else:
            peers[figure.scenario, figure.call, figure.rows].append(figure)
    sizes = sorted({size for by_size in ours.values() for size in by_size})
    rows = []
    for (scenario, call), by_size in ours.items():
        cells = [
            _cell(by_size[size], peers[scenario, call, size], limits) if size in by_size else ""
            for size in sizes
        ]
        rows.append(
            [call if scenario == USUAL else f"{scenario}: {call}", *cells, *_growth(by_size)]
        )
    return markdown_table(["call", *(f"{n:,}" for n in sizes), "time x10", "memory x10"], rows)


def shown(seconds: float) -> str:
    unit, scale = next(
        (u, s) for u, s in (("s", 1), ("ms", 1e3), ("µs", 1e6)) if seconds * s >= 1 or u == "µs"
    )
    return f"{float(f'{seconds * scale:.2g}'):g} {unit}"


def _cell(figure: Figure, peers: list[Figure], limits: Mapping[str, float]) -> str:
    """The time, and that time over the fastest peer's or else over the physical limit."""
    if peers:
        best = min(peers, key=lambda peer: peer.seconds)
        name, least = best.store, best.seconds
    elif costs := {name: count * limits[name] for name, count in figure.needs.items()}:
        name, least = max(costs, key=costs.__getitem__), sum(costs.values())
    else:
        return shown(figure.seconds)
    ratio = f"{float(f'{figure.seconds / least:.2g}'):g} {name}"
    return f"{shown(figure.seconds)}, " + (
        f"**{ratio}**" if peers and figure.seconds > least else ratio
    )


def _growth(by_size: Mapping[int, Figure]) -> tuple[str, str]:
    """For a tenfold size, from the two largest that ran."""
    if len(by_size) < 2:
        return "", ""
    small, large = (by_size[size] for size in sorted(by_size)[-2:])
    decades = len(str(large.rows)) - len(str(small.rows))
    power = _POWERS[large.call]

    def tenfold(before: float, after: float) -> str:
        growth = (after / before) ** (1 / decades)
        return f"**{growth:.1f}**" if growth > _SLACK[power] * 10**power else f"{growth:.1f}"

    memory = ""
    if large.memory > _LEAST_MEMORY:
        memory = (
            f"{tenfold(max(small.memory, _LEAST_MEMORY), large.memory)}, to {large.memory >> 20} MB"
        )
    return tenfold(small.seconds, large.seconds), memory
