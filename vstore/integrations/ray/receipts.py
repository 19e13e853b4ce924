"""Makes a write that is sent twice happen once, and report the same both times.

Ray repeats a call whose actor died, though it may have committed first. So each write carries a
ticket, and the shard saves that with the result in the write's own commit. A thread has one write
under way at a time, so a shard needs only each thread's latest receipt.
"""

import os
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from typing import Final, NamedTuple

from xxhash import xxh3_128

from vstore.engine.draft import Draft
from vstore.engine.snapshot import Snapshot
from vstore.metadata import decode_metadata, encode_metadata

RECEIPTS_KEY: Final = "vstore.receipts"
# They travel in the manifest, so those of the threads that wrote longest ago are dropped.
_MOST_RECEIPTS: Final = 512


class Ticket(NamedTuple):
    writer: str
    serial: int


class _Writer(threading.local):
    def __init__(self) -> None:
        self.name = os.urandom(8).hex()
        self.serial = 0
        # The digest of the last write, if it was an `add` that failed.
        self.unfinished: bytes | None = None


_writer = _Writer()


def new_ticket() -> Ticket:
    _writer.serial += 1
    _writer.unfinished = None
    return Ticket(_writer.name, _writer.serial)


@contextmanager
def resumable_ticket(write: object) -> Iterator[Ticket]:
    """Repeating a failed write gets its ticket again, so that only the other shards act on it."""
    if _writer.unfinished is None or _writer.unfinished != _digest(write):
        new_ticket()
    try:
        yield Ticket(_writer.name, _writer.serial)
    except BaseException:
        _writer.unfinished = _digest(write)
        raise
    _writer.unfinished = None


def saved_result(snapshot: Snapshot, ticket: Ticket) -> int | None:
    """None if the write is still to do. One that its writer has gone past counts as done."""
    receipts = decode_metadata(snapshot.manifest.attrs).get(RECEIPTS_KEY, {})
    serial, result = receipts.get(ticket.writer, (0, 0))
    return int(result) if serial >= ticket.serial else None


def apply_once(draft: Draft, ticket: Ticket, edit: Callable[[], int | None]) -> int:
    if (result := saved_result(draft.snapshot, ticket)) is not None:
        return result
    result = edit() or 0
    manifest = draft.snapshot.manifest
    attrs = decode_metadata(manifest.attrs)
    others = [item for item in attrs.get(RECEIPTS_KEY, {}).items() if item[0] != ticket.writer]
    receipts = [*others, (ticket.writer, [ticket.serial, result])]
    attrs[RECEIPTS_KEY] = dict(receipts[-_MOST_RECEIPTS:])
    draft.set_manifest(replace(manifest, attrs=encode_metadata(attrs, "attrs")))
    return result


def _digest(value: object) -> bytes:
    digest = xxh3_128()
    pickler = pickle.Pickler(SimpleNamespace(write=digest.update), protocol=4)
    pickler.fast = True  # Equal values then give equal bytes, whether or not they are one object.
    pickler.dump(value)
    return digest.digest()
