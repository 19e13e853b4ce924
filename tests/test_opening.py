import os
import subprocess
import sys

import numpy as np
import pytest

import vstore


def test_a_store_remembers_its_layout(tmp_path):
    vstore.open(tmp_path, dim=3, metric="ip", dtype=np.float16).close()
    with vstore.open(tmp_path, metric="dot") as store:
        assert (store.dim, store.metric, store.info().dtype) == (3, "dot", "float16")


@pytest.mark.parametrize("layout", [{"dim": 4}, {"metric": "cosine"}, {"dtype": "float16"}])
def test_another_layout_is_refused(tmp_path, layout):
    vstore.open(tmp_path, dim=3).close()
    with pytest.raises(vstore.InvalidInputError, match=f"has {next(iter(layout))}"):
        vstore.open(tmp_path, **layout)


@pytest.mark.parametrize("arguments", [{}, {"dim": 3, "readonly": True}])
def test_no_store_is_found_and_none_is_made(tmp_path, arguments):
    with pytest.raises(vstore.StoreNotFoundError):
        vstore.open(tmp_path / "absent", **arguments)
    assert not os.listdir(tmp_path)


def test_a_folder_of_shards_is_named_as_such(tmp_path):
    with pytest.raises(vstore.StoreNotFoundError, match=f"no store at {tmp_path}$"):
        vstore.open(tmp_path, readonly=True)
    (tmp_path / "shards.json").touch()
    with pytest.raises(vstore.StoreNotFoundError, match=r"integrations\.ray\.open"):
        vstore.open(tmp_path, readonly=True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("dim", dim) for dim in (0, 65_537, 2.0, True)],
        ("metric", "manhattan"),
        ("dtype", "float64"),
        ("threads", 0),
        ("timeout", float("nan")),
        *[("device", device) for device in ("gpu", "cuda:", "cuda:-1", "CUDA", 0, None)],
    ],
)
def test_a_bad_argument_is_named_and_makes_nothing(tmp_path, name, value):
    with pytest.raises(vstore.InvalidInputError, match=name):
        vstore.open(tmp_path / "store", **{"dim": 3, name: value})
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["notes.txt", "data.mdb"])
def test_other_files_are_left_untouched(tmp_path, name):
    (tmp_path / name).write_text("mine")
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(vstore.InvalidInputError, match=name):
            vstore.open(path, dim=3)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "mine"}


def test_a_read_only_handle_refuses_every_write(tmp_path):
    vstore.open(tmp_path, dim=1).add(1, [1])
    store = vstore.open(tmp_path, readonly=True)
    for write in (
        lambda: store.upsert(2, [1]),
        lambda: store.delete(1),
        lambda: store.update(1, set={"a": 1}),
        lambda: store.attrs.update(a=1),
        lambda: store.transaction().__enter__(),
        store.build,
        store.rebuild,
        store.drop_index,
    ):
        with pytest.raises(vstore.ReadOnlyError):
            write()


def test_a_store_opens_where_nothing_may_be_written(tmp_path, monkeypatch):
    with vstore.open(tmp_path, dim=1) as store:
        store.add(1, [1])
    (tmp_path / "lock.mdb").unlink()
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert vstore.open(tmp_path, readonly=True).get(1).vector == [1]
    assert not (tmp_path / "lock.mdb").exists()


def test_a_handle_that_has_read_nothing_yet_survives_a_compaction(tmp_path):
    with vstore.open(tmp_path, dim=1) as writer:
        writer.add(range(2000), np.arange(2000)[:, None])
        idle = vstore.open(tmp_path)
        writer.delete(range(1000))
        writer.compact()
    assert [record.vector[0] for record in idle.scan()] == list(range(1000, 2000))


def test_a_handle_that_has_read_nothing_yet_notices_another_store_in_its_place(tmp_path):
    path = tmp_path / "store"
    vstore.open(path, dim=1).add(range(2000), np.ones((2000, 1)))
    idle = vstore.open(path)
    path.rename(tmp_path / "old")
    with pytest.raises(vstore.StorageError, match="moved or removed"):
        idle.get(1)
    vstore.open(path, dim=2).add(range(2000), np.ones((2000, 2)))
    with pytest.raises(vstore.StorageError, match="open it again"):
        idle.get(1)


def test_a_missing_column_is_reported_at_opening(tmp_path):
    vstore.open(tmp_path, dim=1).add(range(2000), np.ones((2000, 1)))
    (tmp_path / "0.keys").unlink()
    with pytest.raises(vstore.CorruptionError, match="keys is missing"):
        vstore.open(tmp_path)


def test_ended_handles_raise(tmp_path):
    with vstore.open(tmp_path, dim=1) as store:
        with store.snapshot() as view, store.transaction() as txn:
            pass
        for call in (lambda: len(view), lambda: txn.get(1), lambda: txn.add(1, [1])):
            with pytest.raises(vstore.ClosedError):
                call()
    store.close()
    for call in (store.count, store.info, lambda: store.add(1, [1]), lambda: store.search([1])):
        with pytest.raises(vstore.ClosedError):
            call()
    assert "closed" in repr(store)


def test_attrs_are_saved(tmp_path):
    with vstore.open(tmp_path, dim=1) as store:
        store.attrs.update(model="mini", gone=1)
        del store.attrs["gone"]
        with pytest.raises(vstore.InvalidInputError, match="attrs"):
            store.attrs["bad"] = {1, 2}
    assert vstore.open(tmp_path).attrs == {"model": "mini"}


def test_reading_and_writing_load_no_compiler(tmp_path):
    program = (
        "import sys, vstore, numpy\n"
        "store = vstore.open(sys.argv[1], dim=2)\n"
        "store.add(range(3000), numpy.ones((3000, 2)))\n"
        "store.delete(where={'$id': 1}), store.get(2), store.info(), list(store.scan())\n"
        "print('numba' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True)
    assert output == "False\n"
