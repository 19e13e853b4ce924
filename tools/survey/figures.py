"""What a survey finds, and the file that keeps it: one JSON object a line."""

import json
from pathlib import Path
from typing import NamedTuple

# The start of an absence that is no failure.
TOO_SLOW = "takes too long to index the "


class Figure(NamedTuple):
    store: str
    scenario: str
    rows: int
    call: str
    # None if the call has no time. `absence` then says why.
    seconds: float | None
    # The least time that the machine allows, and the name of its largest part.
    least_seconds: float = 0.0
    limit: str = ""
    # How far private memory rose.
    memory: int = 0
    # Of searches after this call, if it made the index.
    recall: float | None = None
    absence: str = ""


class Figures:
    """A figure replaces an earlier one of the same store, scenario, size and call."""

    def __init__(self, file: Path | None) -> None:
        self._file = file
        lines = file.read_text().splitlines() if file and file.exists() else []
        self._figures = {f[:4]: f for f in (Figure(**json.loads(line)) for line in lines)}

    def add(self, figure: Figure) -> None:
        self._figures[figure[:4]] = figure
        if self._file:
            with self._file.open("a") as file:
                print(json.dumps(figure._asdict()), file=file)

    def all(self) -> list[Figure]:
        return list(self._figures.values())
