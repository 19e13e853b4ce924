"""A sharded store's folder as one node sees it, and the shard that an id belongs to.

shards.json     the `Layout`; on every node, so that none mistakes lost shards for a new store
shard-3/        an ordinary store, whose attrs say which shard of which store it is
shard-3.home    the node that serves it; on a shared path, this keeps all others away
"""

import json
import os
import re
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Final, Literal

import numpy as np

import vstore
from vstore.api.folders import SHARDS_FILE
from vstore.engine.changes import Ids
from vstore.errors import CorruptionError, FormatVersionError, InvalidInputError
from vstore.integrations.ray.errors import ShardUnavailableError
from vstore.metrics import Metric
from vstore.storage import files
from vstore.storage.folder import has_store_files
from vstore.storage.locks import file_lock
from vstore.storage.replacing import replacing
from vstore.vectors import Array

LAYOUT_FILE: Final = SHARDS_FILE
IDENTITY_KEY: Final = "vstore.shard"
# It covers `shards_of` too.
_FORMAT: Final = 1
_SHARD_FOLDER: Final = re.compile(r"shard-(\d+)")
_VACANT_NAMES: Final = re.compile(r"shards\.json|\.vstore-.*|lost\+found")
_STORE_NAMES: Final = re.compile(rf"shard-\d+(\.home)?|{_VACANT_NAMES.pattern}")
_LOCK_SECONDS: Final = 60.0


@dataclass(frozen=True)
class Layout:
    # Random, and the same in each of the store's shards.
    store: str
    shards: int
    dim: int
    metric: Metric
    dtype: str
    # Users write only to a store that is ready.
    state: Literal["creating", "copying", "ready"]
    # Until then, the node chosen for each shard.
    planned: tuple[str, ...] = ()

    def identity(self, number: int) -> dict[str, Any]:
        return {"store": self.store, "number": number, "shards": self.shards}


@dataclass(frozen=True)
class Sighting:
    """What one node has at a path."""

    layout: Layout | None
    # For each shard that is there, its home; "" if none is noted.
    homes: dict[int, str]
    is_plain_store: bool
    strangers: list[str]


def shards_of(ids: Ids, shards: int) -> Array:
    """SplitMix64's finaliser spreads keys that follow a pattern, such as even ints."""
    mixed = ids.keys.astype(np.uint64)
    mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB
    numbers: Array = ((mixed ^ (mixed >> 31)) % shards).astype(np.uint16)
    return numbers


def shard_folder(path: str, number: int) -> str:
    return os.path.join(path, f"shard-{number}")


def open_shard(path: str, layout: Layout, number: int, **options: Any) -> vstore.Store:
    """Never creates one."""
    folder = shard_folder(path, number)
    if not has_store_files(folder):
        raise ShardUnavailableError(f"its files are no longer at {folder}")
    store = vstore.open(folder, **options)
    # Rows and queries are checked against the layout alone, which has no checksum.
    found = store.attrs.get(IDENTITY_KEY), store.dim, store.metric, store.dtype
    expected = layout.identity(number), layout.dim, layout.metric, layout.dtype
    if found != expected:
        store.close()
        raise CorruptionError(f"by {LAYOUT_FILE}, {folder} should be {expected}; it is {found}")
    return store


def look(path: str) -> Sighting:
    if not os.path.lexists(path):
        return Sighting(None, {}, False, [])
    if not os.path.isdir(path):
        raise InvalidInputError(f"expected a sharded store or an empty folder; {path} is a file")
    homes = {}
    with files.storage_errors("list", path):
        names = sorted(os.listdir(path))
        for match in filter(None, map(_SHARD_FOLDER.fullmatch, names)):
            if has_store_files(os.path.join(path, match[0])):
                home = _home_file(path, int(match[1]))
                homes[int(match[1])] = home.read_text(errors="replace") if home.exists() else ""
    # The layout is written before any shard, so it is read after them.
    layout = _read_layout(path)
    # Other programs name their folders so too, and a copy would clear those away.
    expected = _STORE_NAMES if layout or homes else _VACANT_NAMES
    strangers = [name for name in names if not expected.fullmatch(name)]
    return Sighting(layout, homes, has_store_files(path), strangers)


def propose(path: str, layout: Layout) -> Layout:
    """Saves the layout unless one is there already, and returns the one that is."""
    _make_folder(path)
    with file_lock(path, _LOCK_SECONDS, "creation"):
        if saved := _read_layout(path):
            return saved
        save_layout(path, layout)
    return layout


def save_layout(path: str, layout: Layout) -> None:
    _make_folder(path)
    with replacing(Path(path, LAYOUT_FILE)) as draft:
        draft.write_text(json.dumps({"format": _FORMAT, **asdict(layout)}, indent=2) + "\n")


def make_shard(path: str, layout: Layout, number: int, node: str) -> None:
    """Doing it twice is harmless."""
    propose(path, layout)
    folder = shard_folder(path, number)
    with vstore.open(folder, dim=layout.dim, metric=layout.metric, dtype=layout.dtype) as store:
        store.attrs.setdefault(IDENTITY_KEY, layout.identity(number))
    set_home(path, number, node)


def set_home(path: str, number: int, node: str) -> None:
    with replacing(_home_file(path, number)) as draft:
        draft.write_text(node)


def clear_copy(path: str) -> None:
    """Removes an unfinished copy. The layout goes last, since it is what marks the rest as such."""
    layout = _read_layout(path)
    if layout and layout.state == "copying":
        with files.storage_errors("clear", path):
            for number in range(layout.shards):
                if os.path.exists(folder := shard_folder(path, number)):
                    shutil.rmtree(folder)
                _home_file(path, number).unlink(missing_ok=True)
            files.sync(path)
            os.remove(os.path.join(path, LAYOUT_FILE))


def _home_file(path: str, number: int) -> Path:
    return Path(shard_folder(path, number) + ".home")


def _make_folder(path: str) -> None:
    with files.storage_errors("create", path):
        missing = [folder for folder in (Path(path), *Path(path).parents) if not folder.exists()]
        os.makedirs(path, exist_ok=True)
    for folder in missing:
        files.sync(str(folder.parent))


def _read_layout(path: str) -> Layout | None:
    file = Path(path, LAYOUT_FILE)
    with files.storage_errors("read", str(file)):
        if not file.exists():
            return None
        encoded = file.read_bytes()
    try:
        fields = json.loads(encoded)
        if (version := fields.pop("format")) != _FORMAT:
            raise FormatVersionError(f"{file} has format {version}; this release reads {_FORMAT}")
        return Layout(**{**fields, "planned": tuple(fields["planned"])})
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise CorruptionError(f"{file} is damaged: {error!r}") from None
