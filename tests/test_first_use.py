"""What newcomers try without reading the manual."""

import copy
import pickle

import pytest
from click.testing import CliRunner

import vstore
from vstore.cli import main


@pytest.fixture
def store(tmp_path):
    with vstore.open(tmp_path / "store", dim=2) as store:
        rows = [{"user.age": 30, "user.bio": "red fox"}, {"user": {"age": 40}}, {"user.age": 30}]
        store.add(["flat", "nested", "other"], [[0, 1], [0, 2], [0, 3]], rows)
        yield store


def test_a_hit_is_pickled_with_its_row(store):
    hits = store.search([0, 0], 2)
    for copies in pickle.loads(pickle.dumps(list(hits))), copy.deepcopy(list(hits)):
        assert [(hit.id, hit.distance) for hit in copies] == [("flat", 1), ("nested", 2)]
        assert (copies[1].vector.tolist(), copies[1].metadata) == ([0, 2], {"user": {"age": 40}})
    for results in hits, store.search_many([[0, 0]]):
        with pytest.raises(TypeError, match=r"list\(hits\)"):
            pickle.dumps(results)


def test_a_key_with_dots_is_found_by_its_path(store):
    assert store.count({"user.age": {"$gte": 30}}) == 3
    assert store.search_text("fox", field="user.bio").ids.tolist() == ["flat"]
    assert store.search([0, 0], group_by="user.age").ids.tolist() == ["flat", "nested"]
    store.update("flat", set={"user.bio": "grey wolf"})
    assert (len(store.search_text("fox", field="user.bio")), store.count({"user.age": 30})) == (
        0,
        2,
    )
    assert store.delete(where={"user.age": {"$ne": 30}}) == 1


def test_a_tilde_is_the_home_folder(store, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "home").mkdir()
    store.backup("~/copy")
    store.export("~/rows.jsonl")
    assert vstore.import_file("~/imported", "~/rows.jsonl").rows == 3
    with vstore.open("~/copy") as opened:
        assert len(opened) == 3
    assert {path.name for path in tmp_path.iterdir()} == {"home", "store"}


@pytest.mark.parametrize(("options", "warns"), [([], True), (["--field", "user.bio"], False)])
def test_the_command_says_when_no_row_has_the_text_field(store, options, warns):
    result = CliRunner().invoke(main, ["search", store.path, "--text", "fox", *options])
    assert (result.exit_code, "--field" in result.stderr) == (0, warns)
