import io
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pandas as pd
import pytest

import vstore

CLEAN = 'id,vector,title,price\n007,"[0.5, -1.25]",Café,1.5\n010,"[2, 1234.5]",Tea,1234.25\n'
NUMBERED = "id,v0,v1,title,price\n007,0.5,-1.25,Café,1.5\n010,2,1234.5,Tea,1234.25\n"
GERMAN = NUMBERED.replace(",", ";").replace(".", ",")
ROWS = [
    ("007", [0.5, -1.25], {"title": "Café", "price": 1.5}),
    ("010", [2, 1234.5], {"title": "Tea", "price": 1234.25}),
]
SPELLINGS = {
    "clean": CLEAN,
    "numbered": NUMBERED,
    "numbered from 1": NUMBERED.replace("v1", "dim_2").replace("v0", "dim_1"),
    "bare numbers": NUMBERED.replace("v0,v1", "0,1"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "title": "Embeddings\nExported on,2024-01-02\n\n" + CLEAN,
    "padded title": "Vectors,,,,\n" + NUMBERED,
    "sep line": "sep=;\n" + GERMAN,
    "letter case": CLEAN.replace("id,vector", " ID ,Embedding "),
    "unknown vector name": "Report\n" + CLEAN.replace("vector", "minilm"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands commas": NUMBERED.replace("1234.5", '"1,234.5"').replace("1234.25", '"1,234.25"'),
    "semicolons, bare brackets": (
        "id;vector;title;price\n007;[0.5, -1.25];Café;1,5\n010;[2, 1234.5];Tea;1234,25\n"
    ),
    "tabs": NUMBERED.replace(",", "\t"),
    "spaces after commas": NUMBERED.replace(",", ", "),
    "trailing separator": NUMBERED.replace("\n", ",\n"),
    "minus sign": NUMBERED.replace("-", "\N{MINUS SIGN}"),
    "numpy": CLEAN.replace("[0.5, -1.25]", "[ 5.00e-01\n -1.25e+00]"),
    "numpy repr": CLEAN.replace("[0.5, -1.25]", "array([ 0.5 , -1.25], dtype=float32)"),
    "numpy scalars": CLEAN.replace("[0.5, -1.25]", "[np.float32(0.5), np.float32(-1.25)]"),
    "postgres": CLEAN.replace("[0.5, -1.25]", "{0.5,-1.25}"),
    "no brackets": CLEAN.replace("[0.5, -1.25]", "0.5 -1.25"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_gives_the_clean_result(load, spelling):
    assert load("a.csv", SPELLINGS[spelling]) == ROWS


def test_a_data_frame_as_pandas_saves_it(load):
    vectors = np.arange(80).reshape(2, 40) / 8
    frame = pd.DataFrame({"id": [7, 9], "embedding": list(vectors), "tags": [["a", "b"], []]})
    assert load("a.csv", frame.to_csv()) == [
        (7, vectors[0].tolist(), {"tags": ["a", "b"]}),
        (9, vectors[1].tolist(), {"tags": []}),
    ]
    by_word = pd.DataFrame(vectors, index=["vector", "total"]).to_csv()
    assert load("b.csv", by_word) == [
        ("vector", vectors[0].tolist(), {}),
        ("total", vectors[1].tolist(), {}),
    ]


@pytest.mark.parametrize("separator", ",\t ")
def test_a_bare_matrix_has_no_header(load, separator):
    text = io.StringIO()
    np.savetxt(text, [[0, 1], [2.5, 3]], delimiter=separator)
    assert load("a.tsv", text.getvalue()) == [(0, [0, 1], {}), (1, [2.5, 3], {})]
    assert load("a.csv", "0,1\n2,3\n") == [(0, [0, 1], {}), (1, [2, 3], {})]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "-2"], [1, -2]),
        (["1", "2.5"], [1.0, 2.5]),
        (["1", "n/a"], [1, None]),
        (["", "x"], [None, "x"]),
        (["NA", "NA"], ["NA", "NA"]),
        (["10115", "01067"], ["10115", "01067"]),
        (["1", "+4930123"], ["1", "+4930123"]),
        (["1", "9" * 19], ["1", "9" * 19]),
        (["TRUE", "false"], [True, False]),
        (["2024-01-02", "01/02/2024"], ["2024-01-02", "01/02/2024"]),
        (["2024-01-02 01:00:00+01:00", ""], [datetime(2024, 1, 2, tzinfo=UTC), None]),
        (["'Tis", "['a' 'b']"], ["'Tis", "['a' 'b']"]),
        (["[5in x 3in]", "['\\d']"], ["[5in x 3in]", "['\\d']"]),
        (["{1: 2}", "[{3}]"], ["{1: 2}", "[{3}]"]),
        (["{'a': (-1e-07, None)}", "['\\n', b'x']"], [{"a": [-1e-7, None]}, ["\n", b"x"]]),
        (["['a' 'b']", "['c']"], ["['a' 'b']", "['c']"]),
    ],
)
def test_a_column_has_one_type(load, recwarn, cells, values):
    text = "vector,x\n" + "".join(f'[1],"{cell}"\n' for cell in cells)
    found = [metadata.get("x") for _, _, metadata in load("a.csv", text)]
    assert [(type(value), value) for value in found] == [(type(value), value) for value in values]
    assert not [each for each in recwarn if each.filename == "<unknown>"]  # Python's parser.


