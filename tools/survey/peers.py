"""The peer stores' faces. As in vstore, `add` indexes every field and the words of the text."""

import itertools
from collections import deque
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json
from pyarrow import parquet

from bench import stores
from bench.stores import Condition
from survey.face import ChainCalls, Face, days
from survey.ours import Ours, arrow_table

_FIELDS = ("tenant", "day", "price")


class Zvec(Face):
    """Its writes are durable only after `flush`, so each ends with one."""

    efforts = stores.Zvec.efforts
    _BATCH = 1000

    def __init__(self, *arguments: Any) -> None:
        import zvec

        super().__init__(*arguments)
        self.zvec = zvec

    def add(self, turn: int) -> None:
        zvec, kinds, scenario = self.zvec, self.zvec.DataType, self.scenario
        metric = {"euclidean": "L2", "cosine": "COSINE", "dot": "IP"}[scenario.metric]
        graph = zvec.HnswIndexParam(getattr(zvec.MetricType, metric), m=16, ef_construction=100)
        ranged = zvec.InvertIndexParam(enable_range_optimization=True)
        fields = [
            zvec.FieldSchema("tenant", kinds.STRING, index_param=zvec.InvertIndexParam()),
            zvec.FieldSchema("day", kinds.INT64, index_param=ranged),
            zvec.FieldSchema("price", kinds.DOUBLE, index_param=ranged),
            zvec.FieldSchema("text", kinds.STRING, index_param=zvec.FtsIndexParam()),
        ]
        kind = kinds.VECTOR_FP16 if scenario.dtype == "float16" else kinds.VECTOR_FP32
        vector = zvec.VectorSchema("v", kind, scenario.dim, index_param=graph)
        schema = zvec.CollectionSchema("rows", fields, vector)
        self.table = zvec.create_and_open(str(self.path), schema)
        self._write(self.table.insert, self.data.ids, self.data.vectors, self.data.metadata)

    def _write(self, call: Any, *columns: Any) -> None:
        rows = zip(*columns, strict=True)
        while batch := list(itertools.islice(rows, self._BATCH)):
            call([self.zvec.Doc(str(id), vectors={"v": v}, fields=row) for id, v, row in batch])
        self.table.flush()

    def close(self) -> None:
        self.table.close()

    def build(self, turn: int) -> None:
        self.table.optimize()

    def churn(self, turn: int) -> None:
        self.replace_all()
        self.table.optimize()

    def reopen(self, turn: int) -> None:
        self.table.close()
        self.table = self.zvec.open(str(self.path))

    def get(self, turn: int) -> object:
        return self.table.fetch(str(self.data.id(turn)))

    def contains(self, turn: int) -> object:
        return self.table.fetch(str(self.data.id(turn)), output_fields=[], include_vector=False)

    def get_many(self, turn: int, count: int) -> object:
        return self.table.fetch(list(map(str, self.data.some(turn, count)[0])))

    def scan(self, turn: int) -> None:
        deque(self.table.iter_docs(), 0)

    def _query(self, turn: int, k: int, **options: Any) -> Any:
        knob = self.zvec.HnswQueryParam(ef=min(max(self.effort, k), 2048), **options)
        vector = self.data.query(turn).astype(self.scenario.dtype, copy=False)
        return self.zvec.Query("v", vector=vector, param=knob)

    def _hits(self, query: Any, k: int = 10, **options: Any) -> list[tuple[Any, Any]]:
        return [(hit.id, hit.fields) for hit in self.table.query(query, topk=k, **options)]

    def search(self, turn: int, k: int, where: Condition | None = None) -> list[tuple[Any, Any]]:
        return self._hits(self._query(turn, k), k, filter=where and where.as_sql())

    def exact(self, turn: int) -> object:
        return self._hits(self._query(turn, 10, is_linear=True))

    def grouped(self, turn: int) -> object:
        return self.table.group_by_query(self._query(turn, 10), "day", 10, 1)

    def search_many(self, turn: int) -> object:
        queries = (self._query(number, 10) for number in range(len(self.data.queries)))
        return [self.table.query(query, output_fields=[]) for query in queries]

    def similar(self, turn: int) -> object:
        knob = self.zvec.HnswQueryParam(ef=self.effort)
        return self._hits(self.zvec.Query("v", id=str(self.data.id(turn)), param=knob))

    def _words(self, turn: int) -> Any:
        return self.zvec.Query("text", fts=self.zvec.Fts(match_string=self.data.words(turn)))

    def search_text(self, turn: int) -> object:
        return self._hits(self._words(turn))

    def search_hybrid(self, turn: int) -> object:
        both = [self._query(turn, 10), self._words(turn)]
        return self._hits(both, reranker=self.zvec.RrfReRanker())

    def prepare(self, method: str, arguments: tuple[Any, ...]) -> None:
        """Only one process may have it open."""
        if method == "first_search":
            self.table.close()
            self._is_closed = True
        elif self.__dict__.pop("_is_closed", False):
            self.table = self.zvec.open(str(self.path))

    def first_search(self, turn: int) -> None:
        query = f"zvec.Query('v', vector=[1.0] * {self.scenario.dim})"
        self.run_python("-c", f"import zvec; zvec.open({str(self.path)!r}).query({query})")

    def upsert(self, turn: int, count: int) -> None:
        self._write(self.table.upsert, *self.data.some(turn, count))

    def update(self, turn: int) -> None:
        self.table.update(self.zvec.Doc(str(self.data.id(turn)), fields={"price": 0.5}))
        self.table.flush()

    def delete(self, turn: int) -> None:
        self.table.delete(str(self.data.id(turn)))
        self.table.flush()

    def delete_where(self, turn: int) -> None:
        self.table.delete_by_filter(days(50, 10).as_sql())
        self.table.flush()


