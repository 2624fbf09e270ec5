"""Every statement that reads or writes the store's tables."""

import time
from collections.abc import Iterator, Sequence
from sqlite3 import Connection, OperationalError
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from ragkit.records import Vectors
from ragkit.store import Batch, check_dimension

Seqs = NDArray[np.int64]

BUSY_SECONDS = 600  # another process may be writing a large batch, or compacting
_PER_STATEMENT = 500
_BLOCK = 1024
_IN_RANGE = "WHERE seq > ? AND seq <= ? ORDER BY seq"


class Head(NamedTuple):
    """The state of the store after a commit."""

    version: int
    nonce: int
    last_seq: int
    size: int
    dimension: int | None


class Block(NamedTuple):
    seqs: tuple[int, ...]
    ids: tuple[str, ...]
    texts: tuple[str, ...]
    metadata: tuple[str, ...]


def head(connection: Connection) -> Head:
    query = "SELECT version, nonce, last_seq, size, dimension FROM commits ORDER BY version DESC LIMIT 1"
    return Head._make(connection.execute(query).fetchone())


def version(connection: Connection) -> int:
    return connection.execute("SELECT max(version) FROM commits").fetchall()[0][0]  # type: ignore[no-any-return]


def commit(connection: Connection, batch: Batch | None, deleted: Sequence[int]) -> int:
    """Delete those seqs, store the batch, and log both. Returns how many went and were not replaced."""
    before = head(connection)
    records, dimension = batch.records if batch else [], before.dimension
    replaced = seqs_of(connection, [record.id for record in records])
    gone = sorted({*deleted, *replaced})
    if not gone and not records:
        return 0
    for table in ("records", "vectors"):
        connection.executemany(f"DELETE FROM {table} WHERE seq = ?", zip(gone))
    if batch and records:
        check_dimension(batch.vectors.shape[1], dimension)
        dimension = batch.vectors.shape[1]
        seqs = range(before.last_seq + 1, before.last_seq + 1 + len(records))
        rows = zip(
            seqs,
            (r.id for r in records),
            (r.text for r in records),
            map(bytes.decode, batch.encoded),
            strict=True,
        )
        connection.executemany("INSERT INTO records VALUES (?, ?, ?, ?)", rows)
        blobs = zip(seqs, batch.vectors.astype("<f4", copy=False), strict=True)
        connection.executemany("INSERT INTO vectors VALUES (?, ?)", blobs)
    size = before.size + len(records) - len(gone)
    connection.execute(
        "INSERT INTO commits VALUES (?, random(), ?, ?, ?, ?)",
        (
            before.version + 1,
            before.last_seq + len(records),
            size,
            dimension,
            np.array(gone, "<i8").tobytes(),
        ),
    )
    return len(gone) - len(replaced)


def deleted_since(connection: Connection, version: int, nonce: int) -> Seqs | None:
    """The seqs deleted after that commit, or None if it is not in the log."""
    if connection.execute("SELECT nonce FROM commits WHERE version = ?", (version,)).fetchone() != (nonce,):
        return None
    rows = connection.execute("SELECT deleted FROM commits WHERE version > ? AND deleted != x''", (version,))
    return np.frombuffer(b"".join(blob for (blob,) in rows), "<i8")


def prune_log(connection: Connection, oldest_needed: int) -> None:
    connection.execute("DELETE FROM commits WHERE version < ?", (oldest_needed,))


def compact(connection: Connection) -> None:
    """Rewrite the file if anything has been deleted since it last was.

    That gives the room back, and erases the copies that SQLite leaves, even with secure_delete, when it moves
    a row to another page.
    """
    now = head(connection)
    deleted = now.last_seq - now.size
    if deleted > (setting(connection, "deleted_when_compacted") or 0):
        connection.execute("VACUUM")
        connection.execute("INSERT OR REPLACE INTO settings VALUES ('deleted_when_compacted', ?)", (deleted,))
    _empty_log(connection)


def _empty_log(connection: Connection) -> None:
    """SQLite's write-ahead log holds old versions of pages."""
    # SQLite does not wait for another checkpoint, as it does for readers and writers.
    deadline = time.monotonic() + BUSY_SECONDS
    while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        if time.monotonic() > deadline:
            raise OperationalError("another connection kept its log from being emptied")
        time.sleep(0.01)


def setting(connection: Connection, name: str) -> Any:
    row = connection.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
    return row and orjson.loads(str(row[0]))


def set_once(connection: Connection, name: str, value: Any) -> None:
    connection.execute("INSERT OR IGNORE INTO settings VALUES (?, ?)", (name, orjson.dumps(value).decode()))


def select(
    connection: Connection, columns: str, key: str, values: Sequence[int] | Sequence[str]
) -> list[Any]:
    """Those columns of the records whose `key` is among `values`, in no given order."""
    tables = "records JOIN vectors USING (seq)" if "vector" in columns else "records"
    rows: list[Any] = []
    for start in range(0, len(values), _PER_STATEMENT):
        part = values[start : start + _PER_STATEMENT]
        rows += connection.execute(
            f"SELECT {columns} FROM {tables} WHERE {key} IN (?{',?' * (len(part) - 1)})", part
        )
    return rows


def seqs_of(connection: Connection, ids: Sequence[str]) -> list[int]:
    return [seq for (seq,) in select(connection, "seq", "id", ids)]


def ids_after(connection: Connection, after: str, limit: int) -> list[str]:
    return [
        id
        for (id,) in connection.execute(
            "SELECT id FROM records WHERE id > ? ORDER BY id LIMIT ?", (after, limit)
        )
    ]


def extent(connection: Connection, after: int, last: int, limit: int) -> tuple[int, int]:
    """The number of records in a range of seqs, up to `limit`, and the seq of the last of them."""
    query = f"SELECT count(*), max(seq) FROM (SELECT seq FROM records {_IN_RANGE} LIMIT ?)"
    size, last = connection.execute(query, (after, last, limit)).fetchone()
    return size, last


def record_blocks(connection: Connection, after: int, last: int) -> Iterator[Block]:
    query = f"SELECT seq, id, text, metadata FROM records {_IN_RANGE}"
    cursor = connection.execute(query, (after, last))
    while rows := cursor.fetchmany(_BLOCK):
        yield Block(*zip(*rows, strict=True))


def vector_blocks(connection: Connection, after: int, last: int) -> Iterator[Vectors]:
    cursor = connection.execute(f"SELECT vector FROM vectors {_IN_RANGE}", (after, last))
    while rows := cursor.fetchmany(_BLOCK):
        yield as_vector(b"".join([blob for (blob,) in rows])).reshape(len(rows), -1)


def as_vector(blob: bytes) -> Vectors:
    return np.frombuffer(blob, "<f4").astype(np.float32)