def test_numbers_that_become_text_are_reported(load):
    with pytest.warns(RuntimeWarning, match="'x' are read as text, because line 4 has 'about 3'"):
        assert load("a.csv", "vector,x\n[1],1\n[1],2\n[1],about 3\n")[0][2] == {"x": "1"}


def test_decimal_commas_between_commas_are_not_guessed(load):
    text = 'vector,price,weight\n[1],"1,50",3\n[1],"2,75","1,250"\n'
    warns = partial(
        pytest.warns, RuntimeWarning, match="'price' .* text, because line 2 .*--decimal"
    )
    with warns():
        assert load("a.csv", text.replace('"1,250"', "4"))[0][2] == {"price": "1,50", "weight": 3}
    with warns(), pytest.raises(vstore.InvalidInputError, match="line 3: 1,250 may have a decimal"):
        load("a.csv", text)
    assert load("a.csv", text, decimal=",")[1][2] == {"price": 2.75, "weight": 1.25}
    assert load("a.csv", text.replace('"1,50"', "1").replace('"2,75"', "2"))[1][2]["weight"] == 1250


@pytest.mark.parametrize("id", ["1.23457E+17", '"1,000"'])
def test_an_id_that_a_spreadsheet_rewrote_is_pointed_out(load, id):
    with pytest.warns(RuntimeWarning, match="ids are read as text.* line 3"):
        assert load("a.csv", f"id,vector\n1,[1]\n{id},[1]\n")[0][0] == "1"


def tsv(*texts):
    return "id\tvector\ttext\n" + "".join(f"{n}\t[0.5,1]\t{t}\n" for n, t in enumerate(texts))


@pytest.mark.parametrize("texts", [['"Hi" she said', '"Bye"'], ["ok", '"Hi she said', "ok"]])
def test_quotes_are_text_in_a_tsv_file_without_quoting(load, texts):
    assert [metadata["text"] for *_, metadata in load("a.tsv", tsv(*texts))] == texts


def test_a_tsv_file_may_quote_its_cells(load):
    found = load("a.tsv", tsv('"a ""b""\n\t\tc"', '"d"'))
    assert [metadata["text"] for *_, metadata in found] == ['a "b"\n\t\tc', "d"]
    assert load("a.tsv", 'text\tvector\n"a\nb"\t[0.5]') == [(0, [0.5], {"text": "a\nb"})]


def test_a_frame_that_pandas_saved_again_keeps_no_index(load):
    text = pd.DataFrame({"id": [7], "vector": ["[0.5]"]}).to_csv()
    for _ in range(3):
        text = pd.read_csv(io.StringIO(text)).to_csv()
        assert load("a.csv", text) == [(7, [0.5], {})]


def test_the_last_row_can_make_ids_text(load):
    text = "id,vector\n" + "".join(f"{row},[1]\n" for row in range(17_000))
    assert load("a.csv", text + "007,[2]\n")[7][0] == "7"


