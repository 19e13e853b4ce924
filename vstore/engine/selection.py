"""Which rows a filter lets through."""

from functools import cached_property

import numpy as np

from vstore.engine import bitmaps, gathering
from vstore.engine.segments import Segments, remember, segments_of
from vstore.engine.snapshot import Snapshot
from vstore.filters import Filter
from vstore.filters.matches import NO_DOCS
from vstore.kernels.program import ACCEPT, REJECT, Program
from vstore.vectors import Array

# Bounds the memory of remembered filters.
_MOST_LISTED_PER_ROW = 8


class Selection:
    """The live rows of one snapshot that match one filter. It lists them only when asked to."""

    def __init__(self, segments: Segments, where: Filter) -> None:
        self._segments = segments
        self._matches = [segment.match(where) for segment in segments.ranged]
        self._listed = segments.listed_rows(where)
        self._rows: Array | None = None
        self.skipped = segments.skipped
        # About how many rows match.
        self.size: float = len(self._listed) + segments.kept_share * sum(
            [match.size for match in self._matches]
        )

    def count(self) -> int:
        if self._rows is not None:
            return len(self._rows)
        segments = self._segments
        total = len(self._listed) + sum(match.count() for match in self._matches)
        if len(segments.skipped):
            for segment, match, skipped in zip(
                segments.ranged, self._matches, segments.skipped_docs, strict=True
            ):
                if match.work < len(skipped):
                    lost = bitmaps.has_rows(segments.skipped, match.docs() + segment.first_row)
                else:
                    lost = match.test(skipped)
                total -= int(np.count_nonzero(lost))
        return total

    def rows(self) -> Array:
        """Distinct int32, in any order."""
        if self._rows is None:
            segments, runs = self._segments, []
            for segment, match in zip(segments.ranged, self._matches, strict=True):
                if len(docs := match.docs()):
                    runs.append(docs + segment.first_row if segment.first_row else docs)
            rows = runs[0] if len(runs) == 1 else np.concatenate([NO_DOCS, *runs])
            if len(segments.skipped):
                rows = bitmaps.without(segments.skipped, rows)
            self._rows = np.concatenate([rows, self._listed]) if len(self._listed) else rows
            segments.rows_listed += len(self._rows)
        return self._rows

    @cached_property
    def ascending(self) -> Array:
        return np.sort(self.rows())

    def between(self, start: int, stop: int) -> Array:
        """The rows of a range, ascending. It tests them, and lists no others."""
        runs = [self._listed[slice(*self._listed.searchsorted([start, stop]))]]
        for segment, match in zip(self._segments.ranged, self._matches, strict=True):
            first = segment.first_row
            docs = np.arange(max(start - first, 0), min(stop - first, segment.doc_count))
            if len(docs):
                rows = docs[match.test(docs)] + first
                runs.append(rows[~bitmaps.has_rows(self.skipped, rows)])
        return np.sort(np.concatenate(runs))

    def program(self) -> Program:
        """For kernels, together with the segments' `skipped`. Valid while the selection lives."""
        program = Program(self._listed, len(self._matches))
        for number, segment in enumerate(self._segments.ranged):
            first_test = self._matches[number].emit(program, ACCEPT, REJECT)
            first = segment.first_row
            program.set_part(number, first, first + segment.doc_count, first_test)
        return program


def select(snapshot: Snapshot, where: Filter) -> Selection:
    selection = snapshot.selections.get(where)
    if selection is None:
        _require_id_kinds(snapshot, where)
        segments = segments_of(snapshot)
        if segments.rows_listed > _MOST_LISTED_PER_ROW * snapshot.rows:
            segments.rows_listed = 0
            snapshot.selections.clear()
            snapshot.filtered_routes.clear()
        selection = Selection(segments, where)
        remember(snapshot.selections, where, selection)
    return selection


def matching_rows(snapshot: Snapshot, where: Filter | None) -> Array:
    """Ascending int64."""
    if where is None:
        return snapshot.live_rows()
    return select(snapshot, where).ascending.astype(np.int64)


def matching(snapshot: Snapshot, where: Filter, rows: Array) -> Array:
    """Whether each row matches. It decodes them, which suits a write that has named its rows."""
    _require_id_kinds(snapshot, where)
    passed: list[bool] = []
    for page in gathering.pages_of(snapshot, rows):
        ids, metadata = gathering.ids_at(snapshot, page), gathering.metadata_at(snapshot, page)
        passed += map(where.matches, ids, metadata)
    return np.array(passed, bool)


def _require_id_kinds(snapshot: Snapshot, where: Filter) -> None:
    """An id of the other kind would equal none, so a delete by `$ne` would spare no row."""
    if int in where.id_types:
        snapshot.require_id_kind("int")
    if str in where.id_types:
        snapshot.require_id_kind("str")
