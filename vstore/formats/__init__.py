"""Files of vectors from other programs, read as memory-mapped (rows, dim) arrays."""

import os
from pathlib import Path

from vstore.errors import InvalidInputError
from vstore.formats.npy import read_npy
from vstore.formats.vecs import COMPONENT_TYPES, read_vecs
from vstore.vectors import Array

__all__ = ["read_vectors"]

_READERS = {**dict.fromkeys(COMPONENT_TYPES, read_vecs), ".npy": read_npy}


def read_vectors(file: str | os.PathLike[str]) -> Array:
    """Maps a file in the format that its suffix names. Its layout is checked, its values not."""
    path = Path(file)
    reader = _READERS.get(path.suffix.lower())
    if reader is None:
        raise InvalidInputError(f"{path}: expected a name ending in {', '.join(_READERS)}")
    return reader(path)
