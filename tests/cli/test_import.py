import json
from pathlib import Path

import numpy as np
import pytest

import vstore
from vstore.formats.vecs import write_vecs


def contents(path):
    with vstore.open(path) as store:
        return {record.id: record.vector.tolist() for record in store.scan()}


@pytest.mark.parametrize("name", ["a.fvecs", "a.bvecs", "a.ivecs", "a.npy"])
def test_each_format_makes_a_store(run, name):
    rows = np.arange(244, 256).reshape(4, 3)
    (np.save if name == "a.npy" else write_vecs)(Path(name), rows)
    printed = run("import", "new", name, "--metric", "IP", "--dtype", "float16")
    assert printed == "Imported 4 rows with ids 0 to 3\n"
    assert contents("new") == dict(enumerate(rows.tolist()))
    facts = json.loads(run("info", "new", "--json"))
    assert (facts["dim"], facts["metric"], facts["dtype"]) == (3, "dot", "float16")


@pytest.mark.parametrize(("deleted", "first_id"), [([], 300), ([0, 1, 2], 300), ([299], 299)])
def test_ids_continue_after_those_in_the_store(run, filled, vectors, deleted, first_id):
    with vstore.open(filled) as store:
        for row in deleted:
            store.delete(row)
    before = contents(filled)
    np.save("more.npy", -vectors[:2])
    printed = json.loads(run("import", filled, "more.npy", "--json"))
    assert printed == {"rows": 2, "first_id": first_id, "last_id": first_id + 1}
    assert contents(filled) == before | dict(enumerate((-vectors[:2]).tolist(), first_id))


def test_the_library_call_returns_the_ids(filled, vectors, tmp_path):
    np.save(tmp_path / "more.npy", vectors[:3])
    imported = vstore.import_file(filled, tmp_path / "more.npy", first_id=-5)
    assert (imported.rows, imported.numbered) == (3, range(-5, -2))
    assert contents(filled)[-3] == vectors[2].tolist()


def test_a_file_without_rows_makes_an_empty_store(run):
    np.save("none.npy", np.zeros((0, 8)))
    assert run("import", "new", "none.npy") == "Imported 0 rows\n"
    assert contents("new") == {}


@pytest.mark.parametrize(
    ("value", "options", "cause"),
    [
        (np.nan, [], "row 299"),
        (1e20, [], "row 299"),
        (0, ["--metric", "cosine"], "row 299"),
        (1e6, ["--dtype", "float16"], "row 299"),
        (1, ["--first-id", 2**63 - 5], "64"),
    ],
)
def test_a_refused_import_leaves_no_store(run, vectors, value, options, cause):
    vectors[299] = value
    np.save("bad.npy", vectors)
    assert cause in run("import", "new", "bad.npy", *options, status=1)
    assert list(Path().iterdir()) == [Path("bad.npy")]


def test_a_refused_import_leaves_a_store_as_it_was(run, filled, vectors):
    before = contents(filled)
    np.save("good.npy", vectors)
    np.save("narrow.npy", vectors[:, :5])
    np.save("nan.npy", np.vstack([vectors, np.full(8, np.nan)]))
    write_vecs(Path("cut.fvecs"), vectors)
    Path("cut.fvecs").write_bytes(Path("cut.fvecs").read_bytes()[:-1])
    for arguments, causes in [
        (["narrow.npy"], ["8", "5"]),
        (["nan.npy"], ["nan.npy", "row 300"]),
        (["cut.fvecs"], ["cut.fvecs", "row 299"]),
        (["absent.npy"], ["absent.npy"]),
        (["good.npy", "--metric", "cosine"], ["euclidean", "cosine"]),
        (["good.npy", "--first-id", 299], ["299"]),
    ]:
        message = run("import", filled, *arguments, status=1)
        assert all(cause in message for cause in causes), message
    assert contents(filled) == before
