import numpy as np
import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding, Embeddings
from langchain_tests.integration_tests import VectorStoreIntegrationTests

import vstore
from vstore.integrations.langchain import VStore

DIRECTIONS = {"east": [1, 0], "east-ish": [0.96, 0.28], "north-ish": [0.6, 0.8], "west": [-1, 0]}


class Compass(Embeddings):
    def embed_query(self, text):
        return DIRECTIONS[text]

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))


class TestStandardSuite(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, tmp_path):
        store = VStore(tmp_path, self.get_embeddings())
        yield store
        store.close()


def filled(path, **options):
    metadatas = [{"rank": rank} for rank in range(4)]
    return VStore.from_texts(list(DIRECTIONS), Compass(), metadatas, path=path, **options)


def texts(documents):
    return [document.page_content for document in documents]


async def test_filters(tmp_path):
    store, where = filled(tmp_path), {"rank": {"$gte": 2}}
    assert texts(store.similarity_search("east", filter=where)) == ["north-ish", "west"]
    assert texts(await store.asimilarity_search("east", 1, filter=where)) == ["north-ish"]
    store.delete(filter=where)
    assert texts(store.similarity_search("west")) == ["east-ish", "east"]


@pytest.mark.parametrize("has_ints", [False, True])
def test_a_documents_id_finds_it_again(tmp_path, has_ints):
    with vstore.open(tmp_path, dim=2) as made:
        made.add(7 if has_ints else "7", [0, 1])
    store = VStore(tmp_path, Compass(), recall=None)
    assert store.add_texts(["east", "west"], ids=np.array([1, 2])) == ["1", "2"]
    store.delete([store.similarity_search("east", 1)[0].id])
    assert texts(store.get_by_ids(["1", 2])) == ["west"]


@pytest.mark.parametrize(("given", "ids"), [("east", None), (["east", "west"], {"a", "b"})])
def test_a_string_or_a_set_is_no_list(tmp_path, given, ids):
    with pytest.raises(vstore.InvalidInputError, match="must be a list"):
        VStore(tmp_path, Compass()).add_texts(given, ids=ids)


def test_a_retrievers_options(tmp_path):
    def found(**options):
        return texts(store.as_retriever(search_kwargs=options).invoke("east"))

    store = filled(tmp_path, recall=None)
    assert found(fetch_k=9, where={"rank": 3}) == ["west"]
    assert found(where={"rank": {"$gt": 0}}, filter={"rank": {"$lt": 2}}) == ["east-ish"]
    with pytest.raises(vstore.InvalidInputError, match="similarity_score_threshold"):
        found(score_threshold=0.2)


@pytest.mark.parametrize(
    ("metric", "distance"), [("cosine", 0.04), ("dot", -0.96), ("euclidean", 0.08**0.5)]
)
def test_scores(tmp_path, metric, distance):
    store = filled(tmp_path, metric=metric)
    assert store.similarity_search_with_score("east")[1][1] == pytest.approx(distance, abs=1e-6)
    relevances = [score for _, score in store.similarity_search_with_relevance_scores("east")]
    assert relevances == pytest.approx([1, 0.96, 0.6, 0], abs=1e-6)


async def test_maximal_marginal_relevance(tmp_path):
    store = filled(tmp_path)
    options = {"k": 2, "lambda_mult": 0.3, "filter": {"rank": {"$lt": 3}}}
    retriever = store.as_retriever(search_type="mmr", search_kwargs=options)
    assert texts(retriever.invoke("east")) == ["east", "north-ish"]
    assert texts(await retriever.ainvoke("east")) == ["east", "north-ish"]
    assert store.max_marginal_relevance_search("east", filter={"rank": 9}) == []


def test_a_store_is_shared_and_keeps_any_metadata(tmp_path):
    reader = VStore(tmp_path, Compass())
    documents = [Document("east", id="a", metadata={"text": "mine"}), Document("west", id="b")]
    VStore(tmp_path, Compass()).add_documents(documents)
    assert reader.get_by_ids(["a", "b"]) == documents
    assert reader.store.get("b").metadata == {"text": "west"}


@pytest.mark.parametrize(("options", "indexes"), [({}, 1), ({"recall": None}, 0)])
def test_an_index_follows_the_documents(tmp_path, options, indexes):
    store = VStore(tmp_path, DeterministicFakeEmbedding(size=8), **options)
    store.add_texts(["first"])
    store.add_texts([*map(str, range(998)), "last"])
    store.store.maintain()
    assert [index.rows for index in store.store.info().indexes.values()] == [1000] * indexes
    assert texts(store.similarity_search("last", k=1)) == ["last"]


def test_mistakes_change_nothing(tmp_path):
    store = filled(tmp_path)
    with pytest.raises(vstore.InvalidInputError, match="ids or a filter"):
        store.delete()
    with pytest.raises(vstore.InvalidInputError, match="each of 2 texts; got 1"):
        store.add_texts(["east", "west"], [{"rank": 1}])
    with pytest.raises(TypeError, match="filters"):
        store.similarity_search("east", filters={"rank": 1})
    assert len(store.store) == 4
