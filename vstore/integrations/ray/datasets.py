"""Loads a Ray Data dataset. Its tasks send their blocks straight to the shards."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from vstore.errors import InvalidInputError, VStoreError
from vstore.extras import require

require("pyarrow", "loading a Ray Data dataset")

from ray.data import Dataset, Datasink  # noqa: E402
from ray.data.block import BlockAccessor  # noqa: E402
from ray.exceptions import RayTaskError  # noqa: E402


class _Shards(Datasink):  # type: ignore[misc]
    """It upserts, since Ray repeats a task that was cut short."""

    def __init__(self, upsert: Callable[..., None], columns: Mapping[str, Any]) -> None:
        self._upsert, self._columns = upsert, columns
        self.rows = 0

    def write(self, blocks: Iterable[Any], ctx: object) -> None:
        for block in map(BlockAccessor.for_block, blocks):
            if block.num_rows():
                self._upsert(block.to_arrow(), **self._columns)

    def on_write_complete(self, write_result: Any) -> None:
        self.rows = int(write_result.num_rows)

    def get_name(self) -> str:
        return "vstore"


def load(dataset: Any, upsert: Callable[..., None], columns: Mapping[str, Any]) -> int:
    if not isinstance(dataset, Dataset):
        raise InvalidInputError(f"expected a Ray Data dataset; got {type(dataset).__name__}")
    sink = _Shards(upsert, columns)
    try:
        dataset.write_datasink(sink)
    except RayTaskError as error:
        if isinstance(error.cause, VStoreError):
            message = f"in a block of the dataset, {error.cause}; other blocks may be written"
            raise type(error.cause)(message) from error
        raise
    return sink.rows
