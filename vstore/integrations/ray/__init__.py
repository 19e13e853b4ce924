"""A store in shards on a Ray cluster. Start with `ray.init`, and then `open`."""

from vstore.extras import require

require("ray", "a sharded store")

from vstore.integrations.ray.errors import NotShardableError, ShardUnavailableError  # noqa: E402
from vstore.integrations.ray.resharding import reshard  # noqa: E402
from vstore.integrations.ray.store import ShardedStore, open  # noqa: E402

__all__ = ["NotShardableError", "ShardUnavailableError", "ShardedStore", "open", "reshard"]
