"""An embedded, on-disk vector store. Start with `vstore.open`."""

from vstore.api.hits import BatchHits, Hit, Hits
from vstore.api.reading import View
from vstore.api.writing import Transaction
from vstore.errors import (
    BusyError,
    ClosedError,
    CorruptionError,
    DuplicateIdError,
    FormatVersionError,
    InvalidInputError,
    ReadOnlyError,
    StorageError,
    StoreNotFoundError,
    VStoreError,
)
from vstore.importing import import_file
from vstore.records import Evaluation, IndexInfo, Record, StoreInfo
from vstore.store import Store, open

__all__ = [
    "BatchHits",
    "BusyError",
    "ClosedError",
    "CorruptionError",
    "DuplicateIdError",
    "Evaluation",
    "FormatVersionError",
    "Hit",
    "Hits",
    "IndexInfo",
    "InvalidInputError",
    "ReadOnlyError",
    "Record",
    "StorageError",
    "Store",
    "StoreInfo",
    "StoreNotFoundError",
    "Transaction",
    "VStoreError",
    "View",
    "import_file",
    "open",
]
