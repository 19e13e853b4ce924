"""What the stores' faces share. A face has a method for each call that its store offers.

Searches read each hit's id and metadata. A filter is new on each turn. A write is durable where
the store can make it so.
"""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bench.stores import RECALL, Condition
from survey.data import TENANTS, Data

CHURN_COMMITS = 20
VECTORS, WORDS = "vectors", "words"


class Face:
    # The values of the search's knob, of which the least that reaches the recall is used.
    efforts: tuple[int, ...] = ()
    # Beyond these rows it does without an index that it builds slowly, and the calls that need it.
    most_rows: ClassVar[Mapping[str, int]] = {}

    def __init__(self, folder: Path, data: Data) -> None:
        self.folder, self.data, self.scenario = folder, data, data.scenario
        self.path = folder / "store"
        self.effort = 0

    def prepare(self, method: str, arguments: tuple[Any, ...]) -> None:
        """Work that a call needs done, and that is not timed."""

    def file(self, suffix: str) -> Path:
        """The rows as vstore exports them, for every store to import."""
        return self.folder.parent / f"rows.{suffix}"

    def close(self) -> None:
        pass

    def search(self, turn: int, k: int, where: Condition | None = None) -> list[tuple[Any, Any]]:
        raise NotImplementedError

    def upsert(self, turn: int, count: int) -> None:
        raise NotImplementedError

    def tune(self) -> float:
        """Returns the recall."""
        for self.effort in self.efforts or (0,):  # noqa: B020
            shared = [
                len(truth & {str(id) for id, _ in self.search(turn, 10)})
                for turn, truth in enumerate(self.data.truth)
            ]
            if (recall := float(np.mean(shared)) / 10) >= RECALL:
                break
        return recall

    def narrow(self, turn: int) -> object:
        return self.search(turn, 10, Condition("tenant", f"t{turn % TENANTS}"))

    def wide(self, turn: int) -> object:
        return self.search(turn, 10, days(turn, 30))

    def write_then_search(self, turn: int) -> object:
        self.upsert(turn, 1)
        return self.narrow(turn)

    def replace_all(self) -> None:
        for turn in range(CHURN_COMMITS):
            self.upsert(turn, self.data.rows // CHURN_COMMITS)

    def run_python(self, *arguments: object) -> None:
        command = [sys.executable, *map(str, arguments)]
        ended = subprocess.run(command, check=False, capture_output=True, text=True)
        if ended.returncode:
            raise RuntimeError(ended.stderr[-150:])


def days(turn: int, count: int) -> Condition:
    """`count` in a hundred rows."""
    first = 1 + turn % (100 - count)
    return Condition("day", first, first + count)


class ChainCalls:
    """For a face with a LangChain adapter. Embeddings are looked up in lists."""

    data: Data
    # The most documents that the adapter takes in one call.
    chain_batch = sys.maxsize

    def new_chain(self, embeddings: Any) -> Any:
        raise NotImplementedError

    def prepare_chain(self) -> None:
        from langchain_core.embeddings import Embeddings

        vectors, queries = iter(self.data.vectors.tolist()), self.data.queries.tolist()

        class Lookup(Embeddings):
            def embed_documents(self, texts: list[str]) -> list[list[float]]:
                return [next(vectors) for _ in texts]

            def embed_query(self, text: str) -> list[float]:
                return queries[int(text) % len(queries)]

        self.chain = self.new_chain(Lookup())
        fields = [dict(row) for row in self.data.metadata]
        self._documents = [row.pop("text") for row in fields], fields, list(map(str, self.data.ids))

    def chain_add(self, turn: int) -> None:
        for start in range(0, self.data.rows, self.chain_batch):
            texts, fields, ids = (part[start:][: self.chain_batch] for part in self._documents)
            self.chain.add_texts(texts, fields, ids=ids)

    def chain_search(self, turn: int, filtered: bool) -> object:
        where = {"day": turn % 100} if filtered else None
        return self.chain.similarity_search(str(turn), filter=where)

    def chain_scored(self, turn: int) -> object:
        return self.chain.similarity_search_with_score(str(turn))

    def chain_by_vector(self, turn: int) -> object:
        return self.chain.similarity_search_by_vector(self.data.query(turn).tolist())

    def chain_diverse(self, turn: int) -> object:
        return self.chain.max_marginal_relevance_search(str(turn))

    def chain_get(self, turn: int) -> object:
        return self.chain.get_by_ids(list(map(str, self.data.some(turn, 100)[0])))

    def chain_delete(self, turn: int) -> None:
        self.chain.delete([str(self.data.id(turn))])
