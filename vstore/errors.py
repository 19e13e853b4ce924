"""Every error that vstore raises."""


class VStoreError(Exception):
    """The base of all vstore errors."""


class InvalidInputError(VStoreError, ValueError):
    """An argument or an input file was refused, and nothing changed."""


class DuplicateIdError(InvalidInputError):
    """An id exists already, or stands twice in one write."""


class StoreNotFoundError(VStoreError):
    """There is no store at the path."""


class ReadOnlyError(VStoreError):
    """A write was tried through a read-only handle."""


class ClosedError(VStoreError):
    """The store, snapshot or transaction has ended."""


class BusyError(VStoreError):
    """Another writer held its turn for longer than the timeout."""


class StorageError(VStoreError):
    """The disk is full, or the operating system reported an error."""


class CorruptionError(VStoreError):
    """Stored data is missing or fails its checksum."""


class DeviceError(VStoreError):
    """The GPU is missing, lacks memory, or failed."""


class FormatVersionError(VStoreError):
    """The store was written in a format that this release cannot read."""
