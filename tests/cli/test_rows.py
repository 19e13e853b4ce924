import json

import numpy as np
import pytest
from click.testing import CliRunner

import vstore
from vstore.cli import main


def test_get(run, filled, vectors):
    rows = list(map(json.loads, run("get", filled, 4, 2, "--json").splitlines()))
    assert rows == [
        {"id": id, "vector": vectors[id].tolist(), "metadata": {"third": id % 3}} for id in (4, 2)
    ]
    assert run("get", filled, 4).splitlines()[1].endswith('{"third": 1}')
    assert "'300'" in run("get", filled, 4, 300, status=1)
    assert "ints" in run("get", filled, "four", status=1)


def test_the_store_decides_whether_an_id_is_text(run):
    with vstore.open("texts", dim=1) as store:
        assert "'7'" in run("get", "texts", 7, status=1)
        store.add(["007", "7"], [[1], [2]])
    assert json.loads(run("get", "texts", "007", "--json"))["vector"] == [1]


def test_count_and_delete(run, filled):
    assert run("count", filled, "--where", '{"third": 0}') == "100\n"
    assert run("delete", filled, 0, 1, 1, 999) == "Deleted 2 rows\n"
    assert json.loads(run("delete", filled, "--where", '{"third": 0}', "--json")) == {"rows": 99}
    run("delete", filled, status=2)
    run("delete", filled, "--where", "{}", status=1)
    twice = '{"third": {"$gt": 1}, "third": {"$lt": 9}}'
    assert "'third' stands 2 times" in run("delete", filled, "--where", twice, status=2)
    no_zone = '{"at": {"$ne": {"$date": "2024-01-02T00:00"}}}'
    assert "time zone" in run("delete", filled, "--where", no_zone, status=2)
    assert run("count", filled) == "199\n"
    assert "`vstore import` creates" in run("delete", "missing", 1, status=1)


def test_a_character_that_the_locale_lacks_is_escaped(tmp_path):
    with vstore.open(tmp_path, dim=1) as store:
        store.add(1, [1], {"text": "é中"})
    result = CliRunner(charset="latin-1").invoke(main, ["get", str(tmp_path), "1"])
    assert "é\\u4e2d" in result.stdout


def test_export_then_import(run, filled, vectors):
    assert run("export", filled, "a.csv", "--where", '{"third": 1}') == "Exported 100 rows\n"
    assert run("import", "copy", "a.csv") == "Imported 100 rows\n"
    assert run("get", "copy", 298, "--json") == run("get", filled, 298, "--json")
    assert "without their ids" in run("export", filled, "a.npy")
    assert np.array_equal(np.load("a.npy"), vectors)


@pytest.mark.parametrize(("file", "cause"), [("a.xlsx", ".parquet"), ("absent/a.csv", "absent")])
def test_an_impossible_export_is_one_line(run, filled, file, cause):
    assert cause in run("export", filled, file, status=1)
