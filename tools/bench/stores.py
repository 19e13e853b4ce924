"""Embedded stores behind one face: load rows with metadata, then search and read the hits'."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import vstore

K = 10
RECALL = 0.95
Columns = Mapping[str, list[Any]]


class Condition(NamedTuple):
    """`low <= field < high`; or, without `high`, `field == low`."""

    field: str
    low: int | str
    high: int | None = None

    def as_dict(self) -> dict[str, Any]:
        test = self.low if self.high is None else {"$gte": self.low, "$lt": self.high}
        return {self.field: test}

    def as_sql(self) -> str:
        if self.high is None:
            return f"{self.field} = '{self.low}'"
        below = f"{self.field} < {self.high}"
        return f"{self.field} >= {self.low} AND {below}" if self.low else below


def _rows(columns: Columns, start: int = 0, stop: int | None = None) -> list[dict[str, Any]]:
    values = zip(*(column[start:stop] for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in values]


class Ours:
    # The recall is asked for once, in the build.
    efforts = (None,)

    def __init__(self, path: Path) -> None:
        self.store = vstore.open(path)

    @staticmethod
    def load(path: Path, base: np.ndarray, columns: Columns) -> None:
        with vstore.open(path, dim=base.shape[1]) as store:
            store.add(np.arange(len(base)).astype(str), base, _rows(columns))
            store.build(recall=RECALL)

    def spell(self, condition: Condition) -> Any:
        return condition.as_dict()

    def search(self, query: np.ndarray, where: Any, effort: None) -> list[tuple[str, Any]]:
        return [(hit.id, hit.metadata) for hit in self.store.search(query, K, where=where)]


class Zvec:
    efforts = (16, 24, 32, 48, 64, 128, 300, 1000)

    def __init__(self, path: Path) -> None:
        import zvec

        self._zvec = zvec
        self._table = zvec.open(str(path))

    @staticmethod
    def load(path: Path, base: np.ndarray, columns: Columns) -> None:
        import zvec

        def field(name: str, is_text: bool) -> Any:
            kind = zvec.DataType.STRING if is_text else zvec.DataType.INT64
            index = zvec.InvertIndexParam(enable_range_optimization=not is_text)
            return zvec.FieldSchema(name, kind, index_param=index)

        graph = zvec.HnswIndexParam(metric_type=zvec.MetricType.L2, m=16, ef_construction=100)
        schema = zvec.CollectionSchema(
            "rows",
            [field(name, isinstance(values[0], str)) for name, values in columns.items()],
            zvec.VectorSchema("v", zvec.DataType.VECTOR_FP32, base.shape[1], index_param=graph),
        )
        table = zvec.create_and_open(str(path), schema)
        for start in range(0, len(base), 1000):
            rows = enumerate(_rows(columns, start, start + 1000), start)
            table.insert([zvec.Doc(str(n), vectors={"v": base[n]}, fields=row) for n, row in rows])
        table.optimize()

    def spell(self, condition: Condition) -> Any:
        return condition.as_sql()

    def search(self, query: np.ndarray, where: Any, effort: int) -> list[tuple[str, Any]]:
        request = self._zvec.Query("v", vector=query, param=self._zvec.HnswQueryParam(ef=effort))
        return [(hit.id, hit.fields) for hit in self._table.query(request, topk=K, filter=where)]


class Lance:
    efforts = (24, 64, 300)

    def __init__(self, path: Path) -> None:
        import lancedb

        self._table = lancedb.connect(path).open_table("rows")
        self._wanted = [name for name in self._table.schema.names if name != "vector"]

    @staticmethod
    def load(path: Path, base: np.ndarray, columns: Columns) -> None:
        import lancedb
        import pyarrow as pa

        vectors = pa.FixedSizeListArray.from_arrays(base.ravel(), base.shape[1])
        rows = pa.table({"id": np.arange(len(base)).astype(str), "vector": vectors, **columns})
        table = lancedb.connect(path).create_table("rows", rows)
        table.create_index(metric="l2", index_type="IVF_HNSW_SQ")
        for name in columns:
            table.create_scalar_index(name)

    def spell(self, condition: Condition) -> Any:
        return condition.as_sql()

    def search(self, query: np.ndarray, where: Any, effort: int) -> list[tuple[str, Any]]:
        request = self._table.search(query).select([*self._wanted, "_distance"]).ef(effort).limit(K)
        rows = (request.where(where) if where else request).to_list()
        return [(row["id"], row) for row in rows]


class Chroma:
    efforts = (None,)

    def __init__(self, path: Path) -> None:
        import chromadb

        client = chromadb.PersistentClient(path, chromadb.Settings(anonymized_telemetry=False))
        self._table = client.get_or_create_collection("rows", embedding_function=None)

    @staticmethod
    def load(path: Path, base: np.ndarray, columns: Columns) -> None:
        table = Chroma(path)._table
        for start in range(0, len(base), 5000):
            rows = _rows(columns, start, start + 5000)
            table.add([str(start + n) for n in range(len(rows))], base[start:][:5000], rows)

    def spell(self, condition: Condition) -> Any:
        field, low, high = condition
        if high is None:
            return {field: low}
        below = {field: {"$lt": high}}
        return {"$and": [{field: {"$gte": low}}, below]} if low else below

    def search(self, query: np.ndarray, where: Any, effort: None) -> list[tuple[str, Any]]:
        found = self._table.query(query, n_results=K, where=where, include=["metadatas"])
        return list(zip(found["ids"][0], found["metadatas"][0], strict=True))


STORES = {"vstore": Ours, "zvec": Zvec, "lancedb": Lance, "chroma": Chroma}
