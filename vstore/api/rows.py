"""Checks the vectors and metadata of a write, a piece at a time as they are read."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, Final

from vstore.errors import InvalidInputError
from vstore.formats.batches import Encoded
from vstore.matrices import as_matrix, checked_blocks
from vstore.metadata import MetadataEncoder, encode_plain_rows
from vstore.metrics import Metric
from vstore.vectors import Array

_FEW_ROWS: Final = 8
_ROWS_PER_STEP: Final = 4096


def check_vectors(vectors: Any, rows: int, dim: int, dtype: str, metric: Metric) -> Iterator[Array]:
    matrix = as_matrix(vectors, dim, "vectors")
    if len(matrix) != rows:
        raise InvalidInputError(f"expected a vector for each of {rows} ids; got {len(matrix)}")
    return checked_blocks(matrix, dtype, metric, "vectors")


def check_metadata(metadata: Any, rows: int) -> Iterable[bytes]:
    """Each row's encoded metadata, or an empty list if there is none."""
    if metadata is None:
        return []
    if type(metadata) is Encoded:
        _require_count(len(metadata), rows)
        return metadata.data
    if isinstance(metadata, Mapping):
        metadata = [metadata]
    elif isinstance(metadata, str | bytes) or not isinstance(metadata, Iterable):
        raise InvalidInputError(
            f"metadata must be a dict for each row; got {type(metadata).__name__}"
        )
    # An iterator may be slow, or yield one dict again and again, so it is encoded at once.
    if not isinstance(metadata, list):
        _require_count(len(encoded := _encode_each(metadata, 0)), rows)
        return encoded
    _require_count(len(metadata), rows)
    return _encode_list(metadata, 0) if rows <= _ROWS_PER_STEP else _LongList(metadata.copy())


class _LongList:
    """Encodes as it is read, so that a write never holds all of its metadata twice."""

    def __init__(self, dicts: list[Any]) -> None:
        self._dicts = dicts

    def __iter__(self) -> Iterator[bytes]:
        return chain.from_iterable(
            _encode_list(self._dicts[first : first + _ROWS_PER_STEP], first)
            for first in range(0, len(self._dicts), _ROWS_PER_STEP)
        )


def _require_count(found: int, rows: int) -> None:
    if found != rows:
        raise InvalidInputError(f"expected metadata for each of {rows} ids; got {found}")


def _encode_list(dicts: list[Any], first_row: int) -> list[bytes]:
    plain = encode_plain_rows(dicts) if len(dicts) > _FEW_ROWS else None
    return plain or _encode_each(dicts, first_row)


def _encode_each(dicts: Iterable[object], first_row: int) -> list[bytes]:
    encode, encoded = MetadataEncoder().encode, list[bytes]()
    try:
        for metadata in dicts:
            encoded.append(encode(metadata))
    except InvalidInputError as error:
        raise InvalidInputError(f"row {first_row + len(encoded)}: metadata {error}") from None
    return encoded
