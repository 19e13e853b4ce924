"""A large text file's vectors are read by a kernel. It gives what Python's json module gives."""

import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vstore
from vstore.formats import lines, number_lists
from vstore.formats.number_lists import read_lists


@pytest.fixture
def as_large(monkeypatch):
    monkeypatch.setattr(lines, "KERNEL_BYTES", 0)


def test_usual_numbers_are_read_to_the_last_bit_by_the_kernel_alone(monkeypatch):
    monkeypatch.setattr(number_lists, "_decode", None)
    rng = random.Random(0)
    words = ["0", "-0.0", "7", "1.5E+1", "1e-05", "9007199254740993", "4503599627370497.5"]
    words += [
        f"-{rng.randrange(10 ** rng.randint(1, 18))}e-{n % 23}".replace("-0e", "0e")
        for n in range(20_000)
    ]
    words += [repr(float(np.float32(rng.uniform(0.001, 9)))) for _ in range(20_000)]
    found = read_lists([f"[ {word} ,{word}]" for word in words])
    assert found.tobytes() == np.array([[float(word)] * 2 for word in words]).tobytes()


PIECES = [*"0179-+.eE, ][x\0é", "00", "1" * 17, "e-30", "1.5", "-0", ",2"]


@settings(max_examples=600, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_any_text_is_read_as_json_or_not_at_all(body):
    found = read_lists([f"[{body}]", f"[{body}]"])
    try:
        numbers = json.loads(f"[{body}]")
    except ValueError:
        numbers = []
    if numbers and all(type(n) is not list and abs(n) < 1e308 for n in numbers):
        assert found.tobytes() == np.array([numbers] * 2, float).tobytes()
    else:
        assert found is None


@pytest.mark.parametrize(
    "texts", [["[1,2]", "[3]"], ["[1]", "[2,3]"], ["[1]", "[2]3"], ["[1", "]"]]
)
def test_uneven_lists_give_no_matrix(texts):
    assert read_lists(texts) is None


@pytest.mark.parametrize(
    "metadata",
    [
        {},
        {"tags": [3, 4], "é": "[5, 6]"},
        {"a": {"vector": [3, 4]}},
        {"a": "vector", "b": [3, 4]},
        {"a": "vector", "b": "[3, 4]"},
    ],
)
def test_other_lists_in_a_line_stay_metadata(load, as_large, metadata):
    rows = [{"id": 1, **metadata, "vector": [0.5, 1]}, {"vector": [2, -3], "id": 2, **metadata}]
    found = load("a.jsonl", "\n".join(map(json.dumps, rows)))
    assert found == [(1, [0.5, 1], metadata), (2, [2, -3], metadata)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", "[0.5, 1]\n\n[2,-3e0]"),
        ("a.jsonl", '{"vector": [0.5, 1]}\n{"vector": "[2 -3]"}'),
        ("a.csv", 'vector\n"[0.5, 1]"\n"[2.0,-3]"'),
        ("a.csv", 'vector\n"[0.5, 1]"\n[2. -3.]'),
    ],
)
def test_a_large_file_gives_the_same_rows(load, as_large, name, text):
    assert load(name, text) == [(0, [0.5, 1], {}), (1, [2, -3], {})]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('{"vector": [1,]}', "one JSON object"),
        ('{"vector": [1, 2]', "column 18"),
        ('{"vector": [1]}', "2 values"),
        ('{"vector": [1, 1e99]}', "finite"),
        ('{"x": [1, 2]}', "the key 'vector'"),
        ('{"vector": 5}', "a vector"),
    ],
)
def test_a_large_files_bad_line_is_named(load, as_large, bad, cause):
    with pytest.raises(vstore.InvalidInputError, match=f"line 2: .*{cause}"):
        load("a.jsonl", '{"vector": [1, 2]}\n' + bad)
