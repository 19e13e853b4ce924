"""A LangChain vector store. Its async calls are LangChain's own, which run these on a thread."""

import math
import os
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Final, Self

import numpy as np

import vstore
from vstore.api.folders import check_folder
from vstore.api.ids import is_one_id
from vstore.api.options import check_recall
from vstore.extras import require

require("langchain_core", "vstore's LangChain adapter")

from langchain_core.documents import Document  # noqa: E402
from langchain_core.embeddings import Embeddings  # noqa: E402
from langchain_core.vectorstores import VectorStore  # noqa: E402
from langchain_core.vectorstores.utils import maximal_marginal_relevance  # noqa: E402

Filter = Mapping[str, Any] | None

_TEXT: Final = "text"
# Takes a document's text when its own metadata has the key `_TEXT`.
_SPARE_TEXT: Final = "_page_content"

# For vectors of length 1, each of these is the cosine similarity.
_SIMILARITIES: Final[dict[str, Callable[[float], float]]] = {
    "cosine": lambda distance: 1 - distance,
    "dot": lambda distance: -distance,
    "euclidean": lambda distance: 1 - math.pow(distance, 2) / 2,
}


class VStore(VectorStore):
    """Documents in the store at `path`, which the first write creates.

    The first write builds an index for this `recall`, which then follows the documents;
    None builds none. `metric` (cosine by default) and the other `options` are those of
    `vstore.open`. A `filter` is a vstore filter, and searches also take the other options of
    `Store.search`. A score is a distance, so smaller is nearer.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        embedding: Embeddings,
        *,
        recall: float | None = 0.99,
        **options: Any,
    ) -> None:
        self._path = check_folder(path)
        self._embedding = embedding
        self._options = options
        # None once there is an index.
        self._recall_to_build = check_recall(recall)
        self._store: vstore.Store | None = None
        self._find_store()

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> Self:
        """Takes `path`, and the constructor's other arguments, by keyword."""
        instance = cls(embedding=embedding, **kwargs)
        instance.add_texts(texts, metadatas, ids=ids)
        return instance

    @property
    def embeddings(self) -> Embeddings:
        return self._embedding

    @property
    def store(self) -> vstore.Store:
        """The store itself, with all its calls."""
        store = self._find_store()
        if store is None:
            raise vstore.StoreNotFoundError(f"there is no store at {self._path}; add a text first")
        return store

    def close(self) -> None:
        if self._store is not None:
            self._store.close()

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: list[str] | None = None,
        **kwargs: Any,
    ) -> list[str]:
        """One atomic write, which replaces the documents whose ids exist."""
        texts = _listed("texts", texts)
        given = _for_each(texts, "ids", ids)
        names = [str(uuid.uuid4() if id is None else id) for id in given]
        rows = list(map(_metadata, texts, _for_each(texts, "metadatas", metadatas)))
        if not texts:
            return []
        vectors = self._embedding.embed_documents(texts)
        if self._find_store() is None:
            options = {"metric": "cosine", "dim": len(vectors[0]), **self._options}
            self._store = vstore.open(self._path, **options)
        self.store.upsert(self._stored_ids(names), vectors, rows)
        self._ensure_index()
        return names

    def delete(self, ids: list[str] | None = None, **kwargs: Any) -> bool:
        """Takes `ids`, a `filter` or both. With neither, it refuses."""
        store = self._find_store()
        if store is not None:
            where = _both(kwargs.pop("filter", None), kwargs.pop("where", None))
            store.delete(None if ids is None else self._stored_ids(ids), where=where, **kwargs)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        store = self._find_store()
        rows = [] if store is None else store.get_many(self._stored_ids(ids))
        return [_document(row) for row in rows if row]

    def similarity_search(
        self, query: str, k: int = 4, filter: Filter = None, **kwargs: Any
    ) -> list[Document]:
        embedding = self._embedding.embed_query(query)
        return self.similarity_search_by_vector(embedding, k, filter, **kwargs)

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, filter: Filter = None, **kwargs: Any
    ) -> list[Document]:
        return list(map(_document, self._search(embedding, k, filter, kwargs)))

    def similarity_search_with_score(
        self, query: str, k: int = 4, filter: Filter = None, **kwargs: Any
    ) -> list[tuple[Document, float]]:
        hits = self._search(self._embedding.embed_query(query), k, filter, kwargs)
        return [(_document(hit), hit.distance) for hit in hits]

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, **kwargs: Any
    ) -> list[Document]:
        embedding = self._embedding.embed_query(query)
        return self.max_marginal_relevance_search_by_vector(
            embedding, k, fetch_k, lambda_mult, **kwargs
        )

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        **kwargs: Any,
    ) -> list[Document]:
        hits = list(self._search(embedding, max(k, fetch_k), kwargs.pop("filter", None), kwargs))
        vectors: Any = np.array([hit.vector for hit in hits], np.float32)
        chosen = maximal_marginal_relevance(np.array(embedding), vectors, lambda_mult, k)
        return [_document(hits[place]) for place in chosen]

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        return lambda distance: min(max(_SIMILARITIES[self.store.metric](distance), 0.0), 1.0)

    def _find_store(self) -> vstore.Store | None:
        """Another process may create it at any time."""
        if self._store is None:
            with suppress(vstore.StoreNotFoundError):
                self._store = vstore.open(self._path, **self._options)
        return self._store

    def _stored_ids(self, ids: Any) -> list[Any]:
        """A document's id is text, but a store that was filled in another way may have ints."""
        names = list(map(str, [ids] if is_one_id(ids) else ids))
        if self.store._current().manifest.id_kind == "int":
            with suppress(ValueError):  # The store then says what it expects.
                return list(map(int, names))
        return names

    def _ensure_index(self) -> None:
        if self._recall_to_build is not None:
            if not self.store.info().indexes:
                # The documents are stored, and whoever holds the turn is building already.
                with suppress(vstore.BusyError):
                    self.store.build(recall=self._recall_to_build)
            self._recall_to_build = None

    def _search(
        self, embedding: list[float], k: int, filter: Filter, options: dict[str, Any]
    ) -> Sequence[vstore.Hit]:
        if options:
            filter = _both(filter, options.pop("where", None))
            options.pop("fetch_k", None)  # A retriever may keep it for any type of search.
            if "score_threshold" in options:
                raise vstore.InvalidInputError(
                    "score_threshold goes with search_type='similarity_score_threshold'; "
                    "max_distance bounds the distance in any search"
                )
        store = self._find_store()
        return [] if store is None else store.search(embedding, k, where=filter, **options)


