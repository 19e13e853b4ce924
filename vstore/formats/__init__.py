"""Files from and for other programs. A file's suffix names its format."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Final

import numpy as np

from vstore.errors import InvalidInputError
from vstore.extras import require
from vstore.formats import fbin, npy, vecs
from vstore.formats.batches import Choices, Contents, Source, read_ahead
from vstore.formats.mapping import Matrix
from vstore.vectors import Array

__all__ = [
    "SUFFIXES",
    "check_file",
    "holds_only_vectors",
    "keeps_settings",
    "naming",
    "open_source",
    "read_vectors",
    "writer_for",
]

_MAPPERS: Final[dict[str, Callable[[Path], Matrix]]] = {
    **dict.fromkeys(vecs.COMPONENT_TYPES, vecs.map_vecs),
    **dict.fromkeys(fbin.COMPONENT_TYPES, fbin.map_fbin),
    ".npy": npy.map_npy,
}
_JSONL: Final = (".jsonl", ".ndjson")
_CSV: Final = (".csv", ".tsv")
_PARQUET: Final = (".parquet", ".pq")
_HDF5: Final = (".hdf5", ".h5")
SUFFIXES: Final = (*_MAPPERS, *_JSONL, *_CSV, *_PARQUET, *_HDF5)

_Reader = Callable[[Path, Choices], Source]
_Writer = Callable[[Path, Contents], None]


def check_file(file: object) -> Path:
    if not isinstance(file, str | os.PathLike) or "\0" in os.fsdecode(file):
        raise InvalidInputError(f"expected the path of a file; got {file!r:.80}")
    return Path(os.path.expanduser(os.fsdecode(file)))


def read_vectors(file: str | os.PathLike[str], *, queries: bool = False) -> Array:
    """A file's vectors as (rows, dim), mapped where the format allows. Values are not checked.

    With `queries`, a file of ann-benchmarks gives its test set.
    """
    path = Path(file)
    with naming(path):
        if holds_only_vectors(path):
            return _MAPPERS[_suffix(path)](_regular(path)).vectors()
        blocks = [batch.vectors for batch in open_source(path, Choices(queries=queries)).batches]
        if len({block.shape[1] for block in blocks}) != 1:
            raise InvalidInputError("expected at least one vector, and all of one dimension")
        return np.concatenate(blocks)


def open_source(path: Path, choices: Choices) -> Source:
    if not holds_only_vectors(path):
        return _table_format(path)[0](_regular(path), choices)
    if choices.id_column is not None or choices.vector_column is not None:
        raise InvalidInputError("this format has no columns to choose from")
    matrix = _MAPPERS[_suffix(path)](_regular(path))
    return Source(read_ahead(matrix.batches()), bare_rows=len(matrix.records))


def writer_for(path: Path) -> _Writer:
    if _suffix(path) in vecs.COMPONENT_TYPES:
        return lambda to, rows: vecs.write_vecs_blocks(to, rows.vectors())
    if _suffix(path) in fbin.COMPONENT_TYPES:
        return fbin.write_fbin
    return npy.write_npy if holds_only_vectors(path) else _table_format(path)[1]


def holds_only_vectors(path: Path) -> bool:
    return _suffix(path) in _MAPPERS


def keeps_settings(path: Path) -> bool:
    """Whether an export holds the store's metric and dtype."""
    return _suffix(path) in _PARQUET + _HDF5


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts the file's name before the message of whatever is wrong with it."""
    try:
        yield
    except InvalidInputError as error:
        raise type(error)(f"{path}: {error}") from None
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror or error}") from error


def _table_format(path: Path) -> tuple[_Reader, _Writer]:
    """Imports each format's code only now, to keep `import vstore` quick."""
    suffix = _suffix(path)
    if suffix in _JSONL:
        from vstore.formats.jsonl import read_jsonl, write_jsonl

        return read_jsonl, write_jsonl
    if suffix in _CSV:
        from vstore.formats.csv_reading import read_csv
        from vstore.formats.csv_writing import write_csv

        return read_csv, write_csv
    if suffix in _PARQUET:
        require("pyarrow", "Parquet")
        from vstore.formats.parquet_reading import read_parquet
        from vstore.formats.parquet_writing import write_parquet

        return read_parquet, write_parquet
    require("h5py", "HDF5")
    from vstore.formats.hdf5 import read_hdf5, write_hdf5

    return read_hdf5, write_hdf5


def _suffix(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise InvalidInputError(f"expected a name ending in {', '.join(SUFFIXES)}")
    return path.suffix.lower()


def _regular(path: Path) -> Path:
    """Opening a named pipe would block, so look before opening."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise InvalidInputError("expected a regular file")
    return path
