"""vstore's face."""

import shutil
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import vstore
from bench.stores import RECALL, Condition
from survey.data import Data, Scenario
from survey.face import ChainCalls, Face, days
from survey.library import LibraryCalls
from vstore.formats.vecs import write_vecs

_FIRST_SEARCH = "import sys, vstore; s = vstore.open(sys.argv[1]); s.search([1.0] * s.dim).ids"


class Ours(Face, ChainCalls, LibraryCalls):
    def __init__(self, folder: Path, data: Data) -> None:
        super().__init__(folder, data)
        self.store = self._create(self.path)
        self._spare = folder / "spare"

    def _create(self, path: Path) -> vstore.Store:
        dim, metric, dtype, *_ = self.scenario
        return vstore.open(path, dim=dim, metric=metric, dtype=dtype)

    def prepare(self, method: str, arguments: tuple[Any, ...]) -> None:
        shutil.rmtree(self._spare, ignore_errors=True)
        if method == "export":
            self.file(*arguments).unlink(missing_ok=True)
        elif method == "import_file" and not self.file(*arguments).exists():
            self.export(0, *arguments)
        elif method == "add_table":
            self._table = arrow_table(self.data)
        elif method == "within":
            self._radii = self.store.search_many(self.data.queries, 10).distances[:, -1].tolist()
        elif method == "chain_add":
            self.prepare_chain()
        elif method == "get_attr":
            self.set_attr(0)
        elif method == "command" and "SIFT" in arguments[0]:
            _write_like_sift(self._spare)
        self.prepare_library(method)

    def close(self) -> None:
        self.store.close()
        if hasattr(self, "chain"):
            self.chain.close()

    def add(self, turn: int) -> None:
        self.store.add(self.data.ids, self.data.vectors, self.data.metadata)

    def add_bare(self, turn: int) -> None:
        with self._create(self._spare) as store:
            store.add(self.data.ids, self.data.vectors)

    def add_table(self, turn: int) -> None:
        with self._create(self._spare) as store:
            store.add(self._table)

    def create(self, turn: int) -> None:
        self._create(self._spare).close()

    def build(self, turn: int) -> None:
        """Background work would run into the next call's time, so only churn allows it."""
        self.store.build(recall=RECALL, upkeep="auto" if self.scenario.churned else "manual")

    def churn(self, turn: int) -> None:
        self.replace_all()
        self.store.close()
        self.store = vstore.open(self.path)

    def reopen(self, turn: int) -> None:
        vstore.open(self.path).close()

    def info(self, turn: int) -> object:
        return self.store.info()

    def snapshot(self, turn: int) -> None:
        with self.store.snapshot():
            pass

    def get_attr(self, turn: int) -> object:
        return self.store.attrs["turn"]

    def get(self, turn: int) -> object:
        return self.store.get(self.data.id(turn))

    def contains(self, turn: int) -> object:
        return self.data.id(turn) in self.store

    def get_many(self, turn: int, count: int) -> object:
        return self.store.get_many(self.data.some(turn, count)[0])

    def count(self, turn: int, filtered: bool) -> object:
        return self.store.count(days(turn, 30).as_dict()) if filtered else len(self.store)

    def page(self, turn: int) -> object:
        return list(self.store.scan(days(turn, 30).as_dict(), limit=100))

    def page_after(self, turn: int) -> object:
        return list(self.store.scan(after=self.data.id(turn), limit=100))

    def scan(self, turn: int) -> None:
        deque(self.store.scan(), 0)

    def to_table(self, turn: int, kind: str) -> object:
        return getattr(self.store.scan(), f"to_{kind}")()

    def search(self, turn: int, k: int, where: Condition | None = None) -> list[tuple[Any, Any]]:
        return _read(self.store.search(self.data.query(turn), k, where=where and where.as_dict()))

    def search_to_arrow(self, turn: int, k: int) -> object:
        return self.store.search(self.data.query(turn), k).to_arrow()

    def shaped(self, turn: int, options: dict[str, Any]) -> object:
        return _read(self.store.search(self.data.query(turn), **options))

    def exact(self, turn: int) -> object:
        return self.shaped(turn, {"exact": True})

    def within(self, turn: int) -> object:
        return self.shaped(turn, {"k": None, "max_distance": self._radii[turn % len(self._radii)]})

    def grouped(self, turn: int) -> object:
        return self.shaped(turn, {"group_by": "day"})

    def search_many(self, turn: int) -> object:
        return self.store.search_many(self.data.queries).ids

    def search_many_to_arrow(self, turn: int) -> object:
        return self.store.search_many(self.data.queries).to_arrow()

    def similar(self, turn: int) -> object:
        return _read(self.store.similar(self.data.id(turn)))

    def search_text(self, turn: int) -> object:
        return _read(self.store.search_text(self.data.words(turn)))

    def search_hybrid(self, turn: int) -> object:
        return _read(self.store.search_hybrid(self.data.query(turn), self.data.words(turn)))

    def evaluate(self, turn: int) -> object:
        return self.store.evaluate(self.data.queries)

    def advise(self, turn: int) -> object:
        return self.store.advise(kinds=["flat", "qgraph"])

    def export(self, turn: int, suffix: str) -> None:
        self.store.export(self.file(suffix))

    def import_file(self, turn: int, suffix: str) -> None:
        vstore.import_file(self._spare, self.file(suffix))

    def verify(self, turn: int) -> object:
        return self.store.verify()

    def repair(self, turn: int) -> object:
        return self.store.repair()

    def backup(self, turn: int) -> None:
        self.store.backup(self._spare)

    def first_search(self, turn: int) -> None:
        self.run_python("-c", _FIRST_SEARCH, self.path)

    def command(self, turn: int, words: str) -> None:
        values = {
            "STORE": self.path,
            "ID": self.data.id(0),
            "QUERY": ",".join(map(str, self.data.query(0))),
            "WORDS": self.data.words(0),
            "K": 16,
            "SIFT": self._spare,
            "NEW": self.folder / "new",
            "COPY": self._spare,
            **{name: self.folder / f"{name}.npy" for name in ("ROWS", "CENTROIDS", "LABELS")},
        }
        self.run_python("-m", "vstore", *(values.get(word, word) for word in words.split()))

    def new_chain(self, embeddings: Any) -> Any:
        from vstore.integrations.langchain import VStore

        return VStore(self.folder / "chain", embeddings, metric=self.scenario.metric)

    def upsert(self, turn: int, count: int) -> None:
        self.store.upsert(*self.data.some(turn, count))

    def update(self, turn: int) -> None:
        self.store.update(self.data.id(turn), set={"price": 0.5})

    def update_vector(self, turn: int) -> None:
        self.store.update(self.data.id(turn), vectors=self.data.query(turn))

    def transaction(self, turn: int) -> None:
        with self.store.transaction() as transaction:
            for row in zip(*self.data.some(turn, 10), strict=True):
                transaction.upsert(*row)

    def set_attr(self, turn: int) -> None:
        self.store.attrs["turn"] = turn

    def delete(self, turn: int) -> None:
        self.store.delete(self.data.id(turn))

    def update_where(self, turn: int) -> None:
        self.store.update(where=days(0, 10).as_dict(), set={"price": 0.5})

    def delete_where(self, turn: int) -> None:
        self.store.delete(where=days(50, 10).as_dict())

    def maintain(self, turn: int) -> None:
        self.store.maintain()

    def compact(self, turn: int) -> None:
        self.store.compact()

    def rebuild(self, turn: int) -> None:
        self.store.rebuild()

    def drop_index(self, turn: int) -> None:
        self.store.drop_index()


def _read(hits: vstore.Hits) -> list[tuple[Any, Any]]:
    return [(hit.id, hit.metadata) for hit in hits]


def _write_like_sift(folder: Path) -> None:
    """Files of the shapes that `vstore recall` asks for. Its smoke mode finds its own truth."""
    rows = Data(Scenario(dim=128), 10_000).vectors
    folder.mkdir()
    write_vecs(folder / "sift_base.fvecs", np.tile(rows, (100, 1)))
    write_vecs(folder / "sift_query.fvecs", rows[::-1] + 0.1)
    write_vecs(folder / "sift_groundtruth.ivecs", np.tile(np.arange(100), (len(rows), 1)))


def arrow_table(data: Data, rows: tuple[Any, Any, Any] | None = None) -> pa.Table:
    """Without metadata, the rows' third item is None."""
    ids, vectors, metadata = rows or (data.ids, data.vectors, data.metadata)
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), data.scenario.dim)
    fields = pa.Table.from_pylist(metadata or [])
    return pa.table(
        {"id": ids, "vector": column, **dict(zip(fields.schema.names, fields.columns, strict=True))}
    )
