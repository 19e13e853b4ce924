import numpy as np
import pytest

from vstore.errors import CorruptionError
from vstore.storage import files
from vstore.storage.arrays import ArrayFile, write_arrays
from vstore.storage.blocks import BLOCK_BYTES, HUGE_PAGE_BYTES, Extent
from vstore.storage.columns import Column, ColumnWriter
from vstore.storage.lookup import Lookup


def positions_of(lookup, key):
    position = lookup.find(key)
    while position >= 0:
        yield position
        position = lookup.find(key, before=position)


def append(column, *pieces):
    writer = ColumnWriter(column)
    for piece in pieces:
        writer.write(piece)
    return Column(column.path, writer.close(), column)


def flip(path, offset):
    with open(path, "r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))


@pytest.fixture
def empty(tmp_path):
    return Column(str(tmp_path / "column"), Extent())


def test_appends_of_any_size_read_back(empty):
    rng = np.random.default_rng(0)
    column, expected = empty, b""
    for size in (1, BLOCK_BYTES - 1, BLOCK_BYTES, 7, HUGE_PAGE_BYTES + 5, 0, 3 * BLOCK_BYTES):
        data = rng.bytes(size)
        column = append(column, data[: size // 3], data[size // 3 :])
        expected += data
        assert Column(column.path, column.extent).read_all().tobytes() == expected


def test_large_writes_fill_aligned_huge_pages(empty, monkeypatch):
    column = append(empty, b"x" * 100)
    ends, write_at = [], files.write_at

    def record(path, offset, data):
        if path == column.path:
            ends.append(offset + len(data))
        write_at(path, offset, data)

    monkeypatch.setattr(files, "write_at", record)
    append(column, *[bytes(1_000_000)] * 5)
    assert ends == [HUGE_PAGE_BYTES, 2 * HUGE_PAGE_BYTES, 5_000_100]


def test_damage_fails_only_the_reads_that_touch_its_block(empty):
    column = append(empty, bytes(3 * BLOCK_BYTES))
    flip(column.path, BLOCK_BYTES + 9)
    assert column.read(0, BLOCK_BYTES) == bytes(BLOCK_BYTES)
    with pytest.raises(CorruptionError, match=f"at byte {BLOCK_BYTES}"):
        column.read(BLOCK_BYTES - 1, BLOCK_BYTES + 1)


def test_an_append_does_not_seal_damage_under_a_new_checksum(empty):
    column = append(empty, bytes(100))
    flip(column.path, 5)
    with pytest.raises(CorruptionError):
        append(column, b"more")


def test_arrays_come_back_equal_aligned_and_read_only(tmp_path):
    arrays = {
        "odd": np.arange(3, dtype=np.uint8),
        "empty": np.zeros((0, 4), np.float32),
        "cube": np.arange(24_000, dtype=np.float16).reshape(2, 3, -1),
    }
    file = ArrayFile(str(tmp_path), write_arrays(str(tmp_path), ".x", arrays))
    file.read_all()
    for name, array in arrays.items():
        np.testing.assert_array_equal(file.arrays[name], array, strict=True)
        assert not file.arrays[name].flags.writeable
    assert file.arrays["cube"].ctypes.data % 64 == 0


def test_lookup_finds_every_position_in_few_parts(tmp_path):
    rng = np.random.default_rng(1)
    lookup, column = Lookup(str(tmp_path), []), []
    for _ in range(100):
        keys = rng.integers(-500, 500, rng.integers(1, 30))
        parts = lookup.write_extended(keys)
        lookup = Lookup(str(tmp_path), parts, lookup)
        column += keys.tolist()
        assert len(parts) <= np.log2(len(column)) + 1
    wanted = rng.permutation(np.arange(-510, 510))
    places = [[i for i, key in enumerate(column) if key == k][::-1] for k in wanted.tolist()]
    assert [list(positions_of(lookup, key)) for key in wanted.tolist()] == places
    assert lookup.find_last(wanted).tolist() == [found[0] if found else -1 for found in places]


def test_a_damaged_lookup_never_gives_a_wrong_answer(tmp_path):
    keys = np.arange(20_000) * 2
    parts = Lookup(str(tmp_path), []).write_extended(keys)
    flip(tmp_path / parts[0].name, 10_000 * 8 + 6)  # The first key that a binary search meets.
    lookup = Lookup(str(tmp_path), parts)
    outcomes = set()
    for position in range(0, 20_000, 250):
        try:
            outcomes.add(list(positions_of(lookup, 2 * position)) == [position])
        except CorruptionError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
