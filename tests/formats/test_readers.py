import io
import struct

import numpy as np
import pytest

from vstore.errors import InvalidInputError
from vstore.formats import read_vectors
from vstore.formats.vecs import write_vecs

ROWS = np.arange(15).reshape(5, 3)


def packed(code, rows=ROWS):
    return b"".join(struct.pack(f"<i{len(row)}{code}", len(row), *row) for row in rows)


def saved(array, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, **options)
    return file.getvalue()


def read(folder, name, content):
    (folder / name).write_bytes(content)
    return read_vectors(folder / name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.fvecs", packed("f")),
        ("a.bvecs", packed("B")),
        ("a.ivecs", packed("i")),
        ("A.FVECS", packed("f")),
        ("a.npy", saved(ROWS.astype(np.float32))),
        ("half.npy", saved(ROWS.astype(np.float16))),
        ("bytes.npy", saved(ROWS.astype(np.uint8))),
        ("big-endian.npy", saved(ROWS.astype(">f8"))),
        ("column-major.npy", saved(np.asfortranarray(ROWS))),
        ("version-2.npy", saved(ROWS, version=(2, 0))),
        ("version-3.npy", saved(ROWS, version=(3, 0))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_mapped_with_its_values(tmp_path, name, content):
    vectors = read(tmp_path, name, content)
    assert vectors.tolist() == ROWS.tolist()
    assert not vectors.flags.owndata
    assert not vectors.flags.writeable


def test_a_one_dimensional_array_is_one_row(tmp_path):
    assert read(tmp_path, "query.npy", saved(ROWS[1])).tolist() == [[3, 4, 5]]


@pytest.mark.parametrize(("suffix", "code"), [("fvecs", "f"), ("bvecs", "B"), ("ivecs", "i")])
def test_written_files_have_the_texmex_layout(tmp_path, suffix, code):
    write_vecs(tmp_path / f"a.{suffix}", ROWS)
    assert (tmp_path / f"a.{suffix}").read_bytes() == packed(code)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.fvecs", b"", "empty"),
        ("stub.fvecs", b"\3\0", "truncated in the dimension header of row 0"),
        ("cut.fvecs", packed("f")[:-1], "16 bytes in row 4; got 15"),
        ("long.fvecs", packed("f") + b"\n", "trailing bytes"),
        ("ragged.fvecs", packed("f", [[1, 2], [3, 4], [5, 6, 7], [8]]), "row 2: .* got 3"),
        ("zero.fvecs", bytes(16), "row 0: .* got 0"),
        ("big-endian.fvecs", struct.pack(">i3f", 3, 1, 2, 3), "row 0: expected a dimension"),
        ("really-bvecs.fvecs", packed("B"), "row 1: .*really fvecs"),
        ("really-fvecs.bvecs", packed("f"), "row 1: .*really bvecs"),
        ("really-npy.fvecs", saved(ROWS), "row 0: .*really fvecs"),
        ("really-fvecs.npy", packed("f"), "npy header"),
        ("header.npy", saved(ROWS)[:40], "npy header"),
        ("garbled.npy", saved(ROWS).replace(b"}", b"("), "npy header"),
        ("cut.npy", saved(ROWS)[:-30], "truncated in row 3"),
        ("two.npy", saved(ROWS) * 2, "trailing bytes"),
        ("cube.npy", saved(np.zeros((2, 2, 2))), r"got \(2, 2, 2\)"),
        ("flat.npy", saved(np.zeros((2, 0))), r"got \(2, 0\)"),
        ("complex.npy", saved(ROWS * 1j), "real numbers"),
        ("pickle.npy", saved(ROWS.astype(object)), "dtype object"),
        ("a.txt", b"1 2 3", "ending in .fvecs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_name_and_cause(tmp_path, name, content, cause):
    with pytest.raises(InvalidInputError, match=f"{name}: .*{cause}"):
        read(tmp_path, name, content)


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="No such file"):
        read_vectors(tmp_path / "a.npy")
    (tmp_path / "a.npy").mkdir()
    with pytest.raises(InvalidInputError, match="regular file"):
        read_vectors(tmp_path / "a.npy")
