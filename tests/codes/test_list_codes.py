"""The codes of the inverted lists, against NumPy."""

import numpy as np
import pytest

from vstore.codes.lists import BLOCK, Lists
from vstore.codes.rabitq import HEADER_BYTES, sign_coding
from vstore.codes.residuals import encode_residuals
from vstore.codes.rotation import random_signs, rotate_rows, rotated_dim, rotation_of
from vstore.kernels.rows import rows_for
from vstore.kernels.workers import Workers
from vstore.vectors import Vectors


@pytest.mark.parametrize("dim", [1, 32, 70, 128, 784])
def test_the_rotation_is_orthogonal_and_spreads_every_axis(dim):
    size = rotated_dim(dim)
    rotation = rotation_of(random_signs(dim, 4, np.random.default_rng(0)))
    turned = rotate_rows(rotation, np.eye(dim, dtype=np.float32), size)
    np.testing.assert_allclose(turned @ turned.T, np.eye(dim), atol=1e-5)
    assert np.abs(turned).max() < 6 / np.sqrt(size)


def test_lists_hold_each_row_once_in_order_and_in_whole_blocks():
    owners = np.random.default_rng(0).integers(300, size=5000) ** 2 // 300
    lists = Lists.of(np.arange(5000) * 2, owners, 300)
    for number in range(300):
        slots = lists.labels[lists.starts[number] * BLOCK : lists.starts[number + 1] * BLOCK]
        assert slots[slots >= 0].tolist() == (np.flatnonzero(owners == number) * 2).tolist()


@pytest.mark.parametrize("bits", range(2, 9))
def test_each_bit_of_a_rabitq_code_is_stored_once_and_cuts_its_error(bits):
    rng = np.random.default_rng(0)
    base, centre = rng.standard_normal((BLOCK, 256), np.float32), np.zeros((1, 256), np.float32)
    coding = sign_coding(256, bits, rng)
    space = {"centres": centre, "origin": centre, "anchored": np.zeros(1, np.uint8)}
    rows, lists = rows_for(Vectors.of(base, "euclidean")), Lists.single(np.arange(BLOCK))
    arrays, _ = encode_residuals(rows, lists, space, coding, Workers())

    planes, levels, done = arrays["finer"][:, HEADER_BYTES:].astype(int), 0, 0
    for width in [4] * (bits // 4) + [2] * (bits % 4 // 2) + [1] * (bits % 2):
        plane, planes = planes[:, : 32 * width], planes[:, 32 * width :]
        levels += np.hstack([plane >> shift & 2**width - 1 for shift in range(0, 8, width)]) << done
        done += width
    assert planes.size == 0
    code, turned = levels - (2**bits - 1) / 2, rotate_rows(rotation_of(coding.signs), base, 256)
    cosines = (
        (code * turned).sum(axis=1) / np.linalg.norm(code, axis=1) / np.linalg.norm(turned, axis=1)
    )
    assert np.sqrt(1 - cosines**2).mean() < 2.6 * 2.0**-bits
