"""Reads every committed byte of a store against its checksum: to report on it, or to copy it."""

import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Final, NamedTuple

from vstore.errors import CorruptionError, InvalidInputError
from vstore.kernels.workers import Workers
from vstore.storage import files
from vstore.storage.arrays import ArrayFile
from vstore.storage.blocks import HUGE_PAGE_BYTES, CheckedBytes
from vstore.storage.columns import SUMS_SUFFIX, Column
from vstore.storage.creation import creating, finish_creation
from vstore.storage.journal import News
from vstore.storage.manifest import Manifest
from vstore.storage.recovery import read_checked

_PIECE_BYTES: Final = 8 * HUGE_PAGE_BYTES


@dataclass
class Findings:
    # Of the marker or LMDB. Nothing else can be checked then.
    journal_problem: str | None = None
    # By file name.
    problems: dict[str, str] = field(default_factory=dict)
    # The index that each index file belongs to.
    index_names: dict[str, str] = field(default_factory=dict)

    def all_problems(self) -> list[str]:
        return [self.journal_problem] if self.journal_problem else list(self.problems.values())

    def all_indexes(self) -> list[str]:
        return list(dict.fromkeys(self.index_names.values()))

    def damaged_indexes(self) -> list[str]:
        names = self.index_names
        return list(dict.fromkeys(names[file] for file in self.problems if file in names))


class _Mapped(NamedTuple):
    news: News
    manifest: Manifest
    # By file name.
    files: dict[str, CheckedBytes]
    unmapped: dict[str, str]

    def pieces(self, phase: str, workers: Workers) -> Iterator[tuple[str, int, int]]:
        total, done = sum(file.extent.length for file in self.files.values()), 0
        for name, file in self.files.items():
            for start in range(0, file.extent.length, _PIECE_BYTES):
                workers.report(phase, done + start, total)
                yield name, start, min(start + _PIECE_BYTES, file.extent.length)
            done += file.extent.length
        workers.report(phase, total, total)


def _map_all(folder: str, timeout: float) -> _Mapped:
    """One state's files. Once they are mapped, writers may remove them."""
    news = read_checked(folder, timeout)
    while True:
        manifest = news.manifest
        assert manifest
        mapped = _Mapped(news, manifest, {}, {})
        for name, open_file in _openers(folder, manifest).items():
            try:
                mapped.files[name] = open_file()
            except CorruptionError as error:
                mapped.unmapped[name] = str(error)
        if not mapped.unmapped:
            return mapped
        news = read_checked(folder, timeout)
        if news.head.manifest_commit == mapped.news.head.manifest_commit:
            return mapped


def _openers(folder: str, manifest: Manifest) -> dict[str, Callable[[], CheckedBytes]]:
    columns = {manifest.column_file(name): extent for name, extent in manifest.columns.items()}
    return {
        **{name: partial(Column, os.path.join(folder, name), e) for name, e in columns.items()},
        **{entry.name: partial(ArrayFile, folder, entry) for entry in manifest.array_entries()},
    }


def examine(folder: str, timeout: float, workers: Workers) -> Findings:
    try:
        mapped = _map_all(folder, timeout)
    except CorruptionError as error:
        return Findings(journal_problem=str(error))
    problems = dict(mapped.unmapped)
    for name, start, stop in mapped.pieces("verifying", workers):
        try:
            mapped.files[name].read(start, stop)
        except CorruptionError as error:
            problems.setdefault(name, str(error))
    indexes = {file.name: name for name, file in mapped.manifest.index_files()}
    return Findings(None, problems, indexes)


def back_up(folder: str, target: str, timeout: float, workers: Workers) -> None:
    """`target` becomes a store only once it is complete and synced."""
    if os.path.commonpath([folder, target]) == folder:
        raise InvalidInputError(f"a backup must lie outside its store {folder}; got {target}")
    mapped = _map_all(folder, timeout)
    for problem in mapped.unmapped.values():
        raise CorruptionError(f"{problem}; repair the store first")
    mode = stat.S_IMODE(files.require_size(folder, 0).st_mode) | stat.S_IRWXU
    with creating(target, timeout, mode) as is_vacant:
        if not is_vacant:
            raise InvalidInputError(f"a backup needs a new or empty folder; {target} is a store")
        for name, start, stop in mapped.pieces("copying", workers):
            path = os.path.join(target, name)
            files.write_at(path, start, mapped.files[name].read(start, stop))
            files.start_writing_back(path)
        for name, file in mapped.files.items():
            # An array file's checksums follow its bytes.
            beside, offset = (
                (SUMS_SUFFIX, 0) if isinstance(file, Column) else ("", file.extent.length)
            )
            if len(file.sums()) or not beside:
                files.write_at(os.path.join(target, name + beside), offset, file.sums().tobytes())
        files.sync_all(target, mapped.manifest.files())
        finish_creation(target, mapped.manifest, mapped.news.changes)
