"""The Store protocol on a Qdrant collection, with a small second one for its notes."""

import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal

from qdrant_client import models
from qdrant_client.common.client_exceptions import ResourceExhaustedResponse
from qdrant_client.http.exceptions import ResponseHandlingException, UnexpectedResponse

from ragkit import Filter, Hit, Record, StoreError
from ragkit.metadata import decode
from ragkit.records import Vectors
from ragkit.store import Batch
from ragkit_stores.qdrant import clients, points
from ragkit_stores.qdrant.filters import TOKENS, QdrantFilter
from ragkit_stores.qdrant.points import CONTENT, DENSE, SPARSE, point_id
from ragkit_stores.server.address import Address
from ragkit_stores.server.store import ServerStore, cosine_hit
from ragkit_stores.server.terms import query_counts

_PAGE = 500
_BEAM = 256
_MAX_K = 1_000_000
_BUSY = (408, 429, 500, 502, 503, 504)


class QdrantStore(ServerStore):
    """qdrant://host:6333/name, qdrant:///a/folder?collection=name, or qdrant://:memory:."""

    engine = "Qdrant"

    def __init__(self, address: Address, *, create: bool = True) -> None:
        address.allow(("api_key", "tls", "shards", "replicas", "timeout"))
        self._name, self._notes_name = address.collection, f"{address.collection}.ragkit"
        self._shards, self._replicas = address.number("shards"), address.number("replicas")
        self._handle: clients.Handle | None = None
        self._may_create, self._exists = create, False
        self._indexed: set[str] = set()
        super().__init__(address, create=create)

    @classmethod
    def scratch(cls, location: str) -> AbstractContextManager[str]:
        return nullcontext(location) if "://:memory:" in location else super().scratch(location)

    def _connect(self) -> None:
        address = self.address
        self._secret = address.api_key("QDRANT_API_KEY")
        self._handle = self._handle or clients.connect(address, self._secret, create=self._may_create)
        self._is_local, self._use = self._handle.is_local, self._handle.use
        if self._handle.folder:
            self.paths = frozenset([self._handle.folder])
        # In this order, since a store that is being made has its notes first.
        if self._use("collection_exists", self._name) and not self._use(
            "collection_exists", self._notes_name
        ):
            raise StoreError(f"{address} exists, and is not a ragkit store")

    def _disconnect(self) -> None:
        if self._handle is not None:
            self._handle.release()

    def _may_pass(self, error: Exception) -> bool:
        if isinstance(error, UnexpectedResponse):
            return error.status_code in _BUSY
        return isinstance(error, (ResponseHandlingException, ResourceExhaustedResponse))

    def _describe(self, error: Exception) -> str:
        if isinstance(error, UnexpectedResponse):
            refused = "it refused the API key: " * (error.status_code in (401, 403))
            return f"{refused}{error.status_code} {error.content.decode(errors='replace')}"
        return super()._describe(error)

    def _ask(self, method: str, *arguments: Any, **options: Any) -> Any:
        return self._call(self._use, method, self._name, *arguments, **options)

    def _make(self, name: str, **options: Any) -> None:
        # With every replica written before a write returns, any of them can be read.
        copies = {"replication_factor": self._replicas, "write_consistency_factor": self._replicas}
        try:
            self._use("create_collection", name, **copies, **options)
        except (UnexpectedResponse, ValueError):
            if not self._use("collection_exists", name):
                raise

    def _create(self) -> None:
        self._make(self._notes_name, vectors_config={}, shard_number=1)

    def _drop(self) -> None:
        for name in (self._name, self._notes_name):
            self._use("delete_collection", name)

    def _read_note(self, name: str) -> Any:
        if name == "format" and not self._use("collection_exists", self._notes_name):
            return None
        found = self._use("retrieve", self._notes_name, [str(point_id(name))])
        return found[0].payload["value"] if found else None

    def _add_note(self, name: str, value: Any) -> None:
        note = models.PointStruct(id=str(point_id(name)), vector={}, payload={"name": name, "value": value})
        first_wins = {"update_mode": models.UpdateMode.INSERT_ONLY, "ordering": models.WriteOrdering.STRONG}
        self._use("upsert", self._notes_name, [note], **first_wins)

    def _has_collection(self) -> bool:
        """It is made by the first write, which tells the dimension."""
        self._exists = (self._exists and not self._closed) or self._ask("collection_exists")
        return self._exists

    def _index(self, fields: set[str]) -> None:
        """Strict mode refuses a filter on a field that has no payload index."""
        if self._is_local or fields <= self._indexed:
            return
        self._indexed |= set(self._ask("get_collection").payload_schema)
        for field in fields - self._indexed:
            self._call(self._make_index, field)
            self._indexed.add(field)

    def _make_index(self, field: str) -> None:
        schema = models.IntegerIndexParams(
            type=models.IntegerIndexType.INTEGER, lookup=field == TOKENS, range=field != TOKENS
        )
        try:
            self._use("create_payload_index", self._name, field, schema)
        except UnexpectedResponse as error:
            if error.status_code != 403:  # a key that may only read: its filter runs unindexed, if it can
                raise

    def _filter(self, where: Filter | None) -> models.Filter | Literal[False] | None:
        """False if nothing can match. None, as for Qdrant, if everything does."""
        compiler = QdrantFilter()
        if (native := compiler.translate(where)) is False or not self._has_collection():
            return False
        if native is True:
            return None
        self._index(compiler.bounds | {TOKENS})
        return native

    def _write(self, batch: Batch) -> None:
        directions, norms = self._directions(batch)
        if not self._has_collection():
            self._call(
                self._make,
                self._name,
                vectors_config={
                    DENSE: models.VectorParams(size=directions.shape[1], distance=models.Distance.DOT)
                },
                sparse_vectors_config={SPARSE: models.SparseVectorParams(modifier=models.Modifier.IDF)},
                shard_number=self._shards,
            )
        self._index({TOKENS})  # before the points, so that the graph is built with links for filters
        for request in points.upserts(batch, directions, norms):
            self._ask("upsert", request)

    def _retrieve(self, ids: list[str], **wanted: Any) -> Iterator[Any]:
        for start in range(0, len(ids) if self._has_collection() else 0, _PAGE):
            yield from self._ask(
                "retrieve", [str(point_id(id)) for id in ids[start : start + _PAGE]], **wanted
            )

    def _get(self, ids: list[str], vectors: bool) -> list[Record]:
        found = self._retrieve(ids, with_payload=CONTENT, with_vectors=vectors and [DENSE])
        return list(map(points.record_from, found))

    def _delete(self, ids: list[str]) -> int:
        found = [point.id for point in self._retrieve(ids, with_payload=False)]
        for start in range(0, len(found), 100 * _PAGE):
            self._ask("delete", models.PointIdsList(points=found[start : start + 100 * _PAGE]))
        return len(found)

    def _matching_ids(self, where: Filter) -> Iterator[str]:
        return (point.payload["id"] for point in self._scroll(where, None, with_payload=["id"]))

    def _scan(self, where: Filter | None, vectors: bool, after: str | None) -> Iterator[Record]:
        """In the order of the points' ids."""
        offset = after and str(uuid.UUID(int=point_id(after).int + 1))
        return map(
            points.record_from,
            self._scroll(where, offset, with_payload=CONTENT, with_vectors=vectors and [DENSE]),
        )

    def _scroll(self, where: Filter | None, offset: str | None, **wanted: Any) -> Iterator[Any]:
        if (native := self._filter(where)) is False:
            return
        while True:
            page, offset = self._ask("scroll", native, _PAGE, offset=offset, **wanted)
            yield from page
            if offset is None:
                return

    def _count(self, where: Filter | None) -> int:
        return 0 if (native := self._filter(where)) is False else int(self._ask("count", native).count)

    def _query(
        self, query: Any, using: str, k: int, native: Any, params: models.SearchParams | None
    ) -> list[Any]:
        found = self._ask(
            "query_points",
            query,
            using,
            query_filter=native,
            search_params=params,
            limit=min(k, _MAX_K),
            with_payload=CONTENT[:3],
        )
        return [(*map(point.payload.get, CONTENT[:3]), point.score) for point in found.points]

    def _search(self, unit_vector: Vectors, k: int, where: Filter | None) -> list[Hit]:
        self._check_query(unit_vector)
        if (native := self._filter(where)) is False:
            return []
        query = unit_vector.tolist()
        found: list[Any] = []
        if not self._is_local:  # which is always exact
            acorn = models.AcornSearchParams(enable=True)  # it steps over records that the filter leaves out
            found = self._query(
                query, DENSE, k, native, models.SearchParams(hnsw_ef=max(_BEAM, min(k, _MAX_K)), acorn=acorn)
            )
        if len(found) < k:  # a filter may have cut the graph into pieces
            found = self._query(
                query, DENSE, k, native, None if self._is_local else models.SearchParams(exact=True)
            )
        return [cosine_hit(*row) for row in found]

    def _search_text(self, query: str, k: int, where: Filter | None) -> list[Hit]:
        if (native := self._filter(where)) is False or not (repeats := query_counts(query)):
            return []
        corpus = models.IdfCorpusParams.model_construct(corpus=native)
        within = None if native is None else models.SearchParams(idf=corpus)
        found = self._query(points.sparse(repeats), SPARSE, k, native, within)
        return [Hit(id, text, decode(encoded), score) for id, text, encoded, score in found]
