"""Bit flips, truncations and deletions across all of a store's files."""

import faulthandler
import os
import random
import signal
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

import vstore
from trials import stage
from trials.stage import VECTORS, Contents, Outcomes
from vstore.engine import paging, saved_index
from vstore.indexes.registry import KINDS

_MARKER_HEADER_BYTES = 24


def flip(file: Path, rng: random.Random) -> int:
    data = bytearray(file.read_bytes())
    # Most of an LMDB page is unused, so half of the flips go to a byte that is not zero.
    places = np.flatnonzero(data) if rng.random() < 0.5 and any(data) else range(len(data))
    data[place := int(rng.choice(places))] ^= 1 << rng.randrange(8)
    file.write_bytes(data)
    return place


def truncate(file: Path, rng: random.Random) -> int:
    os.truncate(file, rng.randrange(file.stat().st_size))
    return 0


def delete(file: Path, rng: random.Random) -> int:
    file.unlink()
    return 0


def _answers(store: vstore.Store) -> list[Callable[[], object]]:
    def search(**options: object) -> list[tuple]:
        hits = store.search(VECTORS[60], 30, **options)
        return [(hit.id, hit.distance, hit.metadata, hit.vector.tobytes()) for hit in hits]

    def copied() -> Contents:
        store.backup(stage.backup_path(store.path))
        return stage.sound_contents(stage.backup_path(store.path))

    return [
        lambda: stage.contents_of(store),
        lambda: store.get_many(stage.ids(0, stage.ROWS)),
        lambda: store.count({"seen": True}),
        lambda: [hit.id for hit in store.search_text("row 300")],
        lambda: next(store.scan(after="row-5")),
        lambda: search(exact=True),
        lambda: search(where={"n": {"$lt": 250}}),
        search,
        copied,
        lambda: (store.compact(), stage.contents_of(store)),
    ]


def _use(path: Path, expected: list[object]) -> None:
    """Every call gives the right answer or a CorruptionError."""
    faulthandler.disable()
    warnings.simplefilter("ignore", RuntimeWarning)
    with suppress(vstore.CorruptionError), vstore.open(path) as store:
        for answer, right in zip(_answers(store), expected, strict=True):
            with suppress(vstore.CorruptionError):
                assert answer() == right


def _verify_and_repair(path: Path, expected: Contents, is_live: bool) -> None:
    found = vstore.verify(path)
    assert not (is_live and found.ok), "verify missed it"
    if found.ok:
        assert stage.sound_contents(path) == expected
    done = vstore.repair(path)
    assert bool(done.problems) != found.ok
    left = stage.sound_contents(path)
    if not done.notes:
        assert left == {id: expected[id] for id in left}
        lost = expected.keys() - left.keys()
        assert lost >= set(done.set_aside)
        assert len(lost) == len(done.set_aside) + done.set_aside_without_id


def damage_files(scratch: Path, count: int, crashes: list[str], seed: int = 0) -> Outcomes:
    """Every file has its turn. `crashes` collects those inside LMDB, which are not failures."""
    original, rng = stage.fill(scratch / "original"), random.Random(seed)
    with vstore.open(stage.copy_of(original, scratch / "scene")) as store:
        listed = store._current().manifest.files()
        expected = [answer() for answer in _answers(store)]
    # In an order that does not depend on their random names.
    names = sorted(
        os.listdir(original), key=lambda n: (n.split(".")[-1], (original / n).stat().st_size)
    )
    names += ["data.mdb"] * 3
    for trial in range(count):
        name, harm = names[trial % len(names)], rng.choice([flip, flip, flip, truncate, delete])
        path = stage.copy_of(original, scratch / "scene")
        place = harm(path / name, rng)
        label = f"{harm.__name__} {name} at {place} (trial {trial})"
        is_live = name in listed or (name == "vstore" and place < _MARKER_HEADER_BYTES)
        used = stage.copy_of(path, scratch / "used")
        status = stage.status_of(stage.start_child(_use, used, expected))
        if name == "data.mdb" and -status in (
            signal.SIGSEGV,
            signal.SIGBUS,
            signal.SIGABRT,
            signal.SIGFPE,
        ):
            crashes.append(label)
        elif status:
            yield f"{label}: status {status} in use"
            continue
        yield stage.outcome_in_child(label, _verify_and_repair, path, expected[0], is_live)


def damage_unchecked_index(scratch: Path, kind: str, count: int) -> Outcomes:
    """The first searches leave most of a large index unchecked. Noise there only costs recall."""
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((3000, 8), np.float32) @ rng.standard_normal((8, 70), np.float32)
    knob = KINDS[kind].effort

    def search(path: Path) -> None:
        saved_index.CHECKED_WHOLE_BYTES = paging.CHECKED_PER_SEARCH = 0
        with vstore.open(path) as store:
            for where in (None, {"$id": {"$gte": 300}}):
                hits = store.search_many(vectors[:20], 10, where=where)
                true = np.linalg.norm(vectors[hits.ids] - vectors[:20, None], axis=2)
                assert np.allclose(hits.distances, true, atol=1e-4)
                assert [len(set(ids)) for ids in hits.ids.tolist()] == [10] * 20
            assert not store.info().indexes["default"].damaged

    with vstore.open(scratch / kind, dim=70) as store:
        store.add(range(len(vectors)), vectors)
        store.build(kind, **({knob: 8} if knob else {}))
        store.search_many(vectors[:20], where={"$id": {"$gte": 300}})
        store.search_many(vectors[:20])
        saved = store._current().indexes["default"]
        spans = [(saved.file.offsets[key], saved.file.arrays[key].nbytes) for key in saved.bulk()]
    file = scratch / kind / saved.entry.file.name
    sound, margin = np.fromfile(file, np.uint8), 1 << 14
    for trial in range(count):
        data = sound.copy()
        for start, size in spans:
            # The blocks at an array's ends are checked with its neighbours.
            if size > 2 * margin:
                places = rng.integers(start + margin, start + size - margin, 10 ** rng.integers(5))
                data[places] = rng.choice([0, 0x7F, 0xFF, rng.integers(256)], len(places))
        data.tofile(file)
        yield stage.outcome_in_child(f"{kind}, trial {trial}", search, scratch / kind)
