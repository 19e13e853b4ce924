"""Models, their codes, and the distances between those."""

import numpy as np
import pytest

from vstore import InvalidInputError, sketches

METHODS = ["gaussian", "qr", "hadamard", "pca", "hyperplanes"]
every_method = pytest.mark.parametrize("method", METHODS)
every_width = pytest.mark.parametrize("width", [1, 2, 4, 8])


def normal(rows, dim, seed=0):
    return np.random.default_rng(seed).standard_normal((rows, dim), np.float32)


def model_of(method, sample, nbits, seed=0):
    first = sample if method in ("pca", "hyperplanes") else sample.shape[1]
    return getattr(sketches, method)(first, nbits, seed=seed)


def levels_of(codes, width, nbits):
    bits = np.unpackbits(codes.view(np.uint8), axis=1, bitorder="little")
    assert not bits[:, nbits * width :].any()
    return bits[:, : nbits * width].reshape(len(codes), nbits, width) @ (1 << np.arange(width))


def squared(a, b):
    return np.square(a[:, None].astype(np.float64) - b).sum(axis=2)


@every_method
@pytest.mark.parametrize(("dim", "nbits"), [(1, 1), (5, 70), (100, 33), (64, 256)])
def test_one_bit_is_the_sign_of_each_value(method, dim, nbits):
    x = normal(70, dim) + 0.5
    model = model_of(method, x, nbits)
    bits = sketches.bitsketch(model, x)
    assert (bits.dtype, bits.shape) == (np.uint64, (70, -(-nbits // 64)))
    assert (levels_of(bits, 1, nbits) == (model.values(x) >= 0)).all()
    assert sketches.QuantSketch(model, 1, x).encode(x).tobytes() == bits.tobytes()


@every_method
def test_values_are_affine_and_depend_on_the_seed_alone(method):
    x = normal(300, 50)
    model = model_of(method, x, 90)
    values, origin = model.values(x), model.values(np.zeros(50))
    np.testing.assert_allclose(values, x @ (model.values(np.eye(50)) - origin) + origin, atol=1e-4)
    assert (model_of(method, x, 90).values(x[77]) == values[77]).all()
    assert not np.allclose(model_of(method, x, 90, seed=1).values(x), values)


@pytest.mark.parametrize("method", ["qr", "hadamard", "pca"])
def test_enough_orthogonal_hyperplanes_keep_distances(method):
    x = normal(100, 40)
    values = model_of(method, x, 128).values(x)
    np.testing.assert_allclose(squared(values, values), squared(x, x), rtol=1e-4)


@pytest.mark.parametrize("method", ["gaussian", "qr", "hadamard"])
def test_a_few_random_hyperplanes_keep_distances_on_average(method):
    x = normal(100, 300)
    values = model_of(method, x, 128).values(x)
    assert squared(values, values).mean() == pytest.approx(squared(x, x).mean(), rel=0.05)


def test_pca_spans_the_directions_that_the_sample_varies_in():
    x = normal(200, 6) @ normal(6, 80, seed=1) + 100
    values = sketches.pca(x, 6).values(x)
    np.testing.assert_allclose(squared(values, values), squared(x, x), rtol=1e-3)


def test_each_hyperplane_lies_halfway_between_two_distinct_rows():
    pair = normal(2, 9) + 3
    first, second = sketches.hyperplanes(pair[[0, 0, 0, 1]], 16).values(pair)
    np.testing.assert_allclose(first, -second, rtol=1e-4)
    np.testing.assert_allclose(abs(first), np.linalg.norm(pair[0] - pair[1]) / 8, rtol=1e-4)


def test_hyperplanes_pass_through_the_centre():
    assert not sketches.hadamard(3, 8, centre=[1, 2, 3]).values([1, 2, 3]).any()


@pytest.mark.parametrize("width", [2, 4, 8])
def test_levels_cut_the_middle_95_percent_into_equal_steps(width):
    x = normal(500, 20) + 1
    model = sketches.gaussian(20, 256)
    sketch, values = sketches.QuantSketch(model, width, x), model.values(x)
    low, high = np.quantile(values, [0.025, 0.975])
    codes, step = sketch.encode(x), (high - low) / 2**width
    assert (codes.dtype, codes.shape) == (np.uint8, (500, 32 * width))
    middles = low + (levels_of(codes, width, 256) + 0.5) * step
    assert np.abs(middles - values.clip(low, high)).max() <= 0.501 * step
    np.testing.assert_allclose(sketch.decode(codes), middles, atol=1e-5)


@every_width
@pytest.mark.parametrize(("nbits", "queries", "rows"), [(3, 300, 1), (100, 5, 64), (515, 3, 150)])
def test_distances_are_those_between_levels(width, nbits, queries, rows):
    x, y = normal(rows, 30), 2 * normal(queries, 30, seed=1)
    sketch = sketches.QuantSketch(sketches.gaussian(30, nbits), width, x)
    a, b = sketch.encode(y), sketch.encode(x)
    expected = squared(levels_of(a, width, nbits), levels_of(b, width, nbits))
    assert (sketch.distances(a, b) == expected).all()
    raw = squared(sketch.model.values(y), sketch.decode(b)) / sketch.step**2
    np.testing.assert_allclose(sketch.query_distances(y, b), raw, rtol=2e-3, atol=1e-3)
    assert sketch.distances(a[0], b[::-1]).tolist() == expected[:1, ::-1].tolist()
    if width == 1:
        assert (sketches.hamming(a, b) == expected).all()


def test_the_longest_distance_does_not_overflow():
    sketch = sketches.QuantSketch(sketches.hadamard(4, 16384), 8, normal(9, 4))
    ends = np.repeat(np.array([[0], [255]], np.uint8), 16384, axis=1)
    assert sketch.distances(ends, ends).tolist() == [[0, 16384 * 255**2], [16384 * 255**2, 0]]


@every_method
@every_width
def test_rows_all_alike_and_no_rows(method, width):
    x = np.ones((4, 7))
    sketch = sketches.QuantSketch(model_of(method, x, 10), width, x)
    codes, none = sketch.encode(x), sketch.encode([])
    assert not sketch.distances(codes, codes).any()
    assert np.isfinite(sketch.query_distances(x, codes)).all()
    assert sketch.distances(none, codes).shape == (0, 4)
    assert sketch.query_distances(x, none).shape == (4, 0)


MODEL, X = sketches.gaussian(4, 64), normal(9, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sketches.QuantSketch(MODEL, 3, X), "width must be one of 1, 2, 4, 8; got 3"),
        (lambda: sketches.QuantSketch(MODEL, True, X), "width must be one of"),
        (lambda: sketches.QuantSketch(MODEL, 2, X[:0]), "1 or more rows"),
        (lambda: sketches.QuantSketch(X, 2, X), "model must come from"),
        (lambda: sketches.gaussian(0, 8), "dim must be an int"),
        (lambda: sketches.qr(4, 16385), "nbits must be an int from 1 to 16384"),
        (lambda: sketches.hadamard(4, 8, seed=-1), "seed must be"),
        (lambda: sketches.gaussian(65536, 16384), "hadamard has no such limit"),
        (lambda: sketches.gaussian(4, 8, centre=X), "one vector"),
        (lambda: sketches.pca(4, 8), r"shape \(rows, dim\)"),
        (lambda: sketches.pca([[1, 2], [3]], 8), "row 1 of sample"),
        (lambda: sketches.pca([[1, 2], [3, np.inf]], 8), "row 1 of sample"),
        (lambda: sketches.hyperplanes(X[:1], 8), "2 or more rows"),
        (lambda: sketches.bitsketch(MODEL, X[:, :3]), r"\(rows, 4\)"),
        (lambda: sketches.bitsketch(MODEL, [0, 0, np.nan, 0]), "row 0 of x"),
        (lambda: sketches.hamming(X, X), "a must be a uint64 array"),
        (lambda: sketches.hamming(np.zeros(1, "u8"), np.zeros(2, "u8")), r"\(rows, 1\)"),
        (lambda: sketches.QuantSketch(MODEL, 4, X).decode(np.zeros(8, "u1")), r"\(rows, 32\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InvalidInputError, match=message):
        call()
