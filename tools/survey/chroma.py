"""Chroma's face, and its LangChain adapter's."""

from typing import Any

from bench import stores
from bench.stores import Condition
from survey.face import ChainCalls, Face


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

    def update_vector(self, turn: int) -> None:
        self.table.update(str(self.data.id(turn)), self.data.query(turn))

    def delete(self, turn: int) -> None:
        self.table.delete([str(self.data.id(turn))])
