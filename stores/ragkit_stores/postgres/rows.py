"""Records in the binary form of COPY. NumPy and struct make it many times faster than adapters do."""

import struct
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np
import orjson
from psycopg import Connection

from ragkit import InputError
from ragkit.records import Vectors
from ragkit.store import Batch
from ragkit_stores.server.shadows import Shadow
from ragkit_stores.server.terms import term_counts

_COLUMNS = "id, length, norm, tokens, bounds, embedding, terms, counts, text, metadata"

_SIGNATURE, _END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_FIELD_COUNT = struct.pack(">h", len(_COLUMNS.split()))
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


def insert(
    connection: Connection[Any], table: str, batch: Batch, directions: Vectors, norms: list[float]
) -> None:
    rows = _rows(batch, directions, norms)
    if len(norms) > 1:
        _copy(connection, table, islice(rows, len(norms) - 1))
    # GIN gathers new entries in a list, which speeds a load. But each search reads all of it, and the planner
    # shuns the index meanwhile. So the last row has the list merged, if it is long.
    connection.execute("SET LOCAL gin_pending_list_limit = '64kB'")
    _copy(connection, table, rows)


def _rows(batch: Batch, directions: Vectors, norms: list[float]) -> Iterator[bytes]:
    header, wire = struct.pack(">hh", directions.shape[1], 0), directions.astype(">f4")
    for record, encoded, norm, vector in zip(batch.records, batch.encoded, norms, wire, strict=True):
        shadow, counts = Shadow.of(record.metadata), term_counts(record.text)
        pieces = [_FIELD_COUNT]
        for field in (
            record.id.encode(),
            _SIZE.pack(counts.total()),
            _FLOAT.pack(norm),
            _array(shadow.tokens, *_INT8),
            _JSONB_VERSION + orjson.dumps(shadow.bounds),
            header + vector.tobytes(),
            _array(counts, *_INT8),
            _array(counts.values(), *_INT4),
            record.text.encode(),
            encoded,
        ):
            pieces += _SIZE.pack(len(field)), field
        yield b"".join(pieces)


def _copy(connection: Connection[Any], table: str, rows: Iterator[bytes]) -> None:
    """In pieces, so that the server stores one while the next is made."""
    with connection.cursor().copy(f"COPY {table} ({_COLUMNS}) FROM STDIN (FORMAT BINARY)") as copy:
        copy.write(_SIGNATURE)
        while piece := b"".join(islice(rows, _ROWS_PER_WRITE)):
            copy.write(piece)
        copy.write(_END)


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
