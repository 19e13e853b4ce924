"""Checks the ids that a caller passes."""

from collections.abc import Iterable, Sized
from typing import Any

import numpy as np

from vstore.engine.changes import NO_IDS, Ids, RawId
from vstore.engine.draft import MAX_ROWS
from vstore.errors import DuplicateIdError, InvalidInputError

MAX_ID_BYTES = 4096
_INT64 = range(-(2**63), 2**63)


def is_one_id(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim == 0
    return isinstance(value, str | bytes | bytearray) or not isinstance(value, Iterable)


def check_id(value: object) -> RawId:
    if isinstance(value, str):
        try:
            name = value.encode()
        except UnicodeEncodeError:
            raise InvalidInputError(f"an id must be valid Unicode; got {value!r:.80}") from None
        if not 0 < len(name) <= MAX_ID_BYTES:
            raise InvalidInputError(f"an id must have 1 to {MAX_ID_BYTES} bytes; got {len(name)}")
        return name
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        if int(value) not in _INT64:
            raise InvalidInputError("an int id must fit 64 signed bits; got one that does not")
        return int(value)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return check_id(value.item())
    raise InvalidInputError(f"an id must be a str or an int; got {type(value).__name__}")


def check_ids(ids: Any) -> Ids:
    """One id or many, all of one kind."""
    if is_one_id(ids):
        return _check_each([ids])
    if isinstance(ids, Sized) and len(ids) > MAX_ROWS:
        raise InvalidInputError(f"a store holds at most {MAX_ROWS} rows; got {len(ids)} ids")
    if isinstance(ids, range) and ids.start in _INT64 and ids.stop in _INT64:
        ids = np.fromiter(ids, np.int64, len(ids))
    if not hasattr(ids, "__array__"):
        return _check_each(list(ids))
    array = np.asarray(ids)
    if array.ndim > 1:
        raise InvalidInputError(f"ids must be a flat sequence; got the shape {array.shape}")
    array = array.reshape(-1)
    if array.dtype.kind == "i" or (array.dtype.kind == "u" and array.max(initial=0) < _INT64.stop):
        return Ids(array.astype(np.int64))
    return _check_each(array.tolist() if array.dtype.kind not in "mM" else list(array))


def check_distinct_ids(ids: Any, has_vectors: bool = True) -> Ids:
    if has_vectors and isinstance(ids, set | frozenset):
        raise InvalidInputError("ids that go with vectors need an order, as in a list; got a set")
    checked = check_ids(ids)
    if len(checked) > 1:
        keys = np.sort(checked.keys)
        repeated = keys[1:][keys[1:] == keys[:-1]]
        if len(repeated):
            _refuse_repeat(checked, np.flatnonzero(np.isin(checked.keys, repeated)).tolist())
    return checked


def _refuse_repeat(ids: Ids, suspects: list[int]) -> None:
    """Raises unless the suspects are different strings that only share a key."""
    first_rows: dict[RawId, int] = {}
    for row in suspects:
        first = first_rows.setdefault(ids.raw(row), row)
        if first != row:
            raise DuplicateIdError(
                f"row {row}: the id {ids.shown(row)!r} stands in row {first} of this write too"
            )


def _check_each(ids: list[Any]) -> Ids:
    if not ids:
        return NO_IDS
    if quick := _check_uniform(ids):
        return quick
    raw_ids: list[Any] = []
    for row, value in enumerate(ids):
        try:
            raw_ids.append(check_id(value))
        except InvalidInputError as error:
            raise InvalidInputError(f"row {row}: {error}") from None
        if type(raw_ids[row]) is not type(raw_ids[0]):
            raise InvalidInputError(
                f"row {row}: ids must be all str or all int; got {value!r} after {ids[0]!r}"
            )
    if isinstance(raw_ids[0], bytes):
        return Ids.of_names(raw_ids)
    return Ids(np.array(raw_ids, np.int64))


def _check_uniform(ids: list[Any]) -> Ids | None:
    """The usual lists, without a Python loop. None where a closer look is needed."""
    types = set(map(type, ids))
    try:
        if types == {int}:
            return Ids(np.array(ids, np.int64))
        if types == {str}:
            names = list(map(str.encode, ids))
            if all(names) and max(map(len, names)) <= MAX_ID_BYTES:
                return Ids.of_names(names)
    except (OverflowError, UnicodeEncodeError):
        pass
    return None
