"""Records in the binary form of COPY. NumPy and struct make it many times faster than adapters do."""

import struct
from collections.abc import Collection, Iterator

import numpy as np
import orjson

from ragkit import InputError
from ragkit.records import Vectors
from ragkit.store import Batch
from ragkit_stores.server.shadows import Shadow
from ragkit_stores.server.terms import term_counts

COLUMNS = "id, length, norm, tokens, bounds, embedding, terms, counts, text, metadata"

_SIGNATURE, _END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_FIELD_COUNT = struct.pack(">h", len(COLUMNS.split()))
_SIZE, _FLOAT, _ARRAY_HEADER = struct.Struct(">i"), struct.Struct(">f"), struct.Struct(">5i")
_INT8, _INT4 = (20, "q", 8), (23, "i", 4)
_JSONB_VERSION = b"\x01"
_ROWS_PER_WRITE = 200
_MAX_ID_BYTES, _MAX_DIMENSION = 2_600, 16_000


def check(batch: Batch) -> None:
    for record in batch.records:
        if len(record.id.encode()) > _MAX_ID_BYTES:
            raise InputError(
                f"record {record.id[:60]!r}...: an id in Postgres may have {_MAX_ID_BYTES:,} bytes"
            )
    if batch.records and batch.vectors.shape[1] > _MAX_DIMENSION:
        raise InputError(f"pgvector holds up to dimension {_MAX_DIMENSION:,}, not {batch.vectors.shape[1]:,}")


def copy_data(batch: Batch, directions: Vectors, norms: list[float]) -> Iterator[bytes]:
    """In pieces, so that the server stores one while the next is made."""
    header, wire = struct.pack(">hh", directions.shape[1], 0), directions.astype(">f4")
    pieces = [_SIGNATURE]
    for row, (record, encoded) in enumerate(zip(batch.records, batch.encoded, strict=True), 1):
        shadow, counts = Shadow.of(record.metadata), term_counts(record.text)
        pieces.append(_FIELD_COUNT)
        for field in (
            record.id.encode(),
            _SIZE.pack(counts.total()),
            _FLOAT.pack(norms[row - 1]),
            _array(shadow.tokens, *_INT8),
            _JSONB_VERSION + orjson.dumps(shadow.bounds),
            header + wire[row - 1].tobytes(),
            _array(counts, *_INT8),
            _array(counts.values(), *_INT4),
            record.text.encode(),
            encoded,
        ):
            pieces += _SIZE.pack(len(field)), field
        if not row % _ROWS_PER_WRITE:
            yield b"".join(pieces)
            pieces = []
    yield b"".join([*pieces, _END])


def vector_text(vector: Vectors) -> str:
    return orjson.dumps(np.ascontiguousarray(vector), option=orjson.OPT_SERIALIZE_NUMPY).decode()


def vector_of(sent: bytes) -> Vectors:
    """From pgvector's vector_send."""
    return np.frombuffer(sent, ">f4", offset=4).astype(np.float32)


def _array(values: Collection[int], type_id: int, code: str, width: int) -> bytes:
    sized = [width] * (2 * len(values))
    sized[1::2] = values
    return _ARRAY_HEADER.pack(1, 0, type_id, len(values), 1) + struct.pack(
        ">" + f"i{code}" * len(values), *sized
    )
