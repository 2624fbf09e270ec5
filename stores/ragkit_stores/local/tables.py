"""The statements that read the store's tables, and its settings."""

from collections.abc import Iterator, Sequence
from sqlite3 import Connection
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from ragkit.records import Vectors

Seqs = NDArray[np.int64]

_PER_STATEMENT = 500
_BLOCK = 1024


class Head(NamedTuple):
    """The state of the store after a commit."""

    version: int
    nonce: int
    last_seq: int
    size: int
    dimension: int | None
    blanks: int


_HEAD = f"SELECT {', '.join(Head._fields)} FROM commits ORDER BY version DESC LIMIT 1"


class Block(NamedTuple):
    seqs: tuple[int, ...]
    ids: tuple[str, ...]
    texts: tuple[str, ...]
    metadata: tuple[str, ...]


def head(connection: Connection) -> Head:
    return Head._make(connection.execute(_HEAD).fetchone())


def version(connection: Connection) -> int:
    return connection.execute("SELECT max(version) FROM commits").fetchall()[0][0]  # type: ignore[no-any-return]


def deleted_since(connection: Connection, version: int, nonce: int) -> Seqs | None:
    """The seqs deleted after that commit, or None if it is not in the log."""
    if connection.execute("SELECT nonce FROM commits WHERE version = ?", (version,)).fetchone() != (nonce,):
        return None
    rows = connection.execute("SELECT deleted FROM commits WHERE version > ? AND deleted != x''", (version,))
    return np.frombuffer(b"".join(blob for (blob,) in rows), "<i8")


def setting(connection: Connection, name: str) -> Any:
    row = connection.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    return row and orjson.loads(str(row[0]))


def set_once(connection: Connection, name: str, value: Any) -> None:
    connection.execute("INSERT OR IGNORE INTO settings VALUES (?, ?)", (name, orjson.dumps(value).decode()))


def unset(connection: Connection, name: str, value: Any) -> None:
    """Unless it has another value by now."""
    if setting(connection, name) == value:
        connection.execute("DELETE FROM settings WHERE name = ?", (name,))


def seqs_of(connection: Connection, ids: Sequence[str]) -> list[int]:
    return [seq for (seq,) in _among(connection, "SELECT seq FROM ids WHERE id", ids)]


def ids_of(connection: Connection, seqs: Sequence[int]) -> list[str]:
    return [id for (id,) in _among(connection, "SELECT id FROM records WHERE seq", seqs)]


def records_of(connection: Connection, ids: Sequence[str], vectors: bool) -> list[Any]:
    """The seq, id, text, metadata and, if asked for, the vector of each."""
    vector = "(SELECT vector FROM vectors WHERE seq = ids.seq)" if vectors else "NULL"
    query = f"SELECT seq, ids.id, text, metadata, {vector} FROM ids JOIN records USING (seq) WHERE ids.id"
    return _among(connection, query, ids)


def _among(connection: Connection, query: str, values: Sequence[int] | Sequence[str]) -> list[Any]:
    """The rows where the column that ends the query has one of the values, in no given order."""
    rows: list[Any] = []
    for start in range(0, len(values), _PER_STATEMENT):
        part = values[start : start + _PER_STATEMENT]
        rows += connection.execute(f"{query} IN (?{',?' * (len(part) - 1)})", part)
    return rows


def ids_after(connection: Connection, after: str, limit: int) -> dict[str, int]:
    """In order, with their seqs."""
    return dict(
        connection.execute("SELECT id, seq FROM ids WHERE id > ? ORDER BY id LIMIT ?", (after, limit))
    )


def last_seqs(connection: Connection, after: int, last: int, limit: int) -> Seqs:
    """Of the last `limit` records in a range, in ascending order."""
    query = "SELECT seq FROM records WHERE seq > ? AND seq <= ? AND id IS NOT NULL ORDER BY seq DESC LIMIT ?"
    return np.fromiter((seq for (seq,) in connection.execute(query, (after, last, limit))), np.int64)[::-1]


def record_blocks(connection: Connection, seqs: Seqs) -> Iterator[Block]:
    for rows in _blocks(connection, "SELECT seq, id, text, metadata FROM records", seqs):
        yield Block(*zip(*rows, strict=True))


def vector_blocks(connection: Connection, seqs: Seqs) -> Iterator[Vectors]:
    for rows in _blocks(connection, "SELECT seq, vector FROM vectors", seqs):
        yield as_vector(b"".join([blob for _, blob in rows])).reshape(len(rows), -1)


def _blocks(connection: Connection, select: str, seqs: Seqs) -> Iterator[list[Any]]:
    """Not as a range, in which there may be any number of blank rows."""
    for start in range(0, len(seqs), _BLOCK):
        yield sorted(_among(connection, f"{select} WHERE seq", seqs[start : start + _BLOCK].tolist()))


def as_vector(blob: bytes) -> Vectors:
    return np.frombuffer(blob, "<f4").astype(np.float32)
