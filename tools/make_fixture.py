"""Writes the stores by which the tests notice a change to the file format."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

import vstore
from vstore.indexes.registry import KINDS
from vstore.kernels.workers import Workers
from vstore.storage.marker import FORMAT_VERSION
from vstore.tuning.care import renew_delta

FIXTURE = Path(__file__).parents[1] / "tests" / "fixtures" / f"format-{FORMAT_VERSION}"
# The other choice of each setting: int ids, float16, and a metric that changes the codes.
OTHER_FIXTURE = FIXTURE.with_name(f"{FIXTURE.name}-other")
OTHER_KINDS = ("ivf_flat", "ivf_rabitq", "qgraph")
# Long vectors with few directions, for which a graph has a 4-bit basis and 4-bit codes.
LONG_FIXTURE = FIXTURE.with_name(f"{FIXTURE.name}-long")
ROWS = 700
# By a formula, since a random generator's stream may change between NumPy's releases.
VECTORS = (np.arange(1, ROWS + 1)[:, None] ** 2 * np.arange(3, 27) ** 3 % 1009 / 16).astype("f4")
_SIGNS = np.arange(1, 25)[:, None] ** 2 * np.arange(3, 531) ** 3 % 1013 % 2 * 2 - 1
LONG_VECTORS = (VECTORS @ _SIGNS + np.arange(ROWS)[:, None] / 16).astype("f2")
METADATA = [{"n": n, "text": f"row {n}"} for n in range(ROWS)]
# Every kind of term, a name and a string that are cut, and words that are folded.
METADATA[5] |= {
    "marks": [None, {}, [], [[1]]],
    "numbers": [True, -1, 2**63, -0.0, -1.5],
    "time": datetime(2000, 1, 2, 3, 4, 5, 6, UTC),
    "long" * 40: {"text": "word" * 40, "bytes": b"\0\xff"},
    "title": "Ça, Straße: ＦＵＬＬ™ 東京 йод \U00031350 a\U0001e4d0b",  # noqa: RUF001
}


def make_fixture() -> None:
    """Leaves deletions and revisions both in the files and in the tail."""
    shutil.rmtree(FIXTURE, ignore_errors=True)
    ids = [f"id-{n}" for n in range(ROWS)]
    with vstore.open(FIXTURE, dim=VECTORS.shape[1]) as store:
        store.attrs["model"] = "none"
        store.add(ids[:-1], VECTORS[:-1], METADATA[:-1])
        store.delete(ids[0])
        store.compact()
        for kind in KINDS:
            store.build(kind, name=kind, upkeep="manual")
        store.delete(ids[1])
        for _ in range(2):  # The second overflows the tail.
            store.update(ids[100:-1], set={"seen": True})
        store.add(ids[-1], VECTORS[-1], METADATA[-1])
        store.delete(ids[2])
        store.update(ids[3], set={"seen": False})
        # Upkeep would make one only for a large index.
        renew_delta(store._engine, "ivf_flat", Workers())
    (FIXTURE / "lock.mdb").unlink()


def make_other_fixture() -> None:
    shutil.rmtree(OTHER_FIXTURE, ignore_errors=True)
    with vstore.open(OTHER_FIXTURE, dim=VECTORS.shape[1], metric="cosine", dtype="f2") as store:
        store.add(-np.arange(ROWS), VECTORS)
        store.delete(0)
        store.compact()
        for kind in OTHER_KINDS:
            store.build(kind, name=kind, upkeep="manual")
        store.upsert(2**63 - 1, VECTORS[0])
    (OTHER_FIXTURE / "lock.mdb").unlink()


def make_long_fixture() -> None:
    shutil.rmtree(LONG_FIXTURE, ignore_errors=True)
    with vstore.open(LONG_FIXTURE, dim=LONG_VECTORS.shape[1], dtype="f2") as store:
        store.add(range(ROWS), LONG_VECTORS)
        store.compact()
        store.build("qgraph", upkeep="manual")
    (LONG_FIXTURE / "lock.mdb").unlink()


if __name__ == "__main__":
    make_fixture()
    make_other_fixture()
    make_long_fixture()
