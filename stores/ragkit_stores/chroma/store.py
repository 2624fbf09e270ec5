"""The Store protocol on a Chroma collection, with a small second one for its notes."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from statistics import fmean
from typing import Any

import chromadb
import httpx
import numpy as np
import orjson
from chromadb.config import Settings
from chromadb.errors import ChromaError, NotFoundError

from ragkit import Filter, Hit, Record, StoreError
from ragkit.analysis import query_terms
from ragkit.filters import matches
from ragkit.records import Vectors
from ragkit.store import Batch
from ragkit_stores.chroma import keywords
from ragkit_stores.chroma.filters import ChromaFilter, keys_of
from ragkit_stores.server.address import Address
from ragkit_stores.server.shadows import Shadow
from ragkit_stores.server.store import ServerStore, cosine_hit, record_of, requests_of

PORT = 8000
_PAGE = 1000
_MAX_APPROXIMATE_K = 2000
_GRAPH: Any = {"hnsw": {"space": "ip", "ef_search": 200}}


class ChromaStore(ServerStore):
    """chroma://host:8000/name."""

    engine = "Chroma"
    max_filter_values = 30_000  # its SQLite takes 32,766 variables

    def __init__(self, address: Address, *, create: bool = True) -> None:
        address.allow(("api_key", "tls", "tenant", "database", "timeout"))
        # Chroma wants three characters or more.
        self._name = address.collection + ".0" * (len(address.collection) < 3)
        self._notes_name = f"{self._name}.ragkit"
        self._client: Any = None
        self._collections: dict[str, Any] = {}
        super().__init__(address, create=create)

    def _connect(self) -> None:
        address = self.address
        self._secret = address.api_key("CHROMA_API_KEY")
        host, port = address.endpoint(PORT)
        place: dict[str, Any] = {
            name: address.options[name] for name in ("tenant", "database") if name in address.options
        }
        self._client = self._client or chromadb.HttpClient(
            host,
            port,
            ssl=address.uses_tls(PORT, has_key=bool(self._secret)),
            headers={"x-chroma-token": self._secret, "Authorization": f"Bearer {self._secret}"}
            if self._secret
            else None,
            settings=Settings(anonymized_telemetry=False),
            **place,
        )
        # The client has no options for these. It would wait for ever, and hide a proxy's status.
        session = self._client._server._session
        session.timeout = address.number("timeout") or 300
        session.event_hooks = {"response": [_raise_if_busy]}
        self._most_records = self._client.get_max_batch_size()
        # In this order, since a store that is being made has its notes first.
        if self._find(self._name) and not self._find(self._notes_name):
            raise StoreError(f"{address} exists, and is not a ragkit store")

    def _disconnect(self) -> None:
        if (client := self._client) is None:
            return
        # Its own close() leaves its sockets open, and itself in a registry under a second name.
        system, registry = client._system, client._identifier_to_system
        for part in (client, client._admin_client):
            part._server._session.close()
        client.close()
        for name in [name for name, each in list(registry.items()) if each is system]:
            del registry[name]

    def _may_pass(self, error: Exception) -> bool:
        if isinstance(error, ChromaError):  # a search can meet a record that is being deleted
            return any(words in str(error) for words in ("finding id", "locked"))
        unreachable = "Could not connect" in str(error)
        return unreachable or isinstance(error, (httpx.TransportError, httpx.HTTPStatusError))

    def _find(self, name: str) -> Any:
        if name not in self._collections:
            with suppress(NotFoundError):
                self._collections[name] = self._client.get_collection(name, embedding_function=None)
        return self._collections.get(name)

    def _ask(self, method: str, **options: Any) -> Any:
        return self._call(lambda: getattr(self._find(self._name), method)(**options))

    def _create(self) -> None:
        self._client.get_or_create_collection(self._notes_name, embedding_function=None)
        self._client.get_or_create_collection(self._name, configuration=_GRAPH, embedding_function=None)

    def _drop(self) -> None:
        for name in (self._name, self._notes_name):
            with suppress(NotFoundError):
                self._client.delete_collection(name)

    def _read_note(self, name: str) -> Any:
        found = (notes := self._find(self._notes_name)) and notes.get(ids=[name])["documents"]
        return json.loads(found[0]) if found else None

    def _add_note(self, name: str, value: Any) -> None:
        # Unlike upsert, add leaves an id that exists as it is.
        self._find(self._notes_name).add(ids=[name], embeddings=[[1.0]], documents=[json.dumps(value)])

    def _filter(self, where: Filter | None) -> dict[str, Any] | None:
        """The arguments that select the matches, or None if nothing can match."""
        native = ChromaFilter(lambda probe: bool(self._ids(where=probe, limit=1))).translate(where)
        return None if native is False else {} if native is True else {"where": native}

    def _ids(self, **selection: Any) -> list[str]:
        return list(self._ask("get", include=[], **selection)["ids"])

    def _upserts(self, batch: Batch) -> list[dict[str, Any]]:
        """The arguments of each upsert."""
        directions, norms = self._directions(batch)
        documents = [keywords.document_of(record.text) for record in batch.records]
        metadatas = [
            # One key, since each is a row of Chroma's tables and an entry in its indexes.
            {
                "record": orjson.dumps([record.text, encoded.decode(), norm]).decode(),
                **keys_of(Shadow.of(record.metadata)),
            }
            for record, encoded, norm in zip(batch.records, batch.encoded, norms, strict=True)
        ]
        sizes = [
            len(orjson.dumps(each)) + 6 * directions.shape[1]
            for each in zip(documents, metadatas, strict=True)
        ]
        return [
            {
                "ids": [record.id for record in batch.records[run]],
                "embeddings": directions[run],
                "documents": documents[run],
                "metadatas": metadatas[run],
            }
            for run in requests_of(batch.records, sizes, self._most_records)
        ]

    def _write(self, batch: Batch) -> None:
        for request in self._upserts(batch):
            self._ask("upsert", **request)

    def _delete(self, ids: list[str]) -> int:
        count = 0
        for start in range(0, len(ids), _PAGE):
            if found := self._ids(ids=ids[start : start + _PAGE]):
                self._ask("delete", ids=found)
                count += len(found)
        return count

    def _pages(self, ids: list[str], include: list[str]) -> Iterator[Any]:
        for start in range(0, len(ids), _PAGE):
            yield self._ask("get", ids=ids[start : start + _PAGE], include=include)

    def _get(self, ids: list[str], vectors: bool) -> Iterator[Record]:
        for page in self._pages(ids, ["metadatas", *["embeddings"] * vectors]):
            for row in sorted(range(len(page["ids"])), key=page["ids"].__getitem__):
                text, encoded, norm = orjson.loads(page["metadatas"][row]["record"])
                yield record_of(
                    page["ids"][row], text, encoded, norm, page["embeddings"][row] if vectors else None
                )

    def _scan(self, where: Filter | None, vectors: bool, after: str | None) -> Iterator[Record]:
        """In order of id. Chroma pages by offset, which a deletion would shift, so all ids come first."""
        if (matching := self._filter(where)) is not None:
            ids = sorted(id for id in self._ids(**matching) if id > (after or ""))
            yield from self._still_matching(ids, vectors, where)

    def _still_matching(self, ids: list[str], vectors: bool, where: Filter | None) -> Iterator[Record]:
        """One may have changed. Given ids and a filter, Chroma would read the collection for each id."""
        return (record for record in self._get(ids, vectors) if matches(where, record.metadata))

    def _matching_ids(self, where: Filter) -> list[str]:
        return [] if (matching := self._filter(where)) is None else self._ids(**matching)

    def _count(self, where: Filter | None) -> int:
        return 0 if (matching := self._filter(where)) is None else self._size(matching)

    def _size(self, matching: dict[str, Any]) -> int:
        return len(self._ids(**matching)) if matching else int(self._ask("count"))

    def _search(self, unit_vector: Vectors, k: int, where: Filter | None) -> list[Hit]:
        self._check_query(unit_vector)
        if (matching := self._filter(where)) is None:
            return []
        hits = self._approximately(unit_vector, k, matching) if k <= _MAX_APPROXIMATE_K else []
        if len(hits) == k:
            return hits
        # A search can come back short. Then every match is scored here.
        if len(ids := self._ids(**matching)) == len(hits):
            return hits
        scores: dict[str, float] = {}
        for page in self._pages(ids, ["embeddings"]):
            if page["ids"]:
                cosines = np.clip(page["embeddings"] @ unit_vector, -1, 1).tolist()
                scores.update(zip(page["ids"], cosines, strict=True))
        return self._hits(dict(sorted(scores.items(), key=lambda item: -item[1])), k, where)

    def _approximately(self, vector: Vectors, k: int, matching: dict[str, Any]) -> list[Hit]:
        found = self._ask(
            "query", query_embeddings=[vector], n_results=k, include=["metadatas", "distances"], **matching
        )
        hits = []
        for id, keys, distance in zip(
            *(found[part][0] for part in ("ids", "metadatas", "distances")), strict=True
        ):
            if keys:  # or else it has just been deleted
                text, encoded, _ = orjson.loads(keys["record"])
                hits.append(cosine_hit(id, text, encoded, 1 - distance))
        return hits

    def _search_text(self, query: str, k: int, where: Filter | None) -> list[Hit]:
        if (matching := self._filter(where)) is None or not (wanted := Counter(query_terms(query))):
            return []
        # These tell the usual length, and are often all the matches.
        sample = self._ask("get", include=["documents"], limit=_PAGE, **matching)
        pages, size = [sample], len(sample["ids"])
        if size == _PAGE:
            if not (holding := self._ids(where_document=keywords.holding_any(wanted), **matching)):
                return []
            pages, size = list(self._pages(holding, ["documents"])), self._size(matching)
        documents = {
            id: text for page in pages for id, text in zip(page["ids"], page["documents"], strict=True)
        }
        usual = fmean([text.count(" ") - 1 for text in sample["documents"]] or [1])
        return self._hits(keywords.rank(wanted, documents, size, usual), k, where)

    def _hits(self, best_first: dict[str, float], k: int, where: Filter | None) -> list[Hit]:
        ids = list(islice(best_first, min(k, len(best_first))))
        found = {record.id: record for record in self._still_matching(ids, False, where)}
        return [Hit(id, found[id].text, found[id].metadata, best_first[id]) for id in ids if id in found]


def _raise_if_busy(response: httpx.Response) -> None:
    if response.status_code in (429, 502, 503, 504):
        response.raise_for_status()
