"""Markdown tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from bench.contender import OURS
from bench.contests import CONTESTS, MODES
from bench.timing import SCALING_MODES


class Column(NamedTuple):
    heading: str
    # One for each contender; None where it was not reached.
    values: Sequence[float | None]
    style: str
    # Picks the best of several values; None where a ratio would mean nothing.
    best: Callable[[Iterable[float]], float] | None


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def contest_table(result: Mapping[str, Any]) -> str:
    """Queries/s at each recall, and in the last row ours divided by the best peer's."""
    names = [entry["name"] for entry in result["contenders"]]
    columns = _columns(result)
    rows = [
        [name, *(_cell(column.values[row], column.style) for column in columns)]
        for row, name in enumerate(names)
    ]
    if names[0] == OURS and len(names) > 1:
        rows.append([f"**{OURS} / best peer**", *map(_ratio, columns)])
    title = f"{result['index']}, k = {result['k']}"
    return markdown_table([title, *(column.heading for column in columns)], rows)


def _columns(result: Mapping[str, Any]) -> list[Column]:
    entries = result["contenders"]
    exact = result["index"] == "flat"
    columns = [
        Column(
            mode if exact else f"{mode} {target:.2f}",
            [entry["qps"][mode][position] for entry in entries],
            "{:,.0f}",
            max,
        )
        for mode in MODES
        for position, target in enumerate(result["targets"])
    ]
    if result["k"] != 10:
        return columns

    columns.append(Column("build s", [entry["build_seconds"] for entry in entries], "{:.1f}", min))
    if exact:
        recalls = [entry["points"][0]["recall"] for entry in entries]
        columns.append(Column("recall (1 is exact)", recalls, "{:.5f}", None))
    if CONTESTS[result["index"]].thorough:
        megabytes = [entry["index_bytes"] / 1e6 for entry in entries]
        columns.append(Column("MB with vectors", megabytes, "{:,.1f}", min))
        columns += [
            Column(mode, [entry["scaling"].get(mode) for entry in entries], "{:.2f}x", None)
            for mode in SCALING_MODES
        ]
    return columns


def _cell(value: float | None, style: str) -> str:
    return "-" if value is None else style.format(value)


def _ratio(column: Column) -> str:
    ours, *others = column.values
    peers = [value for value in others if value]
    if column.best is None or ours is None or not peers:
        return "-"
    return f"**{ours / column.best(peers):.2f}x**"
