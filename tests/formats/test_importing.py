import json
import logging
from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import vstore
from vstore.engine import numbering
from vstore.formats import lines as text_lines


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


@pytest.mark.parametrize("columns", [{}, {"x": [7, 8]}])
def test_a_parquet_file_replaces_rows_too(tmp_path, import_text, rows_in, columns):
    parquet.write_table(
        pa.table({"id": [2, 1], "vector": [[5.0], [6.0]], **columns}), tmp_path / "a.parquet"
    )
    vstore.import_file(tmp_path / "store", tmp_path / "a.parquet", replace=True)
    assert [row[:2] for row in rows_in(tmp_path / "store")] == [(0, [1]), (2, [5]), (1, [6])]


FAULTS = {
    "a.jsonl": {
        "JSON": '{"id": ID, "vector": [1.0}',
        "the key 'id'": '{"vector": [1.0]}',
        "a number": '{"id": ID, "vector": ["x"]}',
        "1 values": '{"id": ID, "vector": [1.0, 2.0]}',
        "an id must": '{"id": null, "vector": [1.0]}',
        "the id 10 ": '{"id": 10, "vector": [1.0]}',
        "64 bits": '{"id": ID, "vector": [1.0], "x": 99999999999999999999}',
        "finite": '{"id": ID, "vector": [1e99]}',
    },
    "a.csv": {
        "badly quoted": 'ID;"[1.0]"x;1',
        "3 fields": "ID;[1.0]",
        "decimal mark": "ID;[1.0];1.234",
        "a number": "ID;[x];1",
        "1 values": "ID;[1.0 2.0];1",
        "an id must": ";[1.0];1",
        "the id 10 ": "10;[1.0];1",
        "finite": "ID;[1e99];1",
    },
}
STARTS = {
    "a.jsonl": ["", '{"id": 10, "vector": [1.0]}'],
    "a.csv": ["id;vector;x", "10;[1.0];1"],
}


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.parametrize("replace", [False, True])
def test_the_first_of_several_bad_lines_is_named(tmp_path, import_text, name, replace):
    for first, second in permutations(FAULTS[name], 2):
        if first == "decimal mark" and second in ("3 fields", "badly quoted"):
            continue  # The lines that could not be read might have shown the mark.
        bad = FAULTS[name][first].replace("ID", "11"), FAULTS[name][second].replace("ID", "12")
        (tmp_path / name).write_text("\n".join([*STARTS[name], *bad]))
        with pytest.raises(vstore.InvalidInputError, match=f"line 3: .*{first}"):
            vstore.import_file(tmp_path / "store", tmp_path / name, replace=replace)


def test_a_bad_line_is_named_before_one_of_a_later_block(import_text):
    with pytest.raises(vstore.DuplicateIdError, match="line 2: the id 1 "):
        import_text(lines([2, 1, *range(3, 9000)], 5) + "{")


def test_ids_of_the_wrong_kind_are_named_by_their_line(import_text):
    with pytest.raises(vstore.InvalidInputError, match="line 2: "):
        import_text("\n" + lines(['"a"', 5], 5))


def test_filters_and_words_find_the_rows_of_every_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(text_lines, "MAX_DICTS", 1100)
    monkeypatch.setattr(numbering, "PIECE_ROWS", 3000)
    rows = [{"id": n, "vector": [1], "text": f"w{n % 7}"} for n in range(8000)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for replace in (False, True):
        vstore.import_file(tmp_path / "store", tmp_path / "a.jsonl", replace=replace)
        with vstore.open(tmp_path / "store") as store:
            assert [row.id for row in store.scan({"text": "w3"})] == list(range(3, 8000, 7))
            assert sorted(store.search_text("w5", 8000).ids) == list(range(5, 8000, 7))
            assert store.verify().ok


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
