"""LanceDB's face. As in vstore, `add` indexes every field and the words of the text."""

from typing import Any, ClassVar

import pyarrow as pa
from pyarrow import json as arrow_json
from pyarrow import parquet

from bench import stores
from bench.stores import Condition
from survey.face import VECTORS, Face, days
from survey.ours import Ours, arrow_table
from vstore.storage.files import sync

_FIELDS = ("tenant", "day", "price")
_SPARE = "spare"


class Lance(Face):
    efforts = stores.Lance.efforts
    most_rows: ClassVar = {VECTORS: 100_000}

    def __init__(self, *arguments: Any) -> None:
        import lancedb

        super().__init__(*arguments)
        self.database = lancedb.connect(self.path)
        self._exported = self.folder / "out.parquet"
        self._metric = {"euclidean": "l2"}.get(self.scenario.metric, self.scenario.metric)

    def prepare(self, method: str, arguments: tuple[Any, ...]) -> None:
        self.database.drop_table(_SPARE, ignore_missing=True)
        self._exported.unlink(missing_ok=True)
        if method == "add_table":
            self._rows = arrow_table(self.data)
        elif method == "import_file" and not self.file(*arguments).exists():
            ours = Ours(self.folder.with_name(f"for-{arguments[0]}"), self.data)
            ours.add(0)
            ours.export(0, *arguments)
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
        self.database.create_table(_SPARE, rows).create_scalar_index("id")

    def add_table(self, turn: int) -> None:
        self._create(_SPARE, self._rows)

    def create(self, turn: int) -> None:
        vector = pa.list_(pa.float32(), self.scenario.dim)
        self.database.create_table(_SPARE, schema=pa.schema({"id": pa.int64(), "vector": vector}))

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

    def to_table(self, turn: int, kind: str) -> object:
        if kind == "polars":  # Its own `to_polars` is lazy.
            import polars

            return polars.from_arrow(self.table.to_arrow())
        return getattr(self.table, f"to_{kind}")()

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
        parquet.write_table(self.table.to_arrow(), self._exported, **options)
        return sync(str(self._exported))  # As vstore's export does.

    def import_file(self, turn: int, suffix: str) -> object:
        file = self.file(suffix)
        if suffix == "parquet":
            return self._create(_SPARE, parquet.read_table(file))
        if suffix != "jsonl":
            return NotImplemented
        rows = arrow_json.read_json(file).flatten()
        rows = rows.rename_columns([name.removeprefix("metadata.") for name in rows.schema.names])
        vectors = rows["vector"].cast(pa.list_(pa.float32(), self.scenario.dim))
        return self._create(_SPARE, rows.set_column(1, "vector", vectors))

    def upsert(self, turn: int, count: int) -> None:
        merge = self.table.merge_insert("id").when_matched_update_all()
        rows = arrow_table(self.data, self.data.some(turn, count))
        merge.when_not_matched_insert_all().execute(rows)

    def update(self, turn: int) -> None:
        self.table.update(self._by_ids([self.data.id(turn)]), {"price": 0.5})

    def update_vector(self, turn: int) -> None:
        vector = self.data.query(turn).tolist()
        self.table.update(self._by_ids([self.data.id(turn)]), {"vector": vector})

    def delete(self, turn: int) -> None:
        self.table.delete(self._by_ids([self.data.id(turn)]))

    def update_where(self, turn: int) -> None:
        self.table.update(days(0, 10).as_sql(), {"price": 0.5})

    def delete_where(self, turn: int) -> None:
        self.table.delete(days(50, 10).as_sql())

    def compact(self, turn: int) -> None:
        self.table.optimize()
