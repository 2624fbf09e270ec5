"""A retriever and a vector store for LangChain."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.retrievers import BaseRetriever
from langchain_core.vectorstores import VectorStore
from langchain_core.vectorstores.utils import maximal_marginal_relevance
from pydantic import ConfigDict

from ragkit.bridge import in_thread
from ragkit.embedders import EmbedderLike
from ragkit.embedders.base import check_texts
from ragkit.errors import InputError
from ragkit.filters import Where, every, matches, parse, parse_restriction
from ragkit.index import Index, Mode, layout
from ragkit.records import Hit, Record
from ragkit.space import InSpace, Space
from ragkit.store import Location, Store

_SHARED = layout.in_namespace(None) & layout.IS_CHUNK


class RagkitRetriever(BaseRetriever):
    """`Index.search`. A call may set `k`, and a `where` that narrows the retriever's own."""

    model_config = ConfigDict(extra="forbid")  # a filter under a wrong name must not be ignored

    index: Index
    k: int = 4
    where: Any = None
    mode: Mode = "hybrid"

    def _get_relevant_documents(
        self, query: str, *, run_manager: Any, k: int | None = None, where: Where = None
    ) -> list[Document]:
        tree = every([parse_restriction(self.where), parse(where)])
        return [
            Document(hit.text, id=hit.id, metadata={"source": hit.source, "score": hit.score, **hit.metadata})
            for hit in self.index.search(query, self.k if k is None else k, tree, mode=self.mode)
        ]

    async def _aget_relevant_documents(self, query: str, **options: Any) -> list[Document]:
        return await in_thread(self._get_relevant_documents, query, **options)


class RagkitVectorStore(InSpace, VectorStore):
    """Each document is one record, as it is. `filter` is a ragkit filter in any spelling.

    `embedding` is LangChain's or ragkit's. With none, the store's recorded embedder is used, or the default.
    """

    def __init__(
        self, location: Location | Store, embedding: Embeddings | EmbedderLike | None = None
    ) -> None:
        self._embeddings = embedding if isinstance(embedding, Embeddings) else None
        embedder = partial(_embed, embedding) if isinstance(embedding, Embeddings) else embedding
        self._space = Space(location, "index", embedder, create=True)

    @property
    def embeddings(self) -> Embeddings | None:
        return self._embeddings

    @classmethod
    def from_texts(
        cls,
        texts: list[str],
        embedding: Embeddings | EmbedderLike | None = None,
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: Sequence[str | None] | None = None,
        location: Location | Store = ":memory:",
    ) -> Self:
        made = cls(location, embedding)
        made.add_texts(texts, metadatas, ids=ids)
        return made

    def add_texts(
        self,
        texts: Iterable[str],
        metadatas: list[dict[str, Any]] | None = None,
        *,
        ids: Sequence[str | None] | None = None,
        batch_size: int | None = None,  # which LangChain's indexing passes
    ) -> list[str]:
        texts = check_texts(texts)
        ids, metadatas = ids or [None] * len(texts), metadatas or [{}] * len(texts)
        if not len(texts) == len(ids) == len(metadatas):
            raise InputError(
                f"{len(texts)} texts, {len(ids)} ids and {len(metadatas)} metadatas do not pair up"
            )
        for metadata in metadatas:
            layout.check_metadata(metadata)
        records = list(map(Record, (id or uuid.uuid4().hex for id in ids), texts, metadatas))
        for taken in self.store.get(filter(None, ids)):
            if not matches(_SHARED, taken.metadata):
                raise InputError(f"the id {taken.id!r} is taken by a record that is not this vector store's")
        if records:
            self._space.claim()
            self.store.upsert(records, self._space.embed(texts))
        return [record.id for record in records]

    def delete(self, ids: list[str] | None = None, *, filter: Where = None) -> bool:
        """By ids or by a filter. With neither it raises, where LangChain would allow deleting everything."""
        tree, shared = parse(filter), None if ids is None else [str(each.id) for each in self.get_by_ids(ids)]
        self.store.delete(None if tree is None else _SHARED & tree, ids=shared)
        return True

    def get_by_ids(self, ids: Sequence[str], /) -> list[Document]:
        return [_document(record) for record in self.store.get(ids) if matches(_SHARED, record.metadata)]

    def similarity_search(self, query: str, k: int = 4, filter: Where = None) -> list[Document]:
        return [document for document, _ in self.similarity_search_with_score(query, k, filter)]

    def similarity_search_with_score(
        self, query: str, k: int = 4, filter: Where = None
    ) -> list[tuple[Document, float]]:
        """The score is cosine similarity."""
        return [
            (_document(hit), hit.score) for hit in self._search(self._space.embed_query(query), k, filter)
        ]

    def similarity_search_by_vector(
        self, embedding: list[float], k: int = 4, filter: Where = None
    ) -> list[Document]:
        return list(map(_document, self._search(embedding, k, filter)))

    def max_marginal_relevance_search(
        self, query: str, k: int = 4, fetch_k: int = 20, lambda_mult: float = 0.5, filter: Where = None
    ) -> list[Document]:
        vector = self._space.embed_query(query).tolist()
        return self.max_marginal_relevance_search_by_vector(vector, k, fetch_k, lambda_mult, filter)

    def max_marginal_relevance_search_by_vector(
        self,
        embedding: list[float],
        k: int = 4,
        fetch_k: int = 20,
        lambda_mult: float = 0.5,
        filter: Where = None,
    ) -> list[Document]:
        vector = np.asarray(embedding)
        found = self.store.get(
            [hit.id for hit in self._search(vector, max(k, fetch_k), filter)], vectors=True
        )
        vectors = np.array([record.vector for record in found]).tolist()
        return [_document(found[at]) for at in maximal_marginal_relevance(vector, vectors, lambda_mult, k)]

    def _select_relevance_score_fn(self) -> Callable[[float], float]:
        return lambda cosine: min(max(cosine, 0.0), 1.0)

    def _search(self, vector: Any, k: int, where: Where) -> list[Hit]:
        return self.store.search(vector, k, every([_SHARED, parse(where)]))


def _embed(embeddings: Embeddings, texts: list[str], kind: str) -> list[list[float]]:
    return list(map(embeddings.embed_query, texts)) if kind == "query" else embeddings.embed_documents(texts)


def _document(record: Record | Hit) -> Document:
    return Document(record.text, id=record.id, metadata=layout.visible(record))
