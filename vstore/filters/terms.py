"""Turns decoded metadata into terms, a field at a time."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from enum import IntEnum
from functools import reduce
from itertools import chain, compress, repeat
from operator import floordiv, sub
from typing import Any, Final, NamedTuple

import numpy as np

from vstore.filters.postings import KIND_BITS, Kind, Table, grouped, sort_postings
from vstore.filters.strings import Strings, distinct, offsets_of
from vstore.filters.tree import ID_PATH, Path
from vstore.metadata import KeyColumn, by_key
from vstore.vectors import Array

# Longer strings are cut, so that a text is not stored twice. Filters settle those in the rows.
MAX_STRING_BYTES: Final = 128
ID_NAME: Final = b"$id"
EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND: Final = timedelta(microseconds=1)
_MAX_NAME_BYTES: Final = 128
INT64_END: Final = 2**63
_NO_KEYS: Final = np.empty(0, np.int64)


class Mark(IntEnum):
    """The keys of values that have no order. A list's elements are terms too."""

    NONE = 0
    NAN = 1
    DICT = 2
    LIST = 3
    EMPTY_LIST = 4
    LIST_IN_LIST = 5


class Batch(NamedTuple):
    """Values of one kind in one field: int64 keys, or strings."""

    name: bytes
    kind: Kind
    docs: Array
    values: Any


def _child_name(parent: bytes, key: str) -> bytes:
    name = parent + b"." + key.encode(errors="surrogatepass")
    if len(name) <= _MAX_NAME_BYTES:
        return name
    import hashlib  # This loads OpenSSL.

    return b"#" + hashlib.blake2s(name).digest()


def name_of(path: Path) -> bytes:
    name = ID_NAME if path == ID_PATH else b""
    for step in path:
        name = _child_name(name, step)
    return name


def float_keys(floats: Array) -> Array:
    """Ints in the floats' order. Adding zero makes the two zeros one."""
    bits = (floats + 0.0).view(np.int64)
    keys: Array = bits ^ (bits >> 63 & INT64_END - 1)
    return keys


def batches_of(columns: Iterable[KeyColumn], parent: bytes = b"") -> Iterator[Batch]:
    """A key with dots is filed under the path that it spells."""
    for key, docs, values in columns:
        yield from _batches(reduce(_child_name, key.split("."), parent), values, docs, Mark.LIST)


def _batches(name: bytes, values: list[Any], docs: Array, list_mark: Mark) -> Iterator[Batch]:
    types = set(map(type, values))
    if len(types) != 1:
        for wanted in types:
            chosen = [type(value) is wanted for value in values]
            yield from _batches(name, list(compress(values, chosen)), docs[chosen], list_mark)
        return
    kind = types.pop()
    if kind is dict:
        yield _marks(name, docs, Mark.DICT)
        yield from batches_of(by_key(values, docs), name)
    elif kind is list:
        yield _marks(name, docs, list_mark)
        if list_mark is Mark.LIST:
            sizes = np.fromiter(map(len, values), np.int64, len(values))
            yield _marks(name, docs[sizes == 0], Mark.EMPTY_LIST)
            owners = np.repeat(docs, sizes)
            yield from _batches(name, list(chain.from_iterable(values)), owners, Mark.LIST_IN_LIST)
    else:
        yield from _scalar_batches(name, kind, values, docs)


def _scalar_batches(name: bytes, kind: type, values: list[Any], docs: Array) -> Iterator[Batch]:
    if kind is str or kind is bytes:
        yield Batch(name, Kind.TEXT if kind is str else Kind.BYTES, docs, values)
    elif kind is bool:
        yield Batch(name, Kind.BOOL, docs, np.array(values, np.int64))
    elif kind is datetime:
        times = map(floordiv, map(sub, values, repeat(EPOCH)), repeat(MICROSECOND))
        yield Batch(name, Kind.TIME, docs, np.fromiter(times, np.int64, len(values)))
    elif kind is float:
        floats = np.array(values)
        nan = np.isnan(floats)
        yield _marks(name, docs[nan], Mark.NAN)
        yield Batch(name, Kind.FLOAT, docs[~nan], float_keys(floats[~nan]))
    elif kind is int:
        try:
            yield Batch(name, Kind.INT, docs, np.array(values, np.int64))
        except OverflowError:
            ints = np.array(values, object)
            huge = ints >= INT64_END
            yield Batch(name, Kind.INT, docs[~huge], ints[~huge].astype(np.int64))
            yield Batch(name, Kind.HUGE_INT, docs[huge], (ints[huge] - INT64_END).astype(np.int64))
    else:
        yield _marks(name, docs, Mark.NONE)


def _marks(name: bytes, docs: Array, mark: Mark) -> Batch:
    return Batch(name, Kind.MARK, docs, np.full(len(docs), mark, np.int64))


def rank_names(batches: Sequence[Batch]) -> tuple[Array, Array, Array]:
    """A table's `names` and `name_bounds`, and the rank of each batch's name."""
    names = sorted({batch.name for batch in batches})
    ranks = {name: rank for rank, name in enumerate(names)}
    return (
        np.frombuffer(b"".join(names), np.uint8),
        offsets_of(list(map(len, names))),
        np.array([ranks[batch.name] for batch in batches], np.int64),
    )


def value_table(batches: Sequence[Batch], doc_count: int) -> Table:
    """The table of a few ten thousand documents at most, or of one field."""
    numbered = [batch for batch in batches if batch.kind < Kind.TEXT]
    texts = [batch for batch in batches if batch.kind is Kind.TEXT]
    blobs = [batch for batch in batches if batch.kind is Kind.BYTES]
    runs = [
        Strings.of_texts(list(chain.from_iterable(batch.values for batch in texts))),
        Strings.of_bytes(list(chain.from_iterable(batch.values for batch in blobs))),
    ]
    strings, string_bounds, string_ranks = distinct(*(run.cut(MAX_STRING_BYTES) for run in runs))
    batches = [*numbered, *texts, *blobs]
    names, name_bounds, name_ranks = rank_names(batches)
    groups = name_ranks << KIND_BITS | np.array([batch.kind for batch in batches], np.int64)
    groups, group_ranks = np.unique(groups, return_inverse=True)
    keys = np.concatenate([*(batch.values for batch in numbered), string_ranks])
    keys, key_ranks = np.unique(keys, return_inverse=True)
    terms = np.repeat(group_ranks * len(keys), [len(batch.docs) for batch in batches]) + key_ranks
    docs = np.concatenate([_NO_KEYS, *(batch.docs for batch in batches)])
    terms, bounds, docs, _ = sort_postings(terms, docs, doc_count)
    group_ranks, key_ranks = np.divmod(terms, len(keys))
    groups, group_bounds = grouped(groups[group_ranks])
    keys = keys[key_ranks]
    return Table(
        names, name_bounds, strings, string_bounds, groups, group_bounds, keys, bounds, docs
    )
