"""Draws each index's speed-up and break-even count against recall. Needs matplotlib."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Final

from vstore.advice.results import EXACT, Setting
from vstore.errors import InvalidInputError
from vstore.extras import require

_FORMATS: Final = (".png", ".svg", ".pdf")
_PANEL_INCHES: Final = 3.2
_MARKERS: Final = "osD^v<>PX*"


def check_chart(file: str | os.PathLike[str]) -> None:
    """Cheap, so that a command can refuse before it measures."""
    path = Path(file).expanduser()
    if path.suffix.lower() not in _FORMATS:
        raise InvalidInputError(
            f"a plot's name must end in {', '.join(_FORMATS)}; got {path.name!r}"
        )
    if not path.parent.is_dir():
        raise InvalidInputError(f"there is no folder {path.parent} for the plot")
    require("matplotlib", "a plot")


def draw(settings: Sequence[Setting], title: str, file: str | os.PathLike[str]) -> None:
    check_chart(file)
    batches = sorted({setting.batch for setting in settings})
    targets = sorted({setting.target for setting in settings})
    names = dict.fromkeys(setting.index for setting in settings if setting.index != EXACT)
    size = _PANEL_INCHES * len(batches) + 1.5, 2 * _PANEL_INCHES
    # Without pyplot, no window opens and the caller's backend stays as it is.
    figure = require("matplotlib.figure", "a plot").Figure(size, layout="constrained")
    panels = figure.subplots(2, len(batches), sharex=True, sharey="row", squeeze=False)
    for batch, speedups, counts in zip(batches, *panels, strict=True):
        speedups.set(title=f"batches of {batch:,}", yscale="log")
        speedups.axhline(1, color="black", linewidth=0.8, label="exact search")
        counts.set(xlabel="recall", yscale="log")
        counts.set_xticks(range(len(targets)), [f"{target:g}" for target in targets])
        for number, name in enumerate(names):
            own = [s for s in settings if (s.index, s.batch) == (name, batch)]
            style = {
                "color": f"C{number}",
                "marker": _MARKERS[number % len(_MARKERS)],
                "label": name,
            }
            places = [targets.index(s.target) for s in own]
            speedups.plot(places, [s.speedup for s in own], **style)
            counts.plot(places, [s.break_even_queries or float("nan") for s in own], **style)
    if not any(setting.break_even_queries for setting in settings):
        panels[1, 0].set_ylim(1, 10)  # A logarithmic axis cannot scale itself to nothing.
    panels[0, 0].set_ylabel("speed-up over exact search")
    panels[1, 0].set_ylabel("break-even queries (no point: never)")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside right center")
    figure.suptitle(title)
    figure.savefig(file)
