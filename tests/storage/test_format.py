"""A store that this format version wrote stays readable, and is what docs/format.md says.

After a change to the format, raise its version if it was released, and run tools/make_fixture.py.
"""

import shutil
import struct
import sys
import unicodedata

import lmdb
import msgpack
import numpy as np
import pytest
from xxhash import xxh3_64_digest, xxh3_64_intdigest

import vstore
from make_fixture import (
    FIXTURE,
    LONG_FIXTURE,
    LONG_VECTORS,
    METADATA,
    OTHER_FIXTURE,
    OTHER_KINDS,
    ROWS,
    VECTORS,
)
from vstore.engine import parts
from vstore.filters.postings import Table
from vstore.indexes.registry import KINDS
from vstore.kernels.workers import Workers
from vstore.storage.manifest import COLUMNS, INDEX_KINDS
from vstore.text.repertoire import is_assigned
from vstore.text.words import words_of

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


def test_the_store_with_the_other_settings_is_as_written(tmp_path):
    units = VECTORS / np.linalg.norm(VECTORS, axis=1, keepdims=True)
    truth = np.sort(1 - units[::20] @ units.T)[:, 4:5]
    with vstore.open(shutil.copytree(OTHER_FIXTURE, tmp_path / "store")) as store:
        assert (store.metric, store.dtype) == ("cosine", "float16")
        ids = [2**63 - 1, *range(-1, -ROWS, -1)]
        assert store.get_many(ids) == [
            vstore.Record(*row, {}) for row in zip(ids, VECTORS, strict=True)
        ]
        for kind in OTHER_KINDS:
            hits = store.search_many(VECTORS[::20], 5, using=kind, effort=40)
            assert hits[0].plan.startswith(kind)
            assert (hits.distances <= truth + 1e-5).mean() >= 0.9


def test_its_layered_graph_of_projected_codes_finds_the_nearest_rows(tmp_path):
    vectors = LONG_VECTORS.astype(np.float64)
    truth = np.sort(np.linalg.norm(vectors - vectors[::20, None], axis=2))[:, 4:5]
    with vstore.open(shutil.copytree(LONG_FIXTURE, tmp_path / "store")) as store:
        index = store._current().indexes["default"].data()
        hits = store.search_many(vectors[::20], 5, effort=8)
    assert (index.facts["bits"], index.facts["upper_layers"]) == (4, 1)
    assert index.arrays["basis"].shape == (2, 528 // 8, 64, 4)
    assert hits[0].plan.startswith("qgraph")
    assert (hits.distances <= truth * 1.00001).mean() >= 0.9


def test_the_page_names_all_that_a_manifest_holds(path):
    page = (FIXTURE.parents[2] / "docs" / "format.md").read_text()
    manifest = vstore.open(path)._current().manifest
    names = {*vars(manifest), *COLUMNS, *Table._fields}
    for entry in manifest.indexes.values():
        names |= {entry.kind, *vars(entry), *entry.facts, *entry.file.layout}
    assert {name for name in names if f"`{name}`" not in page} == set()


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


def test_its_postings_are_those_that_this_machine_makes(path):
    filed = vstore.open(path)._current().filed
    assert {part.source for part in filed.all_parts()} == {"metadata", "revisions"}
    for part in filed.all_parts():
        made = parts._derive(filed, part.source, part.entry.start, part.entry.stop, Workers())
        for name, table in made.items():
            for ours, stored in zip(table, part.table(name, filed), strict=True):
                np.testing.assert_array_equal(ours, stored, strict=True)


def test_words_do_not_depend_on_the_version_of_unicode():
    ours = set(filter(is_assigned, range(sys.maxunicode + 1)))
    known = {c for c in range(sys.maxunicode + 1) if unicodedata.category(chr(c)) != "Cn"}
    assert ours == known if unicodedata.unidata_version == "14.0.0" else ours < known
    # Both are letters from Unicode 15 on.
    assert words_of("a\U0001e4d0b \U00031350") == [b"a", b"b", "\U00031350".encode()]
    # From Unicode 15 on, the breve would pass this mark and join the letter.
    assert words_of("\u0438\U00010efd\u0306") == ["\u0438".encode()]


def test_every_character_folds_as_it_did_when_the_format_was_made():
    """Unicode may move a character to another category. This digest is that of 14.0."""
    words = words_of(" ".join(map(chr, range(0x20000))))
    assert xxh3_64_intdigest(b" ".join(words)) == 0x85048B5901A8D11F


def test_the_format_names_every_index_kind():
    assert set(INDEX_KINDS) == set(KINDS)


def rewrite_manifest(path, keys, value):
    """As a later release would."""
    with lmdb.open(str(path), lib_version=0) as database, database.begin(write=True) as transaction:
        place = manifest = msgpack.unpackb(transaction.get(b"manifest")[8:])
        for key in keys[:-1]:
            place = place[key]
        place[keys[-1]] = value
        encoded = msgpack.packb(manifest)
        checksum = xxh3_64_digest(encoded, xxh3_64_intdigest(b"manifest"))
        transaction.put(b"manifest", checksum + encoded)
    (path / "manifest.spare").unlink()


def stored_bytes(path):
    return {file.name: file.read_bytes() for file in path.iterdir() if file.name != "lock.mdb"}


@pytest.mark.parametrize(
    ("keys", "value", "named"),
    [
        (["format"], 2, "format 2"),
        (["tenants"], {}, "setting 'tenants'"),
        (["metric"], "hamming", "metric 'hamming'"),
        (["dtype"], "int8", "dtype 'int8'"),
        (["columns", "sparse"], [0, 0], "column 'sparse'"),
        (["id_kind"], "uuid", "kind of id 'uuid'"),
        (["lookups", "names"], [], "look-up 'names'"),
        (["parts", "names"], [], "postings 'names'"),
        (["indexes", "hnsw", "upkeep"], "nightly", "upkeep 'nightly'"),
        (["indexes", "hnsw", "asked_kind"], "smallest", "index kind 'smallest'"),
        (["indexes", "hnsw", "kind"], "vamana", "index kind 'vamana'"),
        (["deltas", "ivf_flat", "shards"], 2, "index setting 'shards'"),
    ],
)
def test_what_a_later_release_wrote_is_refused_and_left_alone(path, keys, value, named):
    rewrite_manifest(path, keys, value)
    before = stored_bytes(path)
    for call in (vstore.open, vstore.verify, vstore.repair):
        with pytest.raises(vstore.FormatVersionError, match=named):
            call(path)
    assert stored_bytes(path) == before


def test_repair_does_not_take_a_later_format_with_a_lost_marker_for_its_own(path):
    rewrite_manifest(path, ["format"], 2)
    (path / "vstore").write_bytes(bytes(56))
    before = stored_bytes(path)
    with pytest.raises(vstore.FormatVersionError, match="format 2"):
        vstore.repair(path)
    assert stored_bytes(path) == before


def test_a_big_endian_machine_neither_opens_nor_makes_a_store(path, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "byteorder", "big")
    for folder in (path, tmp_path / "new"):
        with pytest.raises(vstore.StorageError, match="little-endian"):
            vstore.open(folder, dim=VECTORS.shape[1])
