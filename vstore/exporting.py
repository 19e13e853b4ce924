"""Writes a store's rows to a file."""

import itertools
import logging
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from vstore import formats
from vstore.api.reading import View, Where
from vstore.errors import InvalidInputError
from vstore.formats.batches import (
    MAX_DICTS,
    Batch,
    Contents,
    Settings,
    batch_rows,
    spans,
)
from vstore.progress import ProgressOption, check_progress
from vstore.storage.replacing import replacing

_logger = logging.getLogger(__name__)


def export_view(
    view: View,
    attrs: Mapping[str, Any],
    file: str | os.PathLike[str],
    where: Where,
    progress: ProgressOption,
) -> int:
    """The file appears whole or not at all. Some formats read `view` twice: pass a snapshot."""
    path, report, rows = check_file(file), check_progress(progress), view.count(where)

    def batches() -> Iterator[Batch]:
        records = view.scan(where)
        for span in spans(rows, min(batch_rows(view.dim), MAX_DICTS)):
            part = list(itertools.islice(records, span.stop - span.start))
            vectors = np.array([record.vector for record in part], view.dtype)
            yield Batch(
                vectors.reshape(-1, view.dim),
                [record.id for record in part],
                [record.metadata for record in part],
            )
            if report:
                report("exporting", span.stop, rows)

    contents = Contents(
        batches,
        lambda: (record.metadata for record in view.scan(where)),
        rows,
        view.dim,
        has_text_ids(view),
        Settings(view.metric, view.dtype, dict(attrs)),
    )
    with formats.naming(path):
        write = formats.writer_for(path)
    with replacing(path) as draft:
        write(draft, contents)
    _logger.info("exported %d rows to %s", rows, path)
    return rows


def has_text_ids(view: View) -> bool:
    return any(isinstance(record.id, str) for record in view.scan(limit=1))


def check_file(file: object) -> Path:
    if not isinstance(file, str | os.PathLike) or "\0" in os.fsdecode(file):
        raise InvalidInputError(f"expected the path of a file; got {file!r:.80}")
    return Path(os.fsdecode(file))
