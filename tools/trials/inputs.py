"""Mangled files and filters, and input past each limit."""

import datetime
import random
import shutil
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

import vstore
from trials import stage
from trials.crowds import cap_memory
from trials.stage import Outcomes, outcome, outcome_in_child

SUFFIXES = (".npy", ".fvecs", ".fbin", ".jsonl", ".csv", ".tsv", ".parquet", ".hdf5")
_SPLICES = (
    b"\xff" * 8,
    b"\0" * 4,
    b"\xff\xff\xff\x7f",
    b"1e999",
    b'"',
    b",",
    b"\n",
    b"[" * 50,
    b"-",
)
_OPERATORS = "$eq $ne $gt $gte $lt $lte $in $nin $all $exists $prefix $and $or $not $no"
_KEYS = [*_OPERATORS.split(), "n", "text", "$id", "a.b", "", ".", "\ud800", 1, None]
_LEAVES = [
    *(None, True, 0, -1, 2**63, 2**64, -(10**400), 0.5, float("nan"), float("inf"), 1j),
    *("", "row", "\ud800", "x" * 300, b"\xff", object(), {1}, np.int8(3), np.zeros((2, 2))),
    *(datetime.datetime(2020, 1, 1), datetime.datetime.max.replace(tzinfo=datetime.UTC)),
]


def _mangled(data: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(min(len(data), rng.choice([16, 200, len(data)])) + 1)
        piece = rng.choice([rng.randbytes(1), rng.choice(_SPLICES), b""])
        data = data[:at] + piece + data[at + rng.choice([len(piece)] * 4 + [0, 3, len(data)]) :]
    return data


def fuzz_files(scratch: Path, suffix: str, count: int) -> Outcomes:
    """Each import runs in a child, so that a crash or a hang is one failure."""
    rng, file = random.Random(suffix), scratch / f"rows{suffix}"
    with vstore.open(scratch / f"source{suffix}", dim=4) as store:
        metadata = [{"n": n, "text": f"é, {n}", "tags": [n, 1]} for n in range(12)]
        store.upsert(range(12), stage.VECTORS[:12, :4], metadata)
        store.export(file)
    sound = file.read_bytes()
    vstore.import_file(scratch / f"rehearsal{suffix}", file, replace=True)

    def load() -> None:
        signal.alarm(20)
        with suppress(vstore.VStoreError):
            vstore.import_file(scratch / "imported", file)

    for trial in range(count):
        file.write_bytes(_mangled(sound, rng))
        yield outcome_in_child(f"{suffix}, trial {trial}", load)
        shutil.rmtree(scratch / "imported", ignore_errors=True)


def _random_value(rng: random.Random, depth: int) -> object:
    shape, size = rng.random() if depth else 1, rng.choice([0, 1, 1, 1, 2])
    if shape < 0.45:
        return {rng.choice(_KEYS): _random_value(rng, depth - 1) for _ in range(size)}
    if shape < 0.6:
        return [_random_value(rng, depth - 1) for _ in range(size)]
    return rng.choice(_LEAVES)


def fuzz_filters(scratch: Path, count: int) -> Outcomes:
    rng = random.Random(0)

    def run(where: object) -> None:
        with suppress(vstore.VStoreError):
            assert store.count(where) == len(store.search(stage.VECTORS[0], 500, where=where))

    with vstore.open(stage.fill(scratch / "filtered")) as store:
        for _ in range(count):
            test = {rng.choice(_KEYS): _random_value(rng, 3)}
            where = rng.choice([test, {rng.choice(["n", "text", "$id"]): test}])
            yield outcome(ascii(where), run, where)


def _nested(depth: int, key: str) -> dict:
    value: dict = {"n": 1}
    for _ in range(depth):
        value = {key: value}
    return value


def _doubling(levels: int) -> list:
    """Small in memory, but with 2 ** levels leaves."""
    value: list = [1]
    for _ in range(levels):
        value = [value, value]
    return value


def _excesses(store: vstore.Store, scratch: Path) -> dict[str, Callable[[], object]]:
    vector, many = np.ones(stage.DIM), 2**31
    circle: dict = {}
    circle["$not"] = circle

    def add_with(metadata: dict) -> Callable[[], None]:
        return lambda: store.add(1, vector, metadata)

    return {
        "dimension": lambda: vstore.open(scratch / "wide", dim=65_537),
        "a vector too wide": lambda: store.add(1, np.broadcast_to(np.float32(1), (1, 2**33))),
        "a query too wide": lambda: store.search(np.broadcast_to(1.0, 2**33)),
        "magnitude": lambda: store.add(1, vector * 1e16),
        "k": lambda: store.search(vector, 0),
        "id length": lambda: store.add("x" * 4097, vector),
        "id range": lambda: store.add(2**63, vector),
        "rows": lambda: store.add(range(many), np.broadcast_to(vector, (many, stage.DIM))),
        "metadata size": add_with({"blob": bytes(2**24 + 1)}),
        "metadata of one repeated value": add_with({"blobs": [bytes(2**20)] * 100_000}),
        "metadata that doubles": add_with({"tree": _doubling(30)}),
        "metadata depth": add_with(_nested(100_000, "n")),
        "circular metadata": add_with(circle),
        "attrs size": lambda: store.attrs.update(blob=bytes(2**20 + 1)),
        "filter depth": lambda: store.count(_nested(100_000, "$not")),
        "circular filter": lambda: store.count(circle),
    }


def exceed_limits(scratch: Path) -> Outcomes:
    def refuse(excess: Callable[[], object]) -> None:
        signal.alarm(20)
        cap_memory(256 << 20)
        start = time.process_time()
        with suppress(vstore.InvalidInputError):
            excess()
            raise AssertionError("it was accepted")
        assert time.process_time() - start < 1

    with vstore.open(scratch / "limited", dim=stage.DIM) as store:
        store.search(np.ones(stage.DIM))
        for label, excess in _excesses(store, scratch).items():
            yield outcome_in_child(label, refuse, excess)
