"""The small mapping that an application keeps with its store."""

from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import replace
from typing import Any

from vstore.engine.engine import Engine
from vstore.errors import InvalidInputError
from vstore.metadata import decode_metadata, encode_metadata
from vstore.storage.locks import leaving_no_lock

# They travel in the manifest, which every open reads.
MAX_ATTRS_BYTES = 1 << 20


class Attrs(MutableMapping[str, Any]):
    """Holds what metadata holds. Each change is a durable write; values read are copies."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def __getitem__(self, key: str) -> Any:
        return self._read()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())

    def __setitem__(self, key: str, value: Any) -> None:
        self.update({key: value})

    def __delitem__(self, key: str) -> None:
        self._change(lambda attrs: attrs.pop(key))

    def update(self, other: Any = (), /, **more: Any) -> None:
        """Sets all the keys in one write."""
        self._change(lambda attrs: attrs.update(other, **more))

    def __repr__(self) -> str:
        return repr(self._read())

    def _read(self) -> dict[str, Any]:
        return decode_metadata(self._engine.current().manifest.attrs)

    @leaving_no_lock
    def _change(self, edit: Callable[[dict[str, Any]], object]) -> None:
        with self._engine.writing() as draft:
            manifest = draft.snapshot.manifest
            attrs = decode_metadata(manifest.attrs)
            edit(attrs)
            encoded = encode_metadata(attrs, "attrs")
            if len(encoded) > MAX_ATTRS_BYTES:
                raise InvalidInputError(
                    f"attrs may take {MAX_ATTRS_BYTES} bytes at most; got {len(encoded)}"
                )
            draft.set_manifest(replace(manifest, attrs=encoded))