def _both(first: Filter, second: Filter) -> Filter:
    return {"$and": [first, second]} if first and second else first or second


def _listed(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | bytes | dict | set | frozenset):
        raise vstore.InvalidInputError(f"{name} must be a list; got a {type(values).__name__}")
    return list(values)


def _for_each(texts: list[str], name: str, values: Iterable[Any] | None) -> list[Any]:
    """None for each text, if there are no values."""
    listed = [] if values is None else _listed(name, values)
    if listed and len(listed) != len(texts):
        raise vstore.InvalidInputError(
            f"expected {name} for each of {len(texts)} texts; got {len(listed)}"
        )
    return listed or [None] * len(texts)


def _metadata(text: str, metadata: Mapping[str, Any] | None) -> dict[str, Any]:
    metadata = metadata or {}
    if _SPARE_TEXT in metadata:
        raise vstore.InvalidInputError(f"the metadata key {_SPARE_TEXT!r} is reserved")
    return {**metadata, _SPARE_TEXT if _TEXT in metadata else _TEXT: text}


def _document(row: vstore.Hit | vstore.Record) -> Document:
    metadata = row.metadata
    text = metadata.pop(_SPARE_TEXT if _SPARE_TEXT in metadata else _TEXT, "")
    return Document(str(text), id=str(row.id), metadata=metadata)
