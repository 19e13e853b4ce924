"""The errors that only a sharded store raises."""

from vstore.errors import VStoreError


class ShardUnavailableError(VStoreError):
    """A shard's node, actor or files are gone, or it did not answer in time."""


class NotShardableError(VStoreError, NotImplementedError):
    """A call of `Store` whose promise cannot be kept across shards."""