def test_ids_follow_the_store(tmp_path, rows_in):
    for name, text in (("a.csv", "id,vector\nx,[1]\n"), ("b.csv", "id,vector\n5,[2]\n")):
        (tmp_path / name).write_text(text)
        vstore.import_file(tmp_path / "store", tmp_path / name)
    assert [id for id, _, _ in rows_in(tmp_path / "store")] == ["x", "5"]
    with vstore.open(tmp_path / "store") as store:
        store.delete(["x", "5"])
    vstore.import_file(tmp_path / "store", tmp_path / "b.csv")
    assert [id for id, _, _ in rows_in(tmp_path / "store")] == ["5"]


@pytest.mark.parametrize(
    ("text", "options", "row"),
    [
        (
            "sku,x,y,z\nk,1,2,3\n",
            {"id_column": "SKU", "vector_column": "y,x"},
            ("k", [2, 1], {"z": 3}),
        ),
        ("a0,a1,b0,b1\n1,2,3,4\n", {"vector_column": "b"}, (0, [3, 4], {"a0": 1, "a1": 2})),
        ("a,b\n[1],[2]\n", {"vector_column": "b"}, (0, [2], {"a": [1]})),
        ("v0;v1\n1.125;2\n", {"decimal": ","}, (0, [1125, 2], {})),
        ("v0;v1\n1.125;2\n", {"decimal": "."}, (0, [1.125, 2], {})),
        ("v0;v1;x\n1.125;2;0,5\n", {}, (0, [1125, 2], {"x": 0.5})),
    ],
)
def test_options_settle_what_is_ambiguous(load, text, options, row):
    assert load("a.csv", text, **options) == [row]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("id,vector\n", "no rows"),
        ("id,name\n1,x\n", "line 1: expected a header"),
        ("a,b\n[1],[2]\n", "'a' or 'b'; choose"),
        ("id,v0,v2\n1,2,3\n", "lack number 1"),
        ("id,x,x,vector\n1,2,3,[4]\n", "'x' 2 times"),
        ("1,0.5,0.25\n2,0.5,0.75\n", "line 1: the first column may be an id"),
        ("v0;v1\n1;2\n1.125;2\n", "line 3: 1.125 may have a decimal mark"),
        ("v0;v1\n1,5;2\n1.5;2\n", "line 3: .*like 1,5 .*'v0'; got '1.5'"),
        ("id,vector\n1,[1 2 ... 9]\n", r"line 2: .*'\.\.\.'"),
        ('id,vector\n1,"[1,5 2,5]"\n', "line 2: commas may be"),
        ("id,vector\n1,[1 2]\n\n2,[1]\n", "line 4: expected 2 values"),
        ("id,vector\n1,[1]\n2,\n", "line 3: expected a vector"),
        ("id,vector\n1,[1]\n2,[nan]\n", "line 3: expected finite"),
        ("id,vector\n1,[1]\n,[2]\n", "line 3: an id must"),
        ("id,vector\n1,[1]\n\n1,[2]\n", "line 4: the id 1 stands in line 2"),
        ("id,vector\n1,[1]\n2,[2],x\n", "line 3: expected 2 fields"),
        ('id,vector\n1,[1]\n2,"[2\n', "line 3: badly quoted"),
        (tsv('"Hi she said', 'ok"', "ok"), "line 2: .*2 lines that look like rows"),
        (tsv('"a ""b"""', '"cut sho'), "line 3: badly quoted"),
        ("id,v0,v1\n1,x,y\n2,0,1\n3,5,6\n", "line 2: .*'v0'; got 'x'"),
        ("id,v0,v1\n1,2,(3.5)\n", "line 2: .*'v1'; got '.3.5.'"),
        ("id,price,vector\n,$,\n1,2,[3]\n", "line 2: expected a vector"),
        (NUMBERED + "Total,2.5,1233.25,,\n", "line 4: this row holds totals"),
        (CLEAN.encode("cp1252"), "expected UTF-8 text; got .*Caf"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(load, text, cause):
    with pytest.raises(vstore.InvalidInputError, match=f"a.csv: .*{cause}"):
        load("a.csv", text)
