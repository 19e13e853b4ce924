"""A store that this format version wrote stays readable, and is what docs/format.md says.

After a change to the format, raise its version if it was released, and run tools/make_fixture.py.
"""

import shutil
import struct

import lmdb
import msgpack
import numpy as np
import pytest
from xxhash import xxh3_64_digest, xxh3_64_intdigest

import vstore
from make_fixture import FIXTURE, METADATA, ROWS, VECTORS
from vstore.indexes.registry import KINDS

LIVE = np.arange(3, ROWS)


@pytest.fixture
def path(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "store")


def test_its_rows_are_as_written(path):
    seen = {3: {"seen": False}} | {n: {"seen": True} for n in range(100, ROWS - 1)}
    with vstore.open(path) as store:
        assert list(store.scan(after="id-0")) == [
            vstore.Record(f"id-{n}", VECTORS[n], METADATA[n] | seen.get(n, {})) for n in LIVE
        ]
        assert store.count({"seen": True, "n": {"$lt": 150}}) == 50
        assert store.search_text("42").ids.tolist() == ["id-42"]
        assert dict(store.attrs) == {"model": "none"}
        assert store.verify().ok


@pytest.mark.parametrize("kind", KINDS)
def test_each_of_its_indexes_finds_the_nearest_rows(path, kind):
    queries = VECTORS[::20] + 0.5
    truth = np.sort(np.linalg.norm(VECTORS[LIVE] - queries[:, None], axis=2))[:, 4:5]
    with vstore.open(path) as store:
        hits = store.search_many(queries, 5, using=kind, effort=40 if KINDS[kind].effort else None)
    assert hits[0].plan.startswith(kind)
    assert ("for newer rows" in hits[0].plan) == (kind == "ivf_flat")
    assert (hits.distances <= truth * 1.00001).mean() >= 0.9


def test_its_vectors_can_be_read_and_checked_from_the_page_alone(path):
    marker = (path / "vstore").read_bytes()
    assert struct.unpack_from("<8sQQ", marker) == (
        b"\x89vstore\n",
        1,
        xxh3_64_intdigest(marker[:16]),
    )
    with lmdb.open(str(path), lib_version=0) as database, database.begin() as transaction:
        stored = transaction.get(b"manifest")
    assert stored[:8] == xxh3_64_digest(stored[8:], xxh3_64_intdigest(b"manifest"))
    assert (path / "manifest.spare").read_bytes()[24:].startswith(stored[8:])
    manifest = msgpack.unpackb(stored[8:])
    length, last_sum = manifest["columns"]["vectors"]
    name = f"{manifest['generation']}.vectors"
    data = (path / name).read_bytes()[:length]
    assert data == VECTORS[1:-1].tobytes()
    sums = [*np.fromfile(path / f"{name}.sums", "<u8").tolist(), last_sum]
    assert sums == [xxh3_64_intdigest(data[b * 16384 :][:16384], b) for b in range(len(sums))]