class Lance(Face):
    efforts = stores.Lance.efforts

    def __init__(self, *arguments: Any) -> None:
        import lancedb

        super().__init__(*arguments)
        self.database = lancedb.connect(self.path)
        self._metric = {"euclidean": "l2"}.get(self.scenario.metric, self.scenario.metric)

    def prepare(self, method: str, arguments: tuple[Any, ...]) -> None:
        if method == "add_table":
            self._rows = arrow_table(self.data)
        elif method == "import_file" and arguments[0] in ("parquet", "jsonl"):
            ours = Ours(self.folder / arguments[0], self.data)
            ours.add(0)
            ours.store.export(self.folder / f"in.{arguments[0]}")
            ours.close()

    def _create(self, name: str, rows: Any) -> Any:
        table = self.database.create_table(name, rows)
        for field in ("id", *_FIELDS):
            table.create_scalar_index(field)
        table.create_fts_index("text")
        return table

    def add(self, turn: int) -> None:
        self.table = self._create("rows", arrow_table(self.data))

    def add_bare(self, turn: int) -> None:
        rows = arrow_table(self.data, (self.data.ids, self.data.vectors, None))
        self.database.create_table("bare", rows).create_scalar_index("id")

    def add_table(self, turn: int) -> None:
        self._create("table", self._rows)

    def build(self, turn: int) -> None:
        options = {"index_type": "IVF_HNSW_SQ", "m": 16, "ef_construction": 100}
        self.table.create_index(metric=self._metric, **options)

    def churn(self, turn: int) -> None:
        self.replace_all()
        self.table.optimize()

    def reopen(self, turn: int) -> object:
        return self.database.open_table("rows")

    def info(self, turn: int) -> object:
        return self.table.stats()

    def _by_ids(self, ids: list[Any]) -> str:
        return f"id IN ({', '.join(map(repr, ids))})"

    def get(self, turn: int) -> object:
        return self.table.search().where(self._by_ids([self.data.id(turn)])).to_list()

    def get_many(self, turn: int, count: int) -> object:
        return self.table.search().where(self._by_ids(self.data.some(turn, count)[0])).to_arrow()

    def count(self, turn: int, filtered: bool) -> object:
        return self.table.count_rows(days(turn, 30).as_sql() if filtered else None)

    def page(self, turn: int) -> object:
        return self.table.search().where(days(turn, 30).as_sql()).limit(100).to_arrow()

    def to_arrow(self, turn: int) -> object:
        return self.table.to_arrow()

    def _request(self, query: Any, k: int, *columns: str) -> Any:
        request = self.table.search(query).distance_type(self._metric).limit(k)
        return request.ef(max(self.effort, k)).select([*columns, "id", "_distance"])

    def search(self, turn: int, k: int, where: Condition | None = None) -> list[tuple[Any, Any]]:
        request = self._request(self.data.query(turn), k, *_FIELDS, "text")
        rows = (request.where(where.as_sql()) if where else request).to_list()
        return [(row["id"], row) for row in rows]

    def search_to_arrow(self, turn: int, k: int) -> object:
        return self._request(self.data.query(turn), k, *_FIELDS, "text", "vector").to_arrow()

    def exact(self, turn: int) -> object:
        request = self._request(self.data.query(turn), 10, *_FIELDS, "text")
        return request.bypass_vector_index().to_list()

    def search_text(self, turn: int) -> object:
        request = self.table.search(self.data.words(turn), query_type="fts").limit(10)
        return request.select([*_FIELDS, "text", "id", "_score"]).to_list()

    def export(self, turn: int, suffix: str) -> object:
        if suffix != "parquet":
            return NotImplemented
        options = {"use_dictionary": list(_FIELDS), "compression": None}
        return parquet.write_table(self.table.to_arrow(), self.folder / "out.parquet", **options)

    def import_file(self, turn: int, suffix: str) -> object:
        file = self.folder / f"in.{suffix}"
        if suffix == "parquet":
            return self._create(suffix, parquet.read_table(file))
        if suffix != "jsonl":
            return NotImplemented
        rows = arrow_json.read_json(file).flatten()
        rows = rows.rename_columns([name.removeprefix("metadata.") for name in rows.schema.names])
        vectors = rows["vector"].cast(pa.list_(pa.float32(), self.scenario.dim))
        return self._create(suffix, rows.set_column(1, "vector", vectors))

    def upsert(self, turn: int, count: int) -> None:
        merge = self.table.merge_insert("id").when_matched_update_all()
        rows = arrow_table(self.data, self.data.some(turn, count))
        merge.when_not_matched_insert_all().execute(rows)

    def update(self, turn: int) -> None:
        self.table.update(self._by_ids([self.data.id(turn)]), {"price": 0.5})

    def delete(self, turn: int) -> None:
        self.table.delete(self._by_ids([self.data.id(turn)]))

    def update_where(self, turn: int) -> None:
        self.table.update(days(0, 10).as_sql(), {"price": 0.5})

    def delete_where(self, turn: int) -> None:
        self.table.delete(days(50, 10).as_sql())

    def compact(self, turn: int) -> None:
        self.table.optimize()


