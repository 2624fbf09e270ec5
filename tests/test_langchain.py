"""LangChain's standard suites, and what they leave out."""

import asyncio

import pytest
from langchain_core.documents import Document as Theirs
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.indexing import InMemoryRecordManager
from langchain_core.indexing import index as synchronise
from langchain_tests.integration_tests import RetrieversIntegrationTests, VectorStoreIntegrationTests

from helpers import WordEmbedder
from ragkit import Document, EmbedderError, F, FilterError, Index, InputError
from ragkit.integrations.langchain import RagkitRetriever, RagkitVectorStore

pytestmark = pytest.mark.filterwarnings("ignore:Using SHA-1")


def fruit():
    index = Index(":memory:", embedder=WordEmbedder())
    index.add(Document(f"doc{n}", f"apples {'and pears ' * n}", {"n": n}) for n in range(6))
    return index


class TestVectorStore(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, tmp_path):
        with RagkitVectorStore(tmp_path, self.get_embeddings()) as store:
            yield store


class TestRetriever(RetrieversIntegrationTests):
    retriever_constructor = RagkitRetriever
    retriever_query_example = "apples"

    @property
    def retriever_constructor_params(self):
        return {"index": fruit()}


def test_a_call_can_only_narrow_a_retrievers_filter():
    retriever = RagkitRetriever(index=fruit(), where=F("n") < 3)
    for found in (
        retriever.invoke("apples", where="n > 1"),
        asyncio.run(retriever.ainvoke("apples", where="n > 1")),
    ):
        assert [each.metadata["source"] for each in found] == ["doc2"]
    with pytest.raises(TypeError, match="filter"):
        retriever.invoke("apples", filter={"n": 1})
    with pytest.raises(FilterError, match="empty"):
        RagkitRetriever(index=fruit(), where={}).invoke("apples")


def test_the_vector_store_filters_diversifies_and_deletes():
    texts, metadatas = ["red apple", "red apple pie", "green pear"], [{"n": n} for n in range(3)]
    store = RagkitVectorStore.from_documents(
        list(map(lambda t, m: Theirs(t, metadata=m), texts, metadatas)), WordEmbedder()
    )

    def found(kind, **options):
        return [
            each.metadata["n"]
            for each in store.as_retriever(search_type=kind, search_kwargs=options).invoke("red apple")
        ]

    assert found("similarity", filter={"n": {"$gte": 1}}) == [1, 2]
    assert found("similarity_score_threshold", score_threshold=0.5) == [0, 1]
    assert found("mmr", k=2, lambda_mult=0.2) == [0, 2]
    assert found("mmr", filter="n == 7") == []
    with pytest.raises(FilterError):
        store.delete(filter={})
    store.delete(filter="n < 2")
    assert found("similarity") == [2]


def test_it_works_with_langchains_indexing_and_keeps_models_apart(tmp_path):
    records = InMemoryRecordManager("test")
    with RagkitVectorStore(tmp_path, DeterministicFakeEmbedding(size=8)) as store:
        for texts in (["a", "b"], ["b", "c"]):
            synchronise([Theirs(text) for text in texts], records, store, cleanup="full")
        assert sorted(each.page_content for each in store.similarity_search("a")) == ["b", "c"]
    with pytest.raises(EmbedderError):
        RagkitVectorStore(tmp_path, WordEmbedder())


def test_a_tenants_documents_are_not_searched():
    index = Index(":memory:", namespace="acme", embedder=WordEmbedder())
    index.add(Document("secret", "apples"))
    store, ids = RagkitVectorStore(index.store, WordEmbedder()), [hit.id for hit in index.search("apples")]
    store.delete(ids)
    with pytest.raises(InputError, match="is taken"):
        store.add_texts(["pears", "plums"], ids=["new", *ids])
    assert (store.similarity_search("apples"), store.get_by_ids(ids), index.store.count()) == ([], [], 1)
    with pytest.raises(TypeError, match="namespace"):
        store.add_texts(["pears"], namespace="acme")
