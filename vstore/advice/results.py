"""What `advise` returns, and how that reads."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Final

from vstore.display import html_table

EXACT: Final = "exact"
_UNITS: Final = (("days", 86400), ("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3))


@dataclass(frozen=True)
class Setting:
    """One index, at one recall and one batch size."""

    # `kind`, and for ivf_pq its size. Search with no index is "exact", and has no kind.
    index: str
    kind: str | None
    # To pass to `build`.
    parameters: dict[str, Any]
    # 1.0 for the exact kinds.
    target: float
    batch: int
    effort: int | None
    recall: float
    build_seconds: float
    batch_seconds: float
    speedup: float
    disk_bytes: int
    peak_bytes: int
    # None where it is no faster than exact search; the seconds also where no rate was given.
    break_even_queries: int | None
    break_even_seconds: float | None
    # On a GPU: the time to make the rows and the index resident, and the memory that they take.
    upload_seconds: float = 0
    device_bytes: int = 0


@dataclass(frozen=True)
class Shortfall:
    """A recall that an index was not confirmed to reach."""

    index: str
    target: float
    # None where tuning found no effort worth confirming. `recall` is then the best that it saw.
    effort: int | None
    recall: float


@dataclass(frozen=True, repr=False)
class Advice:
    rows: int
    dim: int
    k: int
    thorough: bool
    # Whether the indexes' figures were extrapolated from `measured_rows` to `rows`.
    extrapolated: bool
    measured_rows: int
    settings: list[Setting]
    unconfirmed: list[Shortfall]
    notes: list[str]
    recommended: Setting
    reason: str
    device: str = "cpu"

    def plot(self, file: str | os.PathLike[str]) -> None:
        """Draws the speed-ups and break-even counts, in the format that the suffix names."""
        from vstore.advice.chart import draw

        draw(self.settings, f"{self.rows:,} rows of {self.dim} dimensions, k = {self.k}", file)

    def __str__(self) -> str:
        tables = [f"{caption}\n{_aligned(table)}" for caption, table in self._tables()]
        return "\n\n".join([*tables, "\n".join(self.notes), self.reason])

    def __repr__(self) -> str:
        return f"<Advice of {len(self.settings)} settings. {self.reason}>"

    def _repr_html_(self) -> str:
        tables = (html_table(caption, table[0], table[1:]) for caption, table in self._tables())
        return "".join(
            [*tables, *(f"<p>{escape(text)}</p>" for text in (*self.notes, self.reason))]
        )

    def _tables(self) -> list[tuple[str, list[list[str]]]]:
        timed = any(setting.break_even_seconds is not None for setting in self.settings)
        headings = ["index", "target", "recall", "batch time", "speed-up", "break-even queries"]
        by_batch: dict[int, list[list[str]]] = {}
        for setting in self.settings:
            lines = by_batch.setdefault(setting.batch, [headings + ["break-even time"] * timed])
            lines.append(_search_cells(setting)[: len(lines[0])])
        builds = {setting.index: _build_cells(setting) for setting in self.settings}
        costs = ["index", "build", "disk MB", "peak memory MB"]
        costs += ["upload", "GPU memory MB"] * (self.device != "cpu")
        tables = [("Builds", [costs, *(cells[: len(costs)] for cells in builds.values())])]
        tables += [(f"Batches of {batch:,}", lines) for batch, lines in by_batch.items()]
        if self.unconfirmed:
            missed = [[s.index, f"{s.target:g}", f"{s.recall:.4f}"] for s in self.unconfirmed]
            tables.append(("Unconfirmed", [headings[:3], *missed]))
        return tables


def duration(seconds: float) -> str:
    unit, size = next((pair for pair in _UNITS if seconds >= pair[1]), ("us", 1e-6))
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def break_even_text(setting: Setting) -> str:
    if setting.index == EXACT:
        return "-"
    return "never" if setting.break_even_queries is None else f"{setting.break_even_queries:,}"


def _build_cells(setting: Setting) -> list[str]:
    build = "-" if setting.index == EXACT else duration(setting.build_seconds)
    sizes = f"{setting.disk_bytes / 1e6:,.1f}", f"{setting.peak_bytes / 1e6:,.0f}"
    on_device = duration(setting.upload_seconds), f"{setting.device_bytes / 1e6:,.1f}"
    return [setting.index, build, *sizes, *on_device]


def _search_cells(setting: Setting) -> list[str]:
    seconds, queries = setting.break_even_seconds, break_even_text(setting)
    return [
        setting.index,
        f"{setting.target:g}",
        f"{setting.recall:.4f}",
        duration(setting.batch_seconds),
        f"{setting.speedup:,.2f}x",
        queries,
        queries if seconds is None else duration(seconds),
    ]


def _aligned(table: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in table
    )