class Chroma(Face, ChainCalls):
    """Its `add` builds the graph too."""

    chain_batch = 5000

    def __init__(self, *arguments: Any) -> None:
        import chromadb

        super().__init__(*arguments)
        self._client = chromadb.PersistentClient(
            self.path, chromadb.Settings(anonymized_telemetry=False)
        )
        space = {"euclidean": "l2", "dot": "ip"}.get(self.scenario.metric, self.scenario.metric)
        self.table = self._client.create_collection(
            "rows", configuration={"hnsw": {"space": space}}, embedding_function=None
        )

    def prepare(self, method: str, arguments: tuple[Any, ...]) -> None:
        if method == "chain_add":
            self.prepare_chain()

    def new_chain(self, embeddings: Any) -> Any:
        from langchain_chroma import Chroma

        return Chroma("documents", embeddings, client=self._client)

    def add(self, turn: int) -> None:
        self.upsert(turn, self.data.rows)

    def upsert(self, turn: int, count: int) -> None:
        ids, vectors, metadata = self.data.some(turn, count)
        for start in range(0, len(ids), self.chain_batch):
            rows = slice(start, start + self.chain_batch)
            self.table.upsert(list(map(str, ids[rows])), vectors[rows], metadata[rows])

    def get(self, turn: int) -> object:
        return self.get_many(turn, 1)

    def get_many(self, turn: int, count: int) -> object:
        ids = list(map(str, self.data.some(turn, count)[0]))
        return self.table.get(ids, include=["embeddings", "metadatas"])

    def count(self, turn: int, filtered: bool) -> object:
        return NotImplemented if filtered else self.table.count()

    def search(self, turn: int, k: int, where: Condition | None = None) -> list[tuple[Any, Any]]:
        spelled = where and stores.Chroma.spell(self, where)
        query = self.data.query(turn)
        found = self.table.query(query, n_results=k, where=spelled, include=["metadatas"])
        return list(zip(found["ids"][0], found["metadatas"][0], strict=True))

    def search_many(self, turn: int) -> object:
        return self.table.query(self.data.queries, include=[])

    def update(self, turn: int) -> None:
        self.table.update(str(self.data.id(turn)), metadatas={"price": 0.5})

    def delete(self, turn: int) -> None:
        self.table.delete([str(self.data.id(turn))])
