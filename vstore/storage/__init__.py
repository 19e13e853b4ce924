"""LMDB, mapped files, checksums and locks. docs/format.md gives the bytes."""
