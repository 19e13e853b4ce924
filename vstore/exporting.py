"""Writes a store's rows to a file."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from vstore import formats
from vstore.api.options import check_filter
from vstore.api.reading import View, Where
from vstore.engine.changes import NO_INTS
from vstore.engine.gathering import id_buffers_at, metadata_at, page_rows, vectors_at
from vstore.engine.listing import matching_pages, next_rows
from vstore.engine.snapshot import Snapshot
from vstore.formats.batches import Contents, Page, Settings
from vstore.kernels.workers import Pool
from vstore.progress import ProgressOption, check_progress
from vstore.storage import files
from vstore.storage.replacing import replacing
from vstore.vectors import Array

_logger = logging.getLogger(__name__)

_SYNC_SECONDS = 0.005
_SYNC_BYTES = 4 << 20


def export_view(
    view: View,
    attrs: Mapping[str, Any],
    file: str | os.PathLike[str],
    where: Where,
    progress: ProgressOption,
) -> int:
    """The file appears whole or not at all. Some formats read `view` twice: pass a snapshot."""
    path, report, rows = formats.check_file(file), check_progress(progress), view.count(where)
    snapshot, compiled = view._current(), check_filter(where)
    furthest = -1

    def pages() -> Iterable[Array]:
        if rows > page_rows(snapshot):
            return matching_pages(snapshot, compiled)
        return [next_rows(snapshot, compiled, 0, rows) if rows else NO_INTS]

    def read(columns: Callable[[Snapshot, Array], Any], reported: bool = True) -> Iterator[Any]:
        nonlocal furthest
        done = 0
        for page in pages():
            yield columns(snapshot, page)
            done += len(page)
            if report and reported and done > furthest:  # A format may start again.
                report("exporting", furthest := done, rows)

    contents = Contents(
        partial(read, _page),
        partial(read, vectors_at),
        partial(read, metadata_at, reported=False),
        rows,
        view.dim,
        snapshot.has_names,
        Settings(view.metric, view.dtype, dict(attrs)),
    )
    with formats.naming(path):
        write = formats.writer_for(path)
    is_large = rows * snapshot.row_bytes > 2 * _SYNC_BYTES
    with replacing(path) as draft, _syncing(draft) if is_large else nullcontext():
        write(draft, contents)
    _logger.info("exported %d rows to %s", rows, path)
    return rows


@contextmanager
def _syncing(draft: Path) -> Iterator[None]:
    """Lets the disk work while the file is still being written."""
    written = threading.Event()

    def sync() -> None:
        synced = 0
        while not written.wait(_SYNC_SECONDS):
            if (size := draft.stat().st_size) > synced + _SYNC_BYTES:
                files.sync(str(draft))
                synced = size

    with Pool(1, "vstore-sync") as behind:
        syncing = behind.submit(sync)
        try:
            yield
        finally:
            written.set()
        syncing.result()


def _page(snapshot: Snapshot, rows: Array) -> Page:
    return Page(
        id_buffers_at(snapshot, rows), vectors_at(snapshot, rows), metadata_at(snapshot, rows)
    )
