"""Records as Qdrant's points. This is a stored format."""

import uuid
from collections import Counter
from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import orjson
from qdrant_client import models

from ragkit import Record
from ragkit.records import Vectors
from ragkit.store import Batch
from ragkit_stores.bm25 import saturated
from ragkit_stores.qdrant.filters import TOKENS
from ragkit_stores.server.shadows import Shadow
from ragkit_stores.server.store import record_of, requests_of
from ragkit_stores.server.terms import term_counts

DENSE, SPARSE = "dense", "keywords"
CONTENT = ["id", "text", "metadata", "norm"]

_USUAL_LENGTH = 80  # a term's weight is fixed when it is written, so BM25's mean length must be
_POINTS_PER_REQUEST = 1000
_BYTES_PER_NUMBER = 24


def point_id(id: str) -> uuid.UUID:
    """Qdrant takes only UUIDs and integers."""
    return uuid.UUID(bytes=blake2b(id.encode(), digest_size=16).digest())


def sparse(weights: dict[int, Any]) -> models.SparseVector:
    narrowed: Counter[int] = Counter()
    for term, weight in weights.items():
        narrowed[term & 0xFFFFFFFF] += weight
    return models.SparseVector.model_construct(
        indices=list(narrowed), values=list(map(float, narrowed.values()))
    )


def upserts(batch: Batch, directions: Vectors, norms: list[float]) -> Iterator[models.Batch]:
    """One for each request. A record that fits none is refused before the first."""
    payloads, keywords, sizes = [], [], []
    for record, encoded, norm in zip(batch.records, batch.encoded, norms, strict=True):
        shadow, counts = Shadow.of(record.metadata), term_counts(record.text)
        content = dict(zip(CONTENT, (record.id, record.text, encoded.decode(), norm), strict=True))
        payloads.append({**content, TOKENS: shadow.tokens, **shadow.bounds})
        length = counts.total() / _USUAL_LENGTH
        keywords.append(sparse({term: saturated(count, length) for term, count in counts.items()}))
        sizes.append(
            len(orjson.dumps(payloads[-1])) + _BYTES_PER_NUMBER * (directions.shape[1] + 2 * len(counts))
        )
    for run in requests_of(batch.records, sizes, _POINTS_PER_REQUEST):
        yield models.Batch.model_construct(
            ids=[str(point_id(record.id)) for record in batch.records[run]],
            vectors={DENSE: directions[run].tolist(), SPARSE: keywords[run]},
            payloads=payloads[run],
        )


def record_from(point: Any) -> Record:
    id, text, encoded, norm = map(point.payload.get, CONTENT)
    return record_of(id, text, encoded, norm, point.vector[DENSE] if point.vector else None)
