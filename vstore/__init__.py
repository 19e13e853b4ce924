"""An embedded, on-disk vector store. Start with `vstore.open`."""

import logging

from vstore.advice.results import Advice, Setting, Shortfall
from vstore.api.folders import repair, verify
from vstore.api.hits import BatchHits, Hit, Hits
from vstore.api.reading import View
from vstore.api.tables import Scan
from vstore.api.writing import Transaction
from vstore.errors import (
    BusyError,
    ClosedError,
    CorruptionError,
    DeviceError,
    DuplicateIdError,
    FormatVersionError,
    InvalidInputError,
    ReadOnlyError,
    StorageError,
    StoreNotFoundError,
    VStoreError,
)
from vstore.extras import MissingExtraError
from vstore.importing import Imported, import_file
from vstore.records import Evaluation, IndexInfo, Record, Repair, StoreInfo, Verification
from vstore.store import Store, open

logging.getLogger(__name__).addHandler(logging.NullHandler())

__all__ = [
    "Advice",
    "BatchHits",
    "BusyError",
    "ClosedError",
    "CorruptionError",
    "DeviceError",
    "DuplicateIdError",
    "Evaluation",
    "FormatVersionError",
    "Hit",
    "Hits",
    "Imported",
    "IndexInfo",
    "InvalidInputError",
    "MissingExtraError",
    "ReadOnlyError",
    "Record",
    "Repair",
    "Scan",
    "Setting",
    "Shortfall",
    "StorageError",
    "Store",
    "StoreInfo",
    "StoreNotFoundError",
    "Transaction",
    "VStoreError",
    "Verification",
    "View",
    "import_file",
    "open",
    "repair",
    "verify",
]
