"""zvec's face. As in vstore, `add` indexes every field and the words of the text."""

import itertools
from collections import deque
from typing import Any, ClassVar

from bench import stores
from bench.stores import Condition
from survey.face import WORDS, Face, days


class Zvec(Face):
    """Its writes are durable only after `flush`, so each ends with one."""

    efforts = stores.Zvec.efforts
    most_rows: ClassVar = {WORDS: 100_000}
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
        words = zvec.FtsIndexParam() if self.data.rows <= self.most_rows[WORDS] else None
        fields = [
            zvec.FieldSchema("tenant", kinds.STRING, index_param=zvec.InvertIndexParam()),
            zvec.FieldSchema("day", kinds.INT64, index_param=ranged),
            zvec.FieldSchema("price", kinds.DOUBLE, index_param=ranged),
            zvec.FieldSchema("text", kinds.STRING, index_param=words),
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

    def update_vector(self, turn: int) -> None:
        vectors = {"v": self.data.query(turn)}
        self.table.update(self.zvec.Doc(str(self.data.id(turn)), vectors=vectors))
        self.table.flush()

    def delete(self, turn: int) -> None:
        self.table.delete(str(self.data.id(turn)))
        self.table.flush()

    def delete_where(self, turn: int) -> None:
        self.table.delete_by_filter(days(50, 10).as_sql())
        self.table.flush()
