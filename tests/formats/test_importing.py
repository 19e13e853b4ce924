import logging

import numpy as np
import pytest

import vstore


def lines(ids, value):
    return "".join(f'{{"id": {id}, "vector": [{value}]}}\n' for id in ids)


@pytest.fixture
def import_text(tmp_path):
    def run(text, **options):
        (tmp_path / "a.jsonl").write_text(text)
        return vstore.import_file(tmp_path / "store", tmp_path / "a.jsonl", **options)

    run(lines([0, 1], 1))
    return run


def test_stored_rows_are_replaced_only_on_request(tmp_path, import_text, rows_in):
    with pytest.raises(vstore.DuplicateIdError, match=r"line 2: .*--replace"):
        import_text(lines([2, 1], 5))
    assert import_text(lines([2, 1], 5), replace=True) == vstore.Imported(2, None)
    assert rows_in(tmp_path / "store") == [(0, [1], {}), (2, [5], {}), (1, [5], {})]


@pytest.mark.parametrize("replace", [False, True])
def test_a_repeat_in_a_later_batch_undoes_the_whole_file(tmp_path, import_text, rows_in, replace):
    with pytest.raises(vstore.DuplicateIdError, match="line 17001: the id 2 "):
        import_text(lines([*range(2, 17_002), 2], 5), replace=replace)
    assert rows_in(tmp_path / "store") == [(0, [1], {}), (1, [1], {})]


def test_a_store_created_meanwhile_is_added_to(tmp_path, rows_in):
    def create_once(*_):
        if not (tmp_path / "store").exists():
            with vstore.open(tmp_path / "store", dim=1) as store:
                store.add(0, [7])

    np.save(tmp_path / "a.npy", [[1.0]])
    vstore.import_file(tmp_path / "store", tmp_path / "a.npy", progress=create_once)
    assert rows_in(tmp_path / "store") == [(0, [7], {}), (1, [1], {})]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "store"]


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    np.save(tmp_path / "a.npy", [[1.0]])
    with pytest.raises(vstore.InvalidInputError, match="empty folder"):
        vstore.import_file(tmp_path, tmp_path / "a.npy")
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]


def test_nothing_is_printed_unless_asked(import_text, capsys, caplog):
    with caplog.at_level(logging.INFO, "vstore"):
        import_text(lines([2], 1))
    assert "imported 1 rows" in caplog.text
    assert capsys.readouterr() == ("", "")
    import_text(lines([3], 1), progress=True)
    assert capsys.readouterr() == ("", f"\rimporting [{'#' * 25}] 100%\n")
